#include "pool/labels.h"

int label_read(struct queue *queue, uint64_t block, struct label *label)
{
	uint8_t *bytes = allocate_aligned(BLOCK_BYTES);
	int result = queue_transfer(queue, QUEUE_SHORT, DISK_READ, block, 1, bytes);
	result = result ? result : label_decode(label, bytes);
	free(bytes);
	return result;
}

bool label_is_at(struct queue *queue, uint64_t block, const struct label *label)
{
	uint8_t *bytes = allocate_aligned(2 * BLOCK_BYTES);
	struct label expected = *label, found;
	bool same = !queue_transfer(queue, QUEUE_SHORT, DISK_READ, block, 1, bytes);
	/* A power cut may have come between the two copies of a new name, UUID or version. */
	if (same && !label_decode(&found, bytes)) {
		label_copy_names(&expected, &found);
		expected.version = MAX(expected.version, found.version);
	}
	label_encode(&expected, bytes + BLOCK_BYTES);
	same = same && !memcmp(bytes, bytes + BLOCK_BYTES, BLOCK_BYTES);
	free(bytes);
	return same;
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
	return write_twice(queue, label->blocks - 1, 0, NULL);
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

/* Reads the checkpoint at `block`. If it is valid and newer, it replaces `newest` and `image`. */
static int checkpoint_read(struct queue *queue, const struct label *label, uint64_t block, struct checkpoint *newest,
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
