/*
 * Moves files from disk to disk: all of one device, to remove it, or enough to make all devices about equally full.
 * It takes a device's files in the order of their place, and keeps each on one disk if one has room for it.
 *
 * A job advances in steps of about one batch. Between them it holds no blocks and no inodes.
 */
#pragma once

#include "maint/defrag.h"

struct migration;

/* Marks the device to take no new data, or undoes that, durably. What it has stays, and so may its metadata. */
MUST_USE int device_set_draining(struct fs *fs, unsigned device, bool draining, struct error *error);

/*
 * NULL if it is refused, and then `*result` says why. Closing the job before its end leaves the device as it was.
 * One whose data cannot all be moved is left draining.
 */
struct migration *removal_start(struct fs *fs, unsigned device, int *result, struct error *error);
void removal_set_heir(struct migration *job, unsigned device); /* where the files go while it has room */
/* Pinned, striped and never-defragment files stay. */
struct migration *balance_start(struct fs *fs);

/* Returns 1 while there is more to do. A removal that leaves damaged files behind returns 0 and keeps the device. */
MUST_USE int migration_step(struct migration *job, struct error *error);
uint64_t migration_planned_blocks(const struct migration *job);
struct defrag_progress migration_progress(const struct migration *job);
const struct number_set *migration_damaged(const struct migration *job);
void migration_close(struct migration *job);
