/*
 * When dirty data goes to the disk. One task starts batches as soon as there is enough for a long write; another
 * flushes and publishes them, rarely, since a flush costs the drive a revolution. Whoever syncs does both itself.
 */
#pragma once

#include "data/batch.h"

void writeback_start(struct data *data);
void writeback_stop(struct data *data);

/* Sleeps while there is too much dirty data. The caller holds no gate. */
MUST_USE int writeback_throttle(struct data *data, struct file *file);
MUST_USE int writeback_throttle_move(struct data *data);
/* Notes that so many of the file's pages have become dirty. */
void writeback_dirtied(struct data *data, struct file *file, uint64_t pages);
/* Brings the lists of dirty files up to date with this one, and schedules nothing. */
void writeback_relist(struct data *data, struct file *file);
void writeback_note_unsynced(struct data *data);
/* Drops the cached pages in the range, none of them busy, with what the dirty ones had reserved. */
void writeback_drop(struct data *data, struct file *file, uint64_t first, uint64_t end);

/*
 * data_settle. An `urgent` caller's writes are short work if they are few.
 * Blocks with inline items that could not be written are dirty again afterwards.
 */
MUST_USE int writeback_settle(struct data *data, struct file *file, bool urgent);
/* Takes `mapping` at a time when the file has no batches. The caller holds `changing`. */
MUST_USE int writeback_quiesce(struct data *data, struct file *file);
