/* Dirty pages: what they have reserved, which files have any, and how many there may be. Nothing here sleeps. */
#pragma once

#include "write/writer.h"

uint64_t dirty_limit(const struct writer *writer); /* in pages, with those in batches */
/* How long writing back all that is not on the disk would take, by the drive's model. */
nanos dirty_drain_time(const struct writer *writer);
uint64_t dirty_seek_cost_limit(const struct writer *writer);
/* The `seek_cost` of a run of pages that is about to become dirty. */
uint16_t dirty_seek_cost(const struct writer *writer, struct file *file, uint64_t first, uint64_t end);
bool dirty_pass_due(const struct writer *writer); /* writeback should start on all files */

/*
 * Puts the new page, which carries its own reservations, in the block's place as a dirty one, and unpins it.
 * Returns whether the block was clean.
 */
bool dirty_install(struct writer *writer, struct file *file, uint64_t index, struct page *page);
/* Notes that so many of the file's pages have become dirty, and wakes writeback if that is due. */
void dirty_note(struct writer *writer, struct file *file, uint64_t pages);
void dirty_note_unsynced(struct writer *writer);
/* Brings the lists of dirty files up to date with this one, and schedules nothing. */
void dirty_relist(struct writer *writer, struct file *file);
void dirty_unreserve(struct writer *writer, struct page *page); /* gives back the blocks that it has reserved */
/* Drops the cached pages in the range, none of them busy, with what the dirty ones had reserved. */
void dirty_drop(struct writer *writer, struct file *file, uint64_t first, uint64_t end);
