/*
 * SEEK_DATA, SEEK_HOLE and st_blocks for files with shared mappings. A store may have filled a hole without our
 * knowing, and cp or tar would then skip that data.
 *
 * The kernel must read a page before a program can store into it, so we record the ranges that it has read as zeros.
 * While the file is mappable, a hole in such a zero range counts as data, unless the kernel's cached page still holds
 * zeros. A page that is no longer cached counts as data too, since its writeback may be on the way. lseek(2) may report
 * a hole as data, but never data as a hole.
 */
#include "fuse/server.h"

#include <unistd.h>

/* How much of the kernel's cache one stat may examine. */
enum { STAT_SCAN_BYTES_MAX = 16 * MIB };

static bool is_zero(const uint8_t *bytes, size_t length)
{
	return !bytes[0] && memcmp(bytes, bytes + 1, length - 1) == 0;
}

/* Adds [start, end) to the zero ranges, or takes it out of them. */
static void set_range(struct kernel_inode *kinode, uint64_t start, uint64_t end, bool member)
{
	unsigned count = kinode->zero_range_count;
	kinode->zero_ranges = reallocate(kinode->zero_ranges, (count + 1) * sizeof(struct interval));
	kinode->zero_range_count =
		intervals_set(kinode->zero_ranges, count, INTERVALS_MAX, (struct interval){start, end}, member);
}

static bool may_be_filled(const struct kernel_inode *kinode)
{
	return kinode && kinode->mappable_handles && kinode->zero_range_count;
}

bool holes_make_stat_uncacheable(struct server *server, const struct inode *inode)
{
	if (!S_ISREG(inode->record.mode) || inode->record.blocks)
		return false;
	struct stat attributes;
	fs_stat(server->host.fs, inode, &attributes);
	return !attributes.st_blocks && may_be_filled(kernel_inode_find(server, inode->number));
}

void holes_note_read(struct server *server, struct inode *inode, uint64_t offset, const struct iovec *vectors,
		     int count)
{
	struct interval zeros = {UINT64_MAX, 0};
	for (const struct iovec *vector = vectors; vector < vectors + count; offset += vector++->iov_len) {
		for (size_t at = 0; at < vector->iov_len; at += BLOCK_BYTES) {
			size_t length = MIN(vector->iov_len - at, BLOCK_BYTES);
			if (is_zero((const uint8_t *)vector->iov_base + at, length))
				zeros = (struct interval){MIN(zeros.first, offset + at), offset + at + length};
		}
	}
	if (!zeros.end)
		return;
	server->runtime->lock(server->runtime);
	bool was_uncacheable = holes_make_stat_uncacheable(server, inode);
	set_range(kernel_inode_get(server, inode), zeros.first - zeros.first % BLOCK_BYTES,
		  round_up(zeros.end, BLOCK_BYTES), true);
	if (!was_uncacheable && holes_make_stat_uncacheable(server, inode))
		server_invalidate_attributes(server, inode->number);
	server->runtime->unlock(server->runtime);
}

void holes_note_dropped(struct server *server, const struct inode *inode, uint64_t start, uint64_t end)
{
	struct kernel_inode *kinode = kernel_inode_find(server, inode->number);
	uint64_t page = (uint64_t)getpagesize();
	start = round_up(start, page);
	end -= end % page;
	if (kinode && kinode->zero_range_count && start < end)
		set_range(kinode, start, end, false);
}

/* The first part of [start, end) that may have been filled; empty, and at `end`, if there is none. */
static struct interval next_suspect(struct server *server, const struct inode *inode, uint64_t start, uint64_t end)
{
	const struct kernel_inode *kinode = kernel_inode_find(server, inode->number);
	for (unsigned at = 0; may_be_filled(kinode) && at < kinode->zero_range_count; at++) {
		struct interval part = {MAX(kinode->zero_ranges[at].first, start),
					MIN(kinode->zero_ranges[at].end, end)};
		if (part.first < part.end)
			return part;
	}
	return (struct interval){end, end};
}

/* Skips cached blocks that hold only zeros, or with `zeros` false all other blocks. Returns an offset in `range`. */
static uint64_t skip_cached(struct server *server, const struct inode *inode, struct interval range, bool zeros)
{
	uint8_t *buffer = reallocate(NULL, RETRIEVE_BYTES_MAX);
	uint64_t offset = range.first - range.first % BLOCK_BYTES;
	bool found = false;
	/* Most searches end at once, so each copy is twice as long as the one before. */
	for (size_t size = BLOCK_BYTES; !found && offset < range.end; size = MIN(2 * size, RETRIEVE_BYTES_MAX)) {
		int64_t length = retrieve_pages(server, inode->number, offset, buffer, size);
		if (length <= 0) {
			offset = zeros ? offset : range.end;
			break;
		}
		for (size_t at = 0; !found && at < (size_t)length; at += BLOCK_BYTES) {
			found = is_zero(buffer + at, MIN((size_t)length - at, BLOCK_BYTES)) != zeros;
			offset += found ? 0 : BLOCK_BYTES;
		}
	}
	free(buffer);
	return CLAMP(offset, range.first, range.end);
}

/* The first offset in the hole [start, end) that counts as data, or `end`. */
static uint64_t first_filled(struct server *server, const struct inode *inode, uint64_t start, uint64_t end)
{
	while (start < end) {
		struct interval suspect = next_suspect(server, inode, start, end);
		start = suspect.first < end ? skip_cached(server, inode, suspect, true) : end;
		if (start < suspect.end)
			return start;
	}
	return end;
}

static int64_t seek_data(struct server *server, struct inode *inode, uint64_t offset)
{
	uint64_t size = inode->size;
	int64_t found = seek_data_or_hole(&server->host.fs->cache, inode, offset, false);
	if (found < 0 && found != -ENXIO)
		return found;
	uint64_t end = found < 0 ? size : (uint64_t)found;
	uint64_t filled = first_filled(server, inode, offset, end);
	return filled < end ? (int64_t)filled : found;
}

static int64_t seek_hole(struct server *server, struct inode *inode, uint64_t offset)
{
	do {
		int64_t found = seek_data_or_hole(&server->host.fs->cache, inode, offset, true);
		if (found < 0)
			return found;
		struct interval suspect = next_suspect(server, inode, (uint64_t)found, inode->size);
		if (suspect.first != (uint64_t)found || suspect.first == suspect.end)
			return found;
		offset = skip_cached(server, inode, suspect, false);
		if (offset == (uint64_t)found)
			return found;
	} while (offset < inode->size);
	return (int64_t)offset;
}

int64_t holes_seek(struct server *server, struct inode *inode, uint64_t offset, bool hole)
{
	return hole ? seek_hole(server, inode, offset) : seek_data(server, inode, offset);
}

/* tar takes a file with st_blocks 0 for one hole, and never reads it. So a file with any store must show a block. */
void holes_stat(struct server *server, const struct inode *inode, struct stat *attributes)
{
	bool filled = false;
	if (holes_make_stat_uncacheable(server, inode)) {
		uint64_t size = inode->size;
		uint64_t start = next_suspect(server, inode, 0, size).first;
		uint64_t end = MIN(start + STAT_SCAN_BYTES_MAX, size);
		filled = next_suspect(server, inode, end, size).first < size ||
			 first_filled(server, inode, start, end) < end;
	}
	fs_stat(server->host.fs, inode, attributes);
	if (filled && !attributes->st_blocks)
		attributes->st_blocks = BLOCK_BYTES / STAT_BLOCK_BYTES;
}
