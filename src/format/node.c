/* A node is its header, a table of keys with the offset at which each value ends, and the values. */
#include "format/codec.h"
#include "format/format.h"

#define NODE_MAGIC UINT32_C(0x444e4650) /* "PFND" */

enum { CHECKED_FROM = 8, COUNT_AT = 46, VALUE_END_AT = 16 };

static void header_fields(struct codec *codec, struct node_header *header, uint32_t *magic)
{
	codec_u64(codec, &header->checksum);
	codec_u32(codec, magic);
	codec_bytes(codec, header->volume, UUID_BYTES);
	codec_u64(codec, &header->generation);
	codec_u32(codec, &header->number);
	codec_u32(codec, &(uint32_t){0});
	codec_u16(codec, &header->level);
	codec_u16(codec, &header->count);
}

static size_t entry_at(unsigned index)
{
	return NODE_HEADER_BYTES + (size_t)index * ITEM_OVERHEAD;
}

static struct key key_at(const void *node, unsigned index)
{
	return (struct key){load_u64(node, entry_at(index)), load_u64(node, entry_at(index) + 8)};
}

void node_encode(struct node_header *header, const struct item_view *items, void *node, uint32_t node_bytes)
{
	uint8_t *bytes = node;
	size_t end = entry_at(header->count);
	for (unsigned index = 0; index < header->count; index++) {
		ASSERT(end + items[index].length <= node_bytes);
		if (items[index].length)
			memcpy(bytes + end, items[index].value, items[index].length);
		end += items[index].length;
		store_u64(node, entry_at(index), items[index].key.high);
		store_u64(node, entry_at(index) + 8, items[index].key.low);
		store_u16(node, entry_at(index) + VALUE_END_AT, (uint16_t)end);
	}
	memset(bytes + end, 0, node_bytes - end);
	struct codec codec = codec_writer(node, NODE_HEADER_BYTES);
	header_fields(&codec, header, &(uint32_t){NODE_MAGIC});
	header->checksum = checksum_of(bytes + CHECKED_FROM, node_bytes - CHECKED_FROM, 0);
	store_u64(node, 0, header->checksum);
}

int node_decode(struct node_header *header, const void *node, uint32_t node_bytes)
{
	struct codec codec = codec_reader(node, NODE_HEADER_BYTES);
	uint32_t magic;
	header_fields(&codec, header, &magic);
	if (magic != NODE_MAGIC || !header->count || entry_at(header->count) > node_bytes ||
	    header->level > BITMAP_LEVEL ||
	    header->checksum != checksum_of((const uint8_t *)node + CHECKED_FROM, node_bytes - CHECKED_FROM, 0))
		return -EUCLEAN;
	size_t start = entry_at(header->count);
	for (unsigned index = 0; index < header->count; index++) {
		size_t end = load_u16(node, entry_at(index) + VALUE_END_AT);
		struct key key = key_at(node, index);
		if (end < start || end > node_bytes || end - start > VALUE_MAX || !key_valid(key) ||
		    (header->level &&
		     end - start != (header->level == BITMAP_LEVEL ? VALUE_MAX : NODE_POINTER_BYTES)) ||
		    (index && !key_before(key_at(node, index - 1), key)))
			return -EUCLEAN;
		start = end;
	}
	return 0;
}

struct item_view node_item(const void *node, unsigned index)
{
	size_t start = index ? load_u16(node, entry_at(index - 1) + VALUE_END_AT) : entry_at(load_u16(node, COUNT_AT));
	size_t end = load_u16(node, entry_at(index) + VALUE_END_AT);
	return (struct item_view){key_at(node, index), (uint16_t)(end - start), (const uint8_t *)node + start};
}

unsigned node_search(const void *node, struct key key)
{
	unsigned low = 0;
	unsigned high = load_u16(node, COUNT_AT);
	while (low < high) {
		unsigned middle = (low + high) / 2;
		if (key_before(key_at(node, middle), key))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void node_pointer_encode(struct node_pointer pointer, uint8_t value[NODE_POINTER_BYTES])
{
	store_u32(value, 0, pointer.number);
	store_u64(value, 4, pointer.checksum);
}

struct node_pointer node_pointer_decode(const uint8_t value[NODE_POINTER_BYTES])
{
	return (struct node_pointer){load_u32(value, 0), load_u64(value, 4)};
}

struct node_pointer node_child(const void *node, unsigned index)
{
	return node_pointer_decode(node_item(node, index).value);
}

unsigned node_child_with(const void *node, struct key key)
{
	return MAX(node_search(node, key_after(key)), 1) - 1;
}

struct key node_child_end(const void *node, unsigned index, struct key end)
{
	return index + 1 < load_u16(node, COUNT_AT) ? key_at(node, index + 1) : end;
}
