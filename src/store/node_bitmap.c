#include "store/node_bitmap.h"

#include "base/bitmap.h"
#include "format/codec.h"

enum { ITEM_WORDS = VALUE_MAX / sizeof(uint64_t) };

/* The words of the bitmap that one of its nodes has. The zones may end before `end`, or even before `first`. */
struct part {
	uint64_t first, end;
};

static struct part part_of(const struct store *store, const struct checkpoint *checkpoint, size_t index)
{
	uint64_t each = bitmap_part_words(store_node_bytes(store));
	uint64_t words = divide_up(checkpoint_node_count(checkpoint), 64);
	return (struct part){MIN((index + 1) * each, words), MIN((index + 2) * each, words)};
}

static uint64_t hash_of(const struct checkpoint *checkpoint, struct part part)
{
	return checksum_of(checkpoint->nodes_used + part.first, (part.end - part.first) * sizeof(uint64_t), 0);
}

static bool read_part(struct store *store, struct node_pointer pointer, struct part part)
{
	struct node *node;
	if (node_get(store, pointer, BITMAP_LEVEL, &node))
		return false;
	bool whole = node->header.count >= divide_up(part.end - part.first, ITEM_WORDS);
	for (uint64_t word = 0; whole && word < part.end - part.first; word++)
		store->state.nodes_used[part.first + word] =
			load_u64(node_item(node->bytes, (unsigned)(word / ITEM_WORDS)).value,
				 word % ITEM_WORDS * sizeof(uint64_t));
	node_put(store, node);
	node_forget(store, pointer);
	return whole;
}

void node_bitmap_load(struct store *store)
{
	struct checkpoint *state = &store->state;
	size_t index = 0;
	ARRAY_EACH (struct bitmap_node, node, &state->bitmap_nodes) {
		struct part part = part_of(store, state, index++);
		if (read_part(store, node->pointer, part)) {
			node->hash = hash_of(state, part);
		} else {
			bitmap_fill(state->nodes_used, 64 * part.first,
				    MIN(64 * part.end, checkpoint_node_count(state)), true);
			store->damaged = true;
		}
	}
}

/* How many nodes the bitmap needs to reach the last node in use. */
static size_t parts_needed(const struct node_writer *writer)
{
	uint64_t words = divide_up(checkpoint_node_count(writer->next), 64);
	while (words && !writer->next->nodes_used[words - 1])
		words--;
	return words ? (words - 1) / bitmap_part_words(store_node_bytes(writer->store)) : 0;
}

/* A node that has got its new number and is not written yet has no checksum. */
static bool is_renewed(const struct bitmap_node *node)
{
	return !node->pointer.checksum && !node->hash;
}

/*
 * Gives a new number to each part that has changed or must move. That changes the bitmap again, so this returns 1 if it
 * gave any.
 */
static int renew_parts(struct node_writer *writer)
{
	struct checkpoint *next = writer->next;
	uint64_t reach = MIN(writer->store->node_limit,
			     64 * (ARRAY_COUNT(struct bitmap_node, &next->bitmap_nodes) + 1) * next->part_words);
	int renewed = 0;
	for (size_t index = 0;
	     index < ARRAY_COUNT(struct bitmap_node, &next->bitmap_nodes) || index < parts_needed(writer); index++) {
		bool known = index < ARRAY_COUNT(struct bitmap_node, &next->bitmap_nodes);
		struct bitmap_node *node = known ? ARRAY_AT(struct bitmap_node, &next->bitmap_nodes, index)
						 : (void *)bytes_extend(&next->bitmap_nodes, sizeof *node);
		if (known && (is_renewed(node) ||
			      (node->hash == hash_of(next, part_of(writer->store, next, index)) &&
			       node->pointer.number < reach && !node_writer_avoids(writer, node->pointer.number))))
			continue;
		if (known)
			node_writer_drop(writer, node->pointer);
		node->hash = 0;
		int result = node_writer_take(writer, false, &node->pointer);
		if (result)
			return result;
		renewed = 1;
	}
	return renewed;
}

static int write_part(struct node_writer *writer, struct bitmap_node *node, struct part part)
{
	unsigned count = bitmap_part_words(store_node_bytes(writer->store)) / ITEM_WORDS;
	uint8_t *bytes = allocate((size_t)count * VALUE_MAX);
	struct item_view *items = allocate(count * sizeof *items);
	for (uint64_t word = part.first; word < part.end; word++)
		store_u64(bytes, (word - part.first) * sizeof(uint64_t), writer->next->nodes_used[word]);
	for (unsigned index = 0; index < count; index++)
		items[index] = (struct item_view){{0, index}, VALUE_MAX, bytes + (size_t)index * VALUE_MAX};
	node->hash = hash_of(writer->next, part);
	int result = node_writer_write(writer, items, count, BITMAP_LEVEL, &node->pointer);
	free(items);
	free(bytes);
	return result;
}

int node_bitmap_write(struct node_writer *writer)
{
	struct checkpoint *next = writer->next;
	struct bytes *nodes = &next->bitmap_nodes;
	next->part_words = bitmap_part_words(store_node_bytes(writer->store));
	/* Their own bits do not count, or the last part could be kept for its own sake. A salvage has cleared them. */
	ARRAY_EACH (struct bitmap_node, node, nodes)
		bitmap_fill(next->nodes_used, node->pointer.number, node->pointer.number + 1, false);
	size_t kept = MIN(parts_needed(writer), ARRAY_COUNT(struct bitmap_node, nodes));
	for (size_t index = kept; index < ARRAY_COUNT(struct bitmap_node, nodes); index++)
		node_writer_drop(writer, ARRAY_AT(struct bitmap_node, nodes, index)->pointer);
	nodes->length = kept * sizeof(struct bitmap_node);
	ARRAY_EACH (struct bitmap_node, node, nodes)
		bitmap_fill(next->nodes_used, node->pointer.number, node->pointer.number + 1, true);

	int result;
	while ((result = renew_parts(writer)) > 0)
		continue;
	for (size_t index = 0; !result && index < ARRAY_COUNT(struct bitmap_node, nodes); index++) {
		struct bitmap_node *node = ARRAY_AT(struct bitmap_node, nodes, index);
		result = is_renewed(node) ? write_part(writer, node, part_of(writer->store, next, index)) : 0;
	}
	return result;
}
