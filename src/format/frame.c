#include "format/codec.h"
#include "format/format.h"

#define FRAME_MAGIC UINT32_C(0x324c4650)   /* "PFL2" */
#define FRAME_MAGIC_1 UINT32_C(0x474c4650) /* "PFLG", of version 1: its checksum is the seed of the next */

/* The checksum comes first and covers the rest, seeded by the position. */
enum { MAGIC_AT = 8, CHANGE_BYTES_AT = 12, SEQUENCE_AT = 16, BLOCK_AT = 24, NEXT_BLOCK_AT = 28 };
enum { CHANGE_LENGTH_AT = 16, DELETED = 0xffff };

void change_append(struct bytes *changes, struct item_view change)
{
	ASSERT(change.length <= VALUE_MAX && key_valid(change.key));
	uint8_t *head = bytes_extend(changes, ITEM_OVERHEAD);
	store_u64(head, 0, change.key.high);
	store_u64(head, 8, change.key.low);
	store_u16(head, CHANGE_LENGTH_AT, change.value ? change.length : DELETED);
	if (change.value)
		bytes_append(changes, change.value, change.length);
}

bool change_next(const uint8_t **data, const uint8_t *end, struct item_view *change)
{
	if (end - *data < ITEM_OVERHEAD)
		return false;
	uint16_t length = load_u16(*data, CHANGE_LENGTH_AT);
	*change = (struct item_view){.key = {load_u64(*data, 0), load_u64(*data, 8)}};
	if (length != DELETED) {
		change->length = length;
		change->value = *data + ITEM_OVERHEAD;
	}
	if (change->length > VALUE_MAX || change->length > end - *data - ITEM_OVERHEAD || !key_valid(change->key))
		return false;
	*data += ITEM_OVERHEAD + change->length;
	return true;
}

bool changes_valid(const uint8_t *changes, size_t length)
{
	const uint8_t *end = changes + length;
	for (struct item_view change; change_next(&changes, end, &change);)
		continue;
	return changes == end;
}

static uint64_t frame_checksum(const uint8_t *frame, uint64_t seed)
{
	return checksum_of(frame + MAGIC_AT, FRAME_HEADER_BYTES - MAGIC_AT + (size_t)load_u32(frame, CHANGE_BYTES_AT),
			   seed);
}

static void advance(struct log_position *position, const void *frame)
{
	uint64_t seed = load_u32(frame, MAGIC_AT) == FRAME_MAGIC_1 ? load_u64(frame, 0) : position->seed;
	*position = (struct log_position){load_u32(frame, NEXT_BLOCK_AT), position->sequence + 1, seed};
}

void frame_seal(void *frame, uint32_t change_bytes, struct log_position *position, uint32_t next_block)
{
	store_u32(frame, MAGIC_AT, FRAME_MAGIC);
	store_u32(frame, CHANGE_BYTES_AT, change_bytes);
	store_u64(frame, SEQUENCE_AT, position->sequence);
	store_u32(frame, BLOCK_AT, position->block);
	store_u32(frame, NEXT_BLOCK_AT, next_block);
	store_u64(frame, 0, frame_checksum(frame, position->seed));
	advance(position, frame);
}

uint64_t frame_sequence(const void *first_block)
{
	return load_u64(first_block, SEQUENCE_AT);
}

uint32_t frame_blocks(const void *first_block, const struct log_position *position, uint32_t log_blocks)
{
	uint64_t blocks = divide_up(FRAME_HEADER_BYTES + (uint64_t)load_u32(first_block, CHANGE_BYTES_AT), BLOCK_BYTES);
	uint32_t magic = load_u32(first_block, MAGIC_AT);
	bool expected = (magic == FRAME_MAGIC || magic == FRAME_MAGIC_1) &&
			load_u64(first_block, SEQUENCE_AT) == position->sequence &&
			load_u32(first_block, BLOCK_AT) == position->block;
	return expected && blocks < log_blocks ? (uint32_t)blocks : 0;
}

int frame_decode(const void *frame, uint32_t *change_bytes, struct log_position *position, uint32_t log_blocks)
{
	if (!frame_blocks(frame, position, log_blocks) || load_u32(frame, NEXT_BLOCK_AT) >= log_blocks ||
	    load_u64(frame, 0) != frame_checksum(frame, position->seed))
		return -EUCLEAN;
	*change_bytes = load_u32(frame, CHANGE_BYTES_AT);
	if (!changes_valid((const uint8_t *)frame + FRAME_HEADER_BYTES, *change_bytes))
		return -EUCLEAN;
	advance(position, frame);
	return 0;
}

bool frame_skip(const void *first_block, struct log_position *position, uint32_t log_blocks)
{
	if (!frame_blocks(first_block, position, log_blocks) || load_u32(first_block, NEXT_BLOCK_AT) >= log_blocks)
		return false;
	advance(position, first_block);
	return true;
}
