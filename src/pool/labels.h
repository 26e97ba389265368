/* The fixed places on one disk, which need not be a member: its labels, stamps and slots. */
#pragma once

#include "format/format.h"
#include "sched/queue.h"

/* Reads and decodes the label in that block: 0, or the device's last. Errors are those of label_decode, or -EIO. */
MUST_USE int label_read(struct queue *queue, uint64_t block, struct label *label);
/* Readable, and so but for its name; or of this version, as a migration that was cut short leaves one of the two. */
bool label_is_at(struct queue *queue, uint64_t block, const struct label *label);
/* Writes the copy at the far end and then the first, each durably. */
MUST_USE int label_write(struct queue *queue, const struct label *label);
/* Both zero every place, durably. */
MUST_USE int labels_erase(struct queue *queue, const struct label *label);
MUST_USE int slots_erase(struct queue *queue, const struct label *label);
/* The newest generation in the member's stamps, and in `*valid` how many of that pair could be read. */
uint64_t stamps_read(struct queue *queue, const struct label *label, unsigned *valid);
/* The newer of the slot's start and its spare. `image` may be NULL; else it gets the checkpoint's blocks. */
MUST_USE int slot_read(struct queue *queue, const struct label *label, unsigned slot, struct checkpoint *checkpoint,
		       struct bytes *image);
