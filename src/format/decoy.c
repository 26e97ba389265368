#include "format/decoy.h"

#include "format/codec.h"

/* The fields of struct ext2_super_block, and a checksum of our own in a part that a journal does not use. */
enum { MAGIC_AT = 56, INCOMPATIBLE_AT = 96, UUID_AT = 104, NAME_AT = 120, NAME_BYTES = 16, CHECKSUM_AT = 504 };
enum { EXT_MAGIC = 0xef53, EXT_JOURNAL_DEVICE = 8 };

/* A longer name is left out, since udev would make a link of the part that fits. */
void decoy_encode(const struct label *label, const uint8_t uuid[UUID_BYTES], void *block)
{
	uint8_t *decoy = memset((uint8_t *)block + DECOY_AT, 0, DECOY_BYTES);
	if (label->version < 3)
		return;
	store_u16(decoy, MAGIC_AT, EXT_MAGIC);
	store_u32(decoy, INCOMPATIBLE_AT, EXT_JOURNAL_DEVICE);
	memcpy(decoy + UUID_AT, uuid, UUID_BYTES);
	if (strlen(label->name) <= NAME_BYTES)
		memcpy(decoy + NAME_AT, label->name, strlen(label->name));
	store_u64(decoy, CHECKSUM_AT, checksum_of(decoy, CHECKSUM_AT, 0));
}

enum decoy_state decoy_examine(const void *block)
{
	const uint8_t *decoy = (const uint8_t *)block + DECOY_AT;
	if (!memcmp(decoy, (uint8_t[DECOY_BYTES]){0}, DECOY_BYTES))
		return DECOY_BLANK;
	if (load_u16(decoy, MAGIC_AT) != EXT_MAGIC || load_u32(decoy, INCOMPATIBLE_AT) != EXT_JOURNAL_DEVICE)
		return DECOY_ERASED;
	return load_u64(decoy, CHECKSUM_AT) == checksum_of(decoy, CHECKSUM_AT, 0) ? DECOY_INTACT : DECOY_DAMAGED;
}
