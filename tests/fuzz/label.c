#include "fuzz.h"

enum { CHECKSUM_AT = 8, FIELDS_AT = 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	uint8_t *block = fuzz_buffer(BLOCK_BYTES, FIELDS_AT, data, length), again[BLOCK_BYTES];
	struct label label;
	memcpy(block, "PLATTERF", CHECKSUM_AT);
	store_u64(block, CHECKSUM_AT, checksum_of(block + FIELDS_AT, BLOCK_BYTES - FIELDS_AT, 0));
	int result = label_decode(&label, block);
	ASSERT(result != -EMEDIUMTYPE);
	if (!result) {
		ASSERT(strlen(label.name) <= VOLUME_NAME_MAX && label_first_free_block(&label) < label.blocks);
		label_encode(&label, again);
		ASSERT(!memcmp(block + FIELDS_AT, again + FIELDS_AT, 128));
	}
	free(block);
	return 0;
}
