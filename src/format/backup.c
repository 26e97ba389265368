#include "format/backup.h"

#include "format/codec.h"

static const char backup_magic[8] = {'P', 'L', 'A', 'T', 'B', 'A', 'C', 'K'};

/* The label's first sector is kept, with another magic and these fields at its end. So a drive cannot tear it. */
enum { CHECKSUM_AT = 8, FIELDS_AT = 16, AREA_AT = 504, AREAS_AT = 508, SECTOR_BYTES = 512 };

/*
 * None lies where mke2fs, mkfs.xfs or mkfs.btrfs put their own copies, which is at or just behind round numbers. Area 1
 * follows the first zone of a large volume, so it divides no free space there. The last two end with a region.
 */
uint64_t backup_area_block(unsigned area)
{
	static const uint64_t blocks[BACKUP_AREAS] = {
		BLOCKS_IN(128 * MIB) - BACKUP_AREA_BLOCKS,
		BLOCKS_IN(800 * MIB) + SLOTS_BLOCK,
		BLOCKS_IN(23 * GIB) - BACKUP_AREA_BLOCKS,
		BLOCKS_IN(601 * GIB) - BACKUP_AREA_BLOCKS,
	};
	ASSERT(area < BACKUP_AREAS);
	return blocks[area];
}

/* But for the first, an area lies in the first half of the device. One near the end would add little. */
unsigned backup_areas_possible(const struct label *label, uint64_t blocks)
{
	unsigned areas = 0;
	for (unsigned area = 0; area < BACKUP_AREAS; area++) {
		uint64_t first = backup_area_block(area), end = first + BACKUP_AREA_BLOCKS;
		areas |= (unsigned)(first >= label_first_free_block(label) && (area ? 2 * end : end) < blocks) << area;
	}
	return areas;
}

unsigned backup_areas_within(uint64_t first, uint64_t end)
{
	unsigned areas = 0;
	for (unsigned area = 0; area < BACKUP_AREAS; area++)
		areas |= (unsigned)(backup_area_block(area) < end &&
				    backup_area_block(area) + BACKUP_AREA_BLOCKS > first)
			 << area;
	return areas;
}

void backup_label_encode(const struct label *label, unsigned area, unsigned areas, void *block)
{
	label_encode(label, block);
	memset((uint8_t *)block + SECTOR_BYTES, 0, BLOCK_BYTES - SECTOR_BYTES);
	memcpy(block, backup_magic, sizeof backup_magic);
	store_u32(block, AREA_AT, area);
	store_u32(block, AREAS_AT, areas);
	store_u64(block, CHECKSUM_AT, block_checksum(block, FIELDS_AT));
}

int backup_label_decode(struct label *label, unsigned area, unsigned *areas, const void *block)
{
	if (memcmp(block, backup_magic, sizeof backup_magic) != 0 || load_u32(block, AREA_AT) != area)
		return -EMEDIUMTYPE;
	if (load_u64(block, CHECKSUM_AT) != block_checksum(block, FIELDS_AT))
		return -EUCLEAN;
	int result = label_decode_fields(label, block);
	*areas = load_u32(block, AREAS_AT);
	if (!result && (!(*areas >> area & 1) || *areas & ~backup_areas_possible(label, label->blocks)))
		return -EUCLEAN;
	return result;
}
