#include "fuzz.h"

#include "format/extent.h"

/* Any part of a valid extent is a valid extent, and the parts join again. */
static void check_extent(const struct extent *extent, uint32_t index)
{
	uint64_t address = extent_address(extent, index), cut = extent->logical + index;
	ASSERT(extent_blocks_below(extent, address) == index &&
	       address / REGION_BLOCKS == extent->start / REGION_BLOCKS);
	struct extent back = extent_slice(extent, cut, extent_end(extent)), decoded;
	struct item item = {item_key(ITEM_EXTENT, 1, extent_end(extent) - 1)};
	extent_encode(&back, &item);
	ASSERT(!extent_decode(&decoded, &item) && decoded.start == address && decoded.logical == cut);
	if (index) {
		struct extent front = extent_slice(extent, extent->logical, cut);
		ASSERT(extent_join(&front, &back) && front.length == extent->length);
	}
}

/* The input is a type, an offset and a value. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	static FILE *sink;
	if (length < 9 || length > 9 + VALUE_MAX)
		return 0;
	struct item item = {item_key(data[0], 1, load_u64(data, 1)), (uint16_t)(length - 9)};
	struct extent extent;
	memcpy(item.value, data + 9, item.length);
	sink = sink ? sink : fopen("/dev/null", "w");
	item_describe(&item, sink);
	if (!extent_decode(&extent, &item))
		check_extent(&extent, load_u32(data, length - 4) % extent.length);
	return 0;
}
