#include "pool/labels.h"

#include "format/backup.h"

int blocks_write(struct queue *queue, uint64_t block, uint32_t blocks, const void *first)
{
	if (!queue)
		return -EIO;
	struct transfers write = {.runtime = queue->runtime, .class = QUEUE_SHORT};
	uint8_t *bytes = memset(allocate_aligned(blocks * BLOCK_BYTES), 0, blocks * BLOCK_BYTES);
	transfers_add_durable(&write, queue, block, blocks, first ? memcpy(bytes, first, BLOCK_BYTES) : bytes);
	int result = transfers_wait(&write);
	free(bytes);
	return result;
}

int label_read(struct queue *queue, uint64_t block, struct label *label)
{
	uint8_t *bytes = allocate_aligned(BLOCK_BYTES);
	int result = queue_transfer(queue, QUEUE_SHORT, DISK_READ, block, 1, bytes);
	result = result ? result : label_decode(label, bytes);
	free(bytes);
	return result;
}

/* A power cut may have come between the copies of a new name, UUID or version. */
static bool labels_agree(struct label found, const struct label *label)
{
	uint8_t encoded[2][BLOCK_BYTES];
	label_copy_names(&found, label);
	found.version = MIN(found.version, label->version);
	label_encode(&found, encoded[0]);
	label_encode(label, encoded[1]);
	return !memcmp(encoded[0], encoded[1], BLOCK_BYTES);
}

bool label_is_at(struct queue *queue, uint64_t block, const struct label *label)
{
	struct label found;
	return !label_read(queue, block, &found) && labels_agree(found, label);
}

static int backup_label_read(struct queue *queue, unsigned area, struct label *label)
{
	uint8_t *bytes = allocate_aligned(BLOCK_BYTES);
	int result = queue_transfer(queue, QUEUE_SHORT, DISK_READ, backup_area_block(area), 1, bytes);
	result = result ? result : backup_label_decode(label, area, &(unsigned){0}, bytes);
	free(bytes);
	return result;
}

bool backup_label_is_at(struct queue *queue, unsigned area, const struct label *label, uint64_t least_blocks)
{
	struct label found;
	if (backup_label_read(queue, area, &found) || found.blocks < least_blocks)
		return false;
	found.blocks = label->blocks;
	return labels_agree(found, label);
}

/* `block` is NULL for zeros. */
static int write_ends(struct queue *queue, const struct label *label, const void *block)
{
	int result = blocks_write(queue, label->blocks - 1, 1, block);
	return result ? result : blocks_write(queue, 0, 1, block);
}

int label_write(struct queue *queue, const struct label *label)
{
	uint8_t block[BLOCK_BYTES];
	label_encode(label, block);
	return write_ends(queue, label, block);
}

int labels_erase(struct queue *queue, const struct label *label)
{
	bool failed = false;
	EACH_BACKUP_AREA (area, backup_areas_possible(label, label->blocks))
		failed |= blocks_write(queue, backup_area_block(area), BACKUP_START_BLOCKS, NULL) != 0;
	return write_ends(queue, label, NULL) || failed ? -EIO : 0;
}

int slots_erase(struct queue *queue, const struct label *label)
{
	struct transfers writes = {.runtime = queue->runtime, .class = QUEUE_SHORT};
	uint8_t *zeros = memset(allocate_aligned(BLOCK_BYTES), 0, BLOCK_BYTES);
	for (unsigned slot = 0; slot < 2; slot++) {
		transfers_add(&writes, queue, DISK_WRITE, label_slot_block(label, slot), 1, zeros);
		transfers_add(&writes, queue, DISK_WRITE, label_alternate_slot_block(label, slot), 1, zeros);
	}
	int result = transfers_wait(&writes);
	int flushed = queue_transfer(queue, QUEUE_SHORT, DISK_FLUSH, 0, 0, NULL);
	free(zeros);
	/* A bad block does no harm, unless a checkpoint can still be read from it. */
	return result && (slot_generation(queue, label, 0) || slot_generation(queue, label, 1)) ? result : flushed;
}

struct stamp stamps_read(struct queue *queue, const struct label *label, unsigned *valid)
{
	enum { STAMPS = 2 * STAMP_PLACES };
	uint8_t *bytes = allocate_aligned(STAMPS * BLOCK_BYTES);
	bool all = !queue_transfer(queue, QUEUE_SHORT, DISK_READ, STAMP_BLOCK, STAMPS, bytes);
	unsigned counts[STAMP_PLACES] = {0}, place = 0;
	struct stamp newest = {0}, stamp;
	for (unsigned index = 0; index < STAMPS; index++) {
		uint8_t *block = bytes + index * BLOCK_BYTES;
		if ((!all && queue_transfer(queue, QUEUE_SHORT, DISK_READ, STAMP_BLOCK + index, 1, block)) ||
		    stamp_decode(label->member, &stamp, block))
			continue;
		counts[index / 2]++;
		if (stamp.generation >= newest.generation) {
			place = index / 2;
			newest = stamp;
		}
	}
	*valid = counts[place];
	free(bytes);
	return newest;
}

int checkpoint_read(struct queue *queue, const struct label *label, uint64_t block, struct checkpoint *newest)
{
	uint8_t *bytes = allocate_aligned(BLOCK_BYTES);
	int result = queue_transfer(queue, QUEUE_SHORT, DISK_READ, block, 1, bytes);
	uint32_t blocks = result ? 0 : checkpoint_blocks(label, bytes);
	if (blocks > 1) {
		free(bytes);
		bytes = allocate_aligned(blocks * BLOCK_BYTES);
		result = queue_transfer(queue, QUEUE_SHORT, DISK_READ, block, blocks, bytes);
	}
	struct checkpoint found;
	result = result ? result : checkpoint_decode(&found, label, bytes, blocks * BLOCK_BYTES);
	if (!result)
		checkpoint_keep_newer(newest, &found);
	free(bytes);
	return result;
}

/* A block that cannot be written may still be readable, so a valid slot does not rule out a newer alternate. */
int slot_read(struct queue *queue, const struct label *label, unsigned slot, struct checkpoint *checkpoint)
{
	*checkpoint = (struct checkpoint){0};
	int result = checkpoint_read(queue, label, label_slot_block(label, slot), checkpoint);
	return checkpoint_read(queue, label, label_alternate_slot_block(label, slot), checkpoint) ? result : 0;
}

uint64_t slot_generation(struct queue *queue, const struct label *label, unsigned slot)
{
	struct checkpoint checkpoint;
	uint64_t generation = slot_read(queue, label, slot, &checkpoint) ? 0 : checkpoint.generation;
	checkpoint_free(&checkpoint);
	return generation;
}
