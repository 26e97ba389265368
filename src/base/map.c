#include "base/map.h"

int key_compare(const void *a, const void *b)
{
	const struct key *one = a, *other = b;
	return key_before(*other, *one) - key_before(*one, *other);
}

size_t keys_before(const struct bytes *array, size_t element_bytes, struct key key)
{
	size_t low = 0;
	for (size_t high = array->length / element_bytes; low < high;) {
		size_t middle = (low + high) / 2;
		if (key_compare(array->data + middle * element_bytes, &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool key_ranges_overlap(const struct bytes *ranges, struct key_range range)
{
	size_t begun = keys_before(ranges, sizeof range, key_after(range.last));
	return begun && !key_before(ARRAY_AT(struct key_range, ranges, begun - 1)->last, range.first);
}

static uint64_t priority(const struct map_node *node)
{
	uint64_t mixed = node->key.high * 0x9e3779b97f4a7c15U + node->key.low;
	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
	return mixed ^ mixed >> 31;
}

void map_insert(struct map *map, struct map_node *node, struct key key)
{
	node->key = key;
	uint64_t rank = priority(node);
	struct map_node **place = &map->root;
	while (*place && priority(*place) > rank)
		place = &(*place)->child[key_before((*place)->key, key)];

	/* Split what hung here into the keys before and after. */
	struct map_node *rest = *place;
	struct map_node **ends[2] = {&node->child[0], &node->child[1]};
	while (rest) {
		bool after = key_before(key, rest->key);
		*ends[after] = rest;
		ends[after] = &rest->child[!after];
		rest = rest->child[!after];
	}
	*ends[0] = *ends[1] = NULL;
	*place = node;
	map->count++;
}

void map_remove(struct map *map, struct map_node *node)
{
	struct map_node **place = &map->root;
	while (*place != node) {
		ASSERT(*place);
		place = &(*place)->child[key_before((*place)->key, node->key)];
	}
	struct map_node *sides[2] = {node->child[0], node->child[1]};
	while (sides[0] && sides[1]) {
		bool right = priority(sides[1]) > priority(sides[0]);
		*place = sides[right];
		place = &sides[right]->child[!right];
		sides[right] = *place;
	}
	*place = sides[0] ? sides[0] : sides[1];
	map->count--;
}

struct map_node *map_ceiling(const struct map *map, struct key key)
{
	struct map_node *best = NULL;
	for (struct map_node *node = map->root; node;) {
		bool before = key_before(node->key, key);
		if (!before)
			best = node;
		node = node->child[before];
	}
	return best;
}

struct map_node *map_find(const struct map *map, struct key key)
{
	struct map_node *node = map->root;
	while (node && !key_equal(node->key, key))
		node = node->child[key_before(node->key, key)];
	return node;
}

void map_free_nodes(struct map *map)
{
	/* Rotating the left children away frees the lot in linear time. */
	for (struct map_node *node = map->root, *next; node; node = next) {
		next = node->child[0];
		if (next) {
			node->child[0] = next->child[1];
			next->child[1] = node;
		} else {
			next = node->child[1];
			free(node);
		}
	}
	*map = (struct map){0};
}

bool number_set_holds(const struct number_set *set, uint64_t number)
{
	return map_find(&set->map, (struct key){0, number}) != NULL;
}

void number_set_add(struct number_set *set, uint64_t number)
{
	if (!number_set_holds(set, number))
		map_insert(&set->map, allocate(sizeof(struct map_node)), (struct key){0, number});
}

void number_set_free(struct number_set *set)
{
	map_free_nodes(&set->map);
}
