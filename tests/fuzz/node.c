#include "fuzz.h"

enum { MAGIC_AT = 8, LEVEL_AT = 44 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	uint8_t *node = fuzz_buffer(NODE_BYTES_MIN, LEVEL_AT, data, length), again[NODE_BYTES_MIN];
	struct item_view items[NODE_BYTES_MIN / ITEM_OVERHEAD];
	struct node_header header;
	memcpy(node + MAGIC_AT, "PFND", 4);
	store_u64(node, 0, checksum_of(node + MAGIC_AT, NODE_BYTES_MIN - MAGIC_AT, 0));
	if (!node_decode(&header, node, NODE_BYTES_MIN)) {
		for (unsigned index = 0; index < header.count; index++) {
			items[index] = node_item(node, index);
			ASSERT(items[index].length <= VALUE_MAX && node_search(node, items[index].key) == index);
			ASSERT(!header.level || header.level == BITMAP_LEVEL ||
			       items[index].length == NODE_POINTER_BYTES);
		}
		node_encode(&header, items, again, sizeof(again));
		ASSERT(!node_decode(&header, again, sizeof(again)));
	}
	free(node);
	return 0;
}
