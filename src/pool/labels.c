#include "pool/labels.h"

#include "format/backup.h"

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

/* Writes the label, or zeros for NULL, to one block and then to another. */
static int write_twice(struct queue *queue, uint64_t first, uint64_t second, const struct label *label)
{
	struct transfers writes = {.runtime = queue->runtime, .class = QUEUE_SHORT};
	uint8_t *bytes = memset(allocate_aligned(BLOCK_BYTES), 0, BLOCK_BYTES);
	if (label)
		label_encode(label, bytes);
	transfers_add_durable(&writes, queue, first, 1, bytes);
	if (!transfers_wait(&writes))
		transfers_add_durable(&writes, queue, second, 1, bytes);
	int result = transfers_wait(&writes);
	free(bytes);
	return result;
}

int label_write(struct queue *queue, const struct label *label)
{
	return write_twice(queue, label->blocks - 1, 0, label);
}

int labels_erase(struct queue *queue, const struct label *label)
{
	struct transfers writes = {.runtime = queue->runtime, .class = QUEUE_SHORT};
	uint8_t *zeros =
		memset(allocate_aligned(BACKUP_START_BLOCKS * BLOCK_BYTES), 0, BACKUP_START_BLOCKS * BLOCK_BYTES);
	EACH_BACKUP_AREA (area, backup_areas_possible(label, label->blocks))
		transfers_add_durable(&writes, queue, backup_area_block(area), BACKUP_START_BLOCKS, zeros);
	int backups = transfers_wait(&writes), ends = write_twice(queue, label->blocks - 1, 0, NULL);
	free(zeros);
	return ends ? ends : backups;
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
	return result ? result : flushed;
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

int checkpoint_read(struct queue *queue, const struct label *label, uint64_t block, struct checkpoint *newest,
		    struct bytes *image)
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
	if (!result && checkpoint_keep_newer(newest, &found) && image) {
		image->length = 0;
		bytes_append(image, bytes, blocks * BLOCK_BYTES);
	}
	free(bytes);
	return result;
}

/* A block that cannot be written may still be readable, so a valid slot does not rule out a newer alternate. */
int slot_read(struct queue *queue, const struct label *label, unsigned slot, struct checkpoint *checkpoint,
	      struct bytes *image)
{
	*checkpoint = (struct checkpoint){0};
	int result = checkpoint_read(queue, label, label_slot_block(label, slot), checkpoint, image);
	return checkpoint_read(queue, label, label_alternate_slot_block(label, slot), checkpoint, image) ? result : 0;
}
