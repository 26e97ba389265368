#include "check/spill.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A merge reads a block of each run in turn, so the cache holds many blocks, and each is worth a seek if it can be. */
enum { CACHED_BLOCKS = 128, BLOCK_BYTES_LEAST = 256, BLOCK_BYTES_MOST = 256 * 1024 };

/* Changes, as a log frame has them. */
struct block {
	struct key last, first; /* the index is searched by `last` */
	uint64_t offset, checksum;
	size_t length;
	struct cached_block *cached; /* or NULL */
};

struct cached_block {
	struct link link;
	struct block *block;
	struct bytes changes; /* of struct item_view, into `bytes` */
	uint8_t bytes[];
};

static void fail(struct spill *spill, int error)
{
	spill->error = spill->error ? spill->error : error;
}

static int open_file(struct spill *spill)
{
	char *path;
	ASSERT(asprintf(&path, "%s/fsck.platterfs.XXXXXX", spill->directory) >= 0);
	int file = mkostemp(path, O_CLOEXEC);
	if (file < 0 || unlink(path))
		fail(spill, -errno);
	free(path);
	return file;
}

void spill_expect(struct spill *spill, uint64_t bytes)
{
	struct statvfs room;
	int file = open_file(spill);
	if (file < 0)
		return;
	/* A filesystem with no limit, such as ramfs, says that it has no blocks. */
	if (!fstatvfs(file, &room) && room.f_blocks && room.f_bfree < bytes / room.f_frsize)
		fail(spill, -ENOSPC);
	close(file);
}

/* Writing */

struct run *run_create(struct spill *spill)
{
	struct run *run = allocate(sizeof(*run));
	*run = (struct run){spill, open_file(spill), .asked = KEY_LAST, .answer = KEY_LAST};
	return run;
}

static void write_block(struct run *run)
{
	struct block *block = ARRAY_LAST(struct block, &run->blocks);
	block->length = run->pending.length;
	block->checksum = checksum_of(run->pending.data, block->length, 0);
	for (size_t done = 0; done < block->length && !run->spill->error;) {
		ssize_t written = write(run->file, run->pending.data + done, block->length - done);
		if (written < 0)
			fail(run->spill, -errno);
		else
			done += (size_t)written;
	}
	run->bytes += block->length;
	run->spill->written_bytes += block->length;
	run->pending.length = 0;
}

void run_append(struct run *run, struct item_view change)
{
	if (!run->pending.length)
		bytes_append(&run->blocks, &(struct block){.first = change.key, .offset = run->bytes},
			     sizeof(struct block));
	ARRAY_AT(struct block, &run->blocks, ARRAY_COUNT(struct block, &run->blocks) - 1)->last = change.key;
	change_append(&run->pending, change);
	if (run->pending.length >= CLAMP(run->spill->cache_bytes / CACHED_BLOCKS, BLOCK_BYTES_LEAST, BLOCK_BYTES_MOST))
		write_block(run);
}

void run_finish(struct run *run)
{
	if (run->pending.length)
		write_block(run);
	bytes_free(&run->pending);
}

/* Reading */

static void evict(struct spill *spill, struct cached_block *cached)
{
	spill->cached_bytes -= cached->block->length + cached->changes.capacity;
	cached->block->cached = NULL;
	list_remove(&spill->cached, &cached->link);
	bytes_free(&cached->changes);
	free(cached);
}

/* Repairs follow from what is read here, so a block that comes back changed is an error. */
static struct cached_block *read_block(struct run *run, struct block *block)
{
	struct spill *spill = run->spill;
	while (spill->cached_bytes > spill->cache_bytes)
		evict(spill, CONTAINER_OF(spill->cached.first, struct cached_block, link));
	struct cached_block *cached = reallocate(NULL, sizeof(*cached) + block->length);
	*cached = (struct cached_block){.block = block};
	if (pread(run->file, cached->bytes, block->length, (off_t)block->offset) != (ssize_t)block->length ||
	    checksum_of(cached->bytes, block->length, 0) != block->checksum) {
		fail(spill, -EIO);
		free(cached);
		return NULL;
	}
	const uint8_t *at = cached->bytes;
	for (struct item_view change; change_next(&at, cached->bytes + block->length, &change);)
		bytes_append(&cached->changes, &change, sizeof(change));
	spill->cached_bytes += block->length + cached->changes.capacity;
	return cached;
}

static struct block *block_for(const struct run *run, struct key key)
{
	size_t index = keys_before(&run->blocks, sizeof(struct block), key);
	bool exists = index < ARRAY_COUNT(struct block, &run->blocks) && !run->spill->error;
	return exists ? ARRAY_AT(struct block, &run->blocks, index) : NULL;
}

static const struct item_view *change_in(struct run *run, struct block *block, struct key key)
{
	if (block->cached)
		list_remove(&run->spill->cached, &block->cached->link);
	else if (!(block->cached = read_block(run, block)))
		return NULL;
	list_append(&run->spill->cached, &block->cached->link);
	const struct bytes *changes = &block->cached->changes;
	return ARRAY_AT(struct item_view, changes, keys_before(changes, sizeof(struct item_view), key));
}

struct key run_ceiling(struct run *run, struct key key)
{
	if (!key_before(key, run->asked) && !key_before(run->answer, key))
		return run->answer;
	struct block *block = block_for(run, key);
	run->asked = key;
	run->answer = block ? block->first : KEY_LAST;
	if (key_before(run->answer, key)) {
		const struct item_view *change = change_in(run, block, key);
		run->answer = change ? change->key : KEY_LAST;
	}
	return run->answer;
}

bool run_get(struct run *run, struct key key, struct item_view *change)
{
	struct block *block = block_for(run, key);
	const struct item_view *found = block ? change_in(run, block, key) : NULL;
	if (found)
		*change = *found;
	return found;
}

void run_free(struct run *run)
{
	ARRAY_EACH (struct block, block, &run->blocks)
		if (block->cached)
			evict(run->spill, block->cached);
	bytes_free(&run->blocks);
	if (run->file >= 0)
		close(run->file);
	free(run);
}
