#include "fuzz.h"

#include "store/memtable.h"

enum { LOG_BLOCKS = 16, CHANGE_BYTES_AT = 12 };

/* The input is the block that the frame names as the next, the length that it claims, and its changes. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	if (length < 8)
		return 0;
	struct log_position written = {3, 7, 11}, read = written;
	size_t bytes = round_up(FRAME_HEADER_BYTES + length - 8, BLOCK_BYTES);
	uint8_t *frame = fuzz_buffer(bytes, FRAME_HEADER_BYTES, data + 8, length - 8);
	uint32_t claimed = load_u32(data, 4) ? load_u32(data, 4) : (uint32_t)length - 8, change_bytes;
	frame_seal(frame, (uint32_t)MIN(claimed, bytes - FRAME_HEADER_BYTES), &written, load_u32(data, 0));
	store_u32(frame, CHANGE_BYTES_AT, claimed);
	uint32_t blocks = frame_blocks(frame, &read, LOG_BLOCKS);
	ASSERT(blocks < LOG_BLOCKS);
	if (blocks && blocks * BLOCK_BYTES <= bytes && !frame_decode(frame, &change_bytes, &read, LOG_BLOCKS)) {
		struct memtable table = {0};
		ASSERT(read.block < LOG_BLOCKS && read.seed == written.seed);
		memtable_apply(&table, frame + FRAME_HEADER_BYTES, change_bytes);
		ASSERT(table.put_bytes <= change_bytes);
		memtable_clear(&table);
	}
	free(frame);
	return 0;
}
