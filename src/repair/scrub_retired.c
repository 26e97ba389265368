/*
 * Blocks that were retired after a failed write. Some were only suspects around a bad sector, and a drive may have
 * remapped others since. Those that are free and take a test pattern go back into use.
 */
#include "cache/verify.h"
#include "pool/bad.h"
#include "repair/scrub.h"

static bool takes_pattern(struct fs *fs, const struct extent *run)
{
	struct transfers how = {.runtime = fs->runtime,
				.class = QUEUE_IDLE,
				.stream = STREAM_SCRUB,
				.whole = true,
				.effort = EFFORT_LEAST};
	struct transfers write = how;
	struct extent_read read;
	size_t length = run->length * BLOCK_BYTES;
	uint64_t *pattern = allocate_aligned(length), seed = fs->runtime->random(fs->runtime);
	for (size_t word = 0; word < length / sizeof *pattern; word++)
		pattern[word] = seed + word;
	transfers_add_durable(&write, pool_queue(fs->pool, address_device(run->start)), address_block(run->start),
			      run->length, pattern);
	bool sound = !transfers_wait(&write);
	if (sound) {
		extent_read_start(&read, fs->pool, run, how);
		extent_read_finish(&read);
		sound = !read.transfers.result && !memcmp(read.bytes, pattern, length);
		extent_read_free(&read);
	}
	free(pattern);
	return sound;
}

void scrub_retired(struct scrub *scrub)
{
	struct fs *fs = scrub->fs;
	struct extent run;
	mutex_lock(fs->runtime, &fs->maintaining); /* so that the member stays */
	scrub->retired_done = store_refusal(&fs->store) ||
			      space_hold_retired(&fs->space, scrub->next_retired, REQUEST_BLOCKS_MAX, &run);
	if (!scrub->retired_done) {
		scrub->next_retired = run.start + run.length;
		if (takes_pattern(fs, &run) && pool_release_bad(fs->pool, run.start, run.length))
			scrub->counts.released_bytes += run.length * BLOCK_BYTES;
		space_release(&fs->space, &run);
	}
	mutex_unlock(fs->runtime, &fs->maintaining);
}
