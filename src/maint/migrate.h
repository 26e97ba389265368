/*
 * Moves files from disk to disk: all of one device, to remove it, or enough to make all devices about equally full.
 * It takes a device's files in the order of their place, and keeps each on one disk if one has room for it.
 *
 * A job advances in steps of about one batch. Between them it holds no blocks and no inodes.
 */
#pragma once

#include "maint/defrag.h"

struct migration;

/* NULL if it is refused, and then `*result` says why. Closing the job before its end leaves the device in use. */
struct migration *removal_start(struct fs *fs, unsigned device, int *result, struct error *error);
/* Pinned, striped and never-defragment files stay. */
struct migration *balance_start(struct fs *fs);

/* Returns 1 while there is more to do. A removal that leaves damaged files behind returns 0 and keeps the device. */
MUST_USE int migration_step(struct migration *job, struct error *error);
uint64_t migration_planned_blocks(const struct migration *job);
struct defrag_progress migration_progress(const struct migration *job);
const struct number_set *migration_damaged(const struct migration *job);
void migration_close(struct migration *job);
