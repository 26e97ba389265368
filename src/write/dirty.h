/* Dirty pages: what they have reserved, which files have any, and how many there may be. Nothing here sleeps. */
#pragma once

#include "write/writer.h"

/* Limits are in pages, dirty and busy together. */
uint64_t dirty_limit(const struct writer *writer); /* of a disk that has the cache to itself */
uint64_t dirty_disk_limit(const struct writer *writer, const struct disk_writes *disk); /* given what the others hold */
uint64_t dirty_write_behind_pages(const struct writer *writer); /* enough in one file for a write of its own */
/* How long the disk would take to write back its dirty and busy pages, by the drive's model. */
nanos dirty_drain_time(const struct writer *writer, unsigned device);
uint64_t dirty_seek_cost_limit(const struct writer *writer); /* `drain_limit`, in the unit of dirty_seek_cost */
/*
 * The seek time that dirtying this range adds to writeback, as the number of blocks that the disk could transfer in
 * that time. The range's first page carries it.
 */
uint16_t dirty_seek_cost(const struct writer *writer, struct file *file, uint64_t first, uint64_t end);
bool dirty_pass_due(const struct writer *writer); /* writeback should choose among all dirty files */

/*
 * Makes `page` the block's dirty page, merges its reservations with those of the page that it replaces, and unpins it.
 * Returns whether the block was clean before.
 */
bool dirty_install(struct writer *writer, struct file *file, uint64_t index, struct page *page);
/* Accounts for newly dirtied pages, and wakes the submitter if writeback is due. */
void dirty_note(struct writer *writer, struct file *file, uint64_t pages);
void dirty_note_unsynced(struct writer *writer);
/* From now on the file's dirty pages count against the disks of these durable copies, if there are any. */
void dirty_note_disks(struct writer *writer, struct file *file, const struct copies *copies);
/* Brings `dirty_files`, `write_behind_files` and the sums of the file's disks up to date. Wakes nobody. */
void dirty_relist(struct writer *writer, struct file *file);
void dirty_unreserve(struct writer *writer, struct page *page); /* releases the page's reserved blocks */
/* Drops the range's cached pages, none of which may be busy, and releases their reservations. */
void dirty_drop(struct writer *writer, struct file *file, uint64_t first, uint64_t end);
