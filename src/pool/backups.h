/*
 * Writing a member's backup areas (format/backup.h).
 *
 * A backup of the checkpoint is of use only while its nodes are not reused. So it is written with the second slot, to
 * every area of every mirror, and the old nodes are free only afterwards. An area that cannot be written is listed as
 * bad and passed over: the slots suffice for everything but an accident.
 */
#pragma once

#include "format/backup.h"
#include "pool/pool.h"

/* The areas that a member has, less those with a known bad block. */
unsigned pool_backup_areas(const struct pool *pool, unsigned device);
/* For the next checkpoint to record. The area must be fresh, and its blocks free. */
void pool_add_backup_area(struct pool *pool, unsigned device, unsigned area);
/* Writes the label to those of the member's areas. With `fresh` it also clears their checkpoint. Durable. */
void pool_write_backup_labels(struct pool *pool, const struct label *label, unsigned areas, bool fresh);
/* Writes an encoded checkpoint to the areas of those members. The caller flushes. */
void pool_write_backup_checkpoints(struct pool *pool, const struct bytes *image, uint64_t devices);
/* Erases the checkpoints in the member's areas, durably. */
MUST_USE int pool_erase_backup_checkpoints(struct pool *pool, unsigned device);
