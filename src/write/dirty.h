/* Dirty pages: what they have reserved, which files have any, and how many there may be. Nothing here sleeps. */
#pragma once

#include "write/writer.h"

uint64_t dirty_limit(const struct writer *writer); /* in pages, dirty and busy together */
/* How long it would take to write back all dirty and busy pages, by the drive's model. */
nanos dirty_drain_time(const struct writer *writer);
uint64_t dirty_seek_cost_limit(const struct writer *writer); /* `drain_limit`, in the unit of dirty_seek_cost */
/*
 * The seek time that dirtying this range adds to writeback, as the number of blocks that the disk could transfer in
 * that time. The range's first page carries it.
 */
uint16_t dirty_seek_cost(const struct writer *writer, struct file *file, uint64_t first, uint64_t end);
bool dirty_pass_due(const struct writer *writer); /* writeback should start on all files */

/*
 * Makes `page` the block's dirty page, merges its reservations with those of the page that it replaces, and unpins it.
 * Returns whether the block was clean before.
 */
bool dirty_install(struct writer *writer, struct file *file, uint64_t index, struct page *page);
/* Accounts for newly dirtied pages, and wakes the submitter if writeback is due. */
void dirty_note(struct writer *writer, struct file *file, uint64_t pages);
void dirty_note_unsynced(struct writer *writer);
/* Adds the file to, or removes it from, `dirty_files` and `write_behind_files`. Wakes nobody. */
void dirty_relist(struct writer *writer, struct file *file);
void dirty_unreserve(struct writer *writer, struct page *page); /* releases the page's reserved blocks */
/* Drops the range's cached pages, none of which may be busy, and releases their reservations. */
void dirty_drop(struct writer *writer, struct file *file, uint64_t first, uint64_t end);
