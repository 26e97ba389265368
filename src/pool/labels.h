/*
 * The records at fixed places on one disk, which need not be a member yet. The label identifies the member, and has a
 * copy in the last block and in each backup area. The stamps hold a checkpoint generation (absence.h). The two slots
 * hold the checkpoint.
 */
#pragma once

#include "format/format.h"
#include "sched/queue.h"

/* Durably writes the block `first`, which need not be aligned, and zeros behind it. If it is NULL, all are zeros. */
MUST_USE int blocks_write(struct queue *queue, uint64_t block, uint32_t blocks, const void *first);

/* Reads and decodes the label in that block: 0, or the device's last. Errors are those of label_decode, or -EIO. */
MUST_USE int label_read(struct queue *queue, uint64_t block, struct label *label);
/*
 * Whether the block holds this label. Its name may differ and its version may be newer, as after an interrupted rename
 * or upgrade.
 */
bool label_is_at(struct queue *queue, uint64_t block, const struct label *label);
/* The same for a backup area. After a power cut while the member grew, it may give as few as `least_blocks`. */
bool backup_label_is_at(struct queue *queue, unsigned area, const struct label *label, uint64_t least_blocks);
/* Writes the last label and then the first label, each durably. */
MUST_USE int label_write(struct queue *queue, const struct label *label);
/* These zero all labels and what the backup areas hold, or both slots and their alternate locations, durably. */
MUST_USE int labels_erase(struct queue *queue, const struct label *label);
MUST_USE int slots_erase(struct queue *queue, const struct label *label);
/* Returns the member's newest stamp. `*valid` gets how many of its two copies are good. */
struct stamp stamps_read(struct queue *queue, const struct label *label, unsigned *valid);
/* Reads the checkpoint at `block`. If it is valid and newer, it replaces `newest`. */
int checkpoint_read(struct queue *queue, const struct label *label, uint64_t block, struct checkpoint *newest);
/* Reads the slot, or its alternate location if that is newer. */
MUST_USE int slot_read(struct queue *queue, const struct label *label, unsigned slot, struct checkpoint *checkpoint);
uint64_t slot_generation(struct queue *queue, const struct label *label, unsigned slot); /* 0 if it is not valid */
