#include "fuzz.h"

enum { MAGIC_AT = 8, LENGTH_AT = 12, AFTER_VOLUME = 32 };

static void check_round_trip(const struct checkpoint *checkpoint, const struct label *label)
{
	struct checkpoint copy, decoded;
	struct bytes encoded = {0};
	checkpoint_copy(&copy, checkpoint);
	checkpoint_encode(&copy, &encoded);
	ASSERT(encoded.length <= label->slot_blocks * BLOCK_BYTES);
	ASSERT(!checkpoint_decode(&decoded, label, encoded.data, encoded.length));
	ASSERT(decoded.generation == copy.generation &&
	       checkpoint_node_count(&decoded) == checkpoint_node_count(&copy));
	checkpoint_free(&decoded);
	checkpoint_free(&copy);
	bytes_free(&encoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	const struct label label = {.node_bytes = NODE_BYTES_MIN, .slot_blocks = 4, .log_blocks = 256};
	size_t bytes = round_up(AFTER_VOLUME + length, BLOCK_BYTES);
	uint8_t *slot = fuzz_buffer(bytes, AFTER_VOLUME, data, length);
	struct checkpoint checkpoint;
	memcpy(slot + MAGIC_AT, (const char *[]){"PFCK", "PFC2", "PFC3"}[length % FORMAT_VERSION], 4);
	store_u32(slot, LENGTH_AT, (uint32_t)(AFTER_VOLUME + length));
	store_u64(slot, 0, checksum_of(slot + MAGIC_AT, AFTER_VOLUME + length - MAGIC_AT, 0));
	if (!checkpoint_decode(&checkpoint, &label, slot, bytes)) {
		check_round_trip(&checkpoint, &label);
		checkpoint_free(&checkpoint);
	}
	free(slot);
	return 0;
}
