/* File data. Each step reads a window of every disk at once, and hands whatever looks wrong to the verifier. */
#include "cache/verify.h"
#include "pool/failure.h"
#include "repair/reliance.h"
#include "repair/scrub.h"

#include "meta/sums.h"

enum { STEP_CHUNKS = 16, CHUNK_BLOCKS = VERIFY_BLOCKS_MAX, STEP_EXTENTS = 16384 };

/* Adjacent blocks that one request reads: some runs of files, and the gaps between them. */
struct chunk {
	struct extent_read read;
	struct bytes runs; /* rmap_records, each contiguous on the disk */
};

/* Findings */

static bool continues(const struct file_damage *last, const struct file_damage *next)
{
	return last->inode == next->inode && last->offset + last->bytes == next->offset &&
	       last->device == next->device && last->cause == next->cause;
}

static void note_damage(struct scrub *scrub, struct file_damage damage)
{
	struct file_damage *last = ARRAY_LAST(struct file_damage, &scrub->files);
	scrub->counts.damaged_bytes += damage.bytes;
	if (last && continues(last, &damage))
		last->bytes += damage.bytes;
	else
		bytes_append(&scrub->files, &damage, sizeof(damage));
}

static void note_bad_copy(struct scrub *scrub, struct bad_copy bad)
{
	struct bad_copy *last = ARRAY_LAST(struct bad_copy, &scrub->bad_copies);
	if (last && last->copy == bad.copy && continues(&last->where, &bad.where))
		last->where.bytes += bad.where.bytes;
	else
		bytes_append(&scrub->bad_copies, &bad, sizeof(bad));
}

static void note_unverified(struct scrub *scrub, struct unverified found)
{
	struct unverified *last = ARRAY_LAST(struct unverified, &scrub->unverified);
	*(found.protected ? &scrub->counts.protected_bytes : &scrub->counts.unprotected_bytes) += found.bytes;
	if (last && last->inode == found.inode && last->offset + last->bytes == found.offset &&
	    last->protected == found.protected && last->differ == found.differ)
		last->bytes += found.bytes;
	else
		bytes_append(&scrub->unverified, &found, sizeof(found));
}

/* Blocks without a checksum */

static bool may_protect(const struct fs *fs)
{
	return !store_refusal(&fs->store) && !fs->options.write.no_checksums;
}

static bool lacks_sum(const struct block_verdict *block)
{
	return !block->sum && block->read && !block->changing;
}

static bool copies_agree(const struct block_verdict *block)
{
	return verdict_matching(block, block->seen[__builtin_ctz(block->read)]) == block->read;
}

/* Nothing is dirty or on its way to the disk. */
static bool is_at_rest(const struct inode *inode)
{
	return !inode->file || (!inode->file->dirty && !inode->file->busy);
}

/*
 * Stores a checksum for the blocks that lack one. The data that was read must survive a power cut for that to stay
 * true, so every copy's disk is flushed first.
 */
static bool protect(struct fs *fs, const struct verification *range)
{
	const struct copies *copies = &range->copies;
	struct transfers flush = {.runtime = fs->runtime, .class = QUEUE_LONG, .stream = STREAM_SCRUB};
	struct txn txn = {0};
	uint32_t sums[CHUNK_BLOCKS];
	bool any = false;
	ASSERT_HELD(fs->runtime, &range->inode->mapping);
	for (uint32_t index = 0; index < verify_count(range); index++) {
		const struct block_verdict *block = &range->blocks[index];
		bool gets_one = lacks_sum(block) && copies_agree(block);
		sums[index] = gets_one ? block->seen[__builtin_ctz(block->read)] : block->sum;
		any |= gets_one;
	}
	if (!any || copies_online(copies, fs->pool) != copies->maps || !is_at_rest(range->inode))
		return false;
	EACH_COPY (copy, copies->maps) {
		struct queue *queue = pool_queue(fs->pool, copy_device(copies, copy));
		transfers_add_flush(&flush, queue, queue->written);
	}
	if (pool_wait(fs->pool, &flush, WRITE_OPTIONAL, "cannot flush scrubbed data") ||
	    sums_write(&fs->meta, &txn, range->inode->number, copies->first, verify_count(range), sums) ||
	    !may_protect(fs) || !is_at_rest(range->inode)) {
		txn_abandon(&txn);
		return false;
	}
	store_commit(&fs->store, &txn);
	return true;
}

/* Judging */

/* No online copy is good. If another lies on a disk that may return, this blames that disk's absence instead. */
static struct file_damage blame_absence(const struct fs *fs, const struct copies *copies, unsigned outage,
					struct file_damage damage)
{
	EACH_COPY (copy, outage | copies_absent(copies, fs->pool)) {
		damage.device = copy_device(copies, copy);
		damage.cause = SCRUB_DEVICE_MISSING;
	}
	return damage;
}

/*
 * Scrub reaches each copy separately, so findings about the block as a whole are noted only for the first online copy.
 */
static void note_verdicts(struct scrub *scrub, const struct verification *range, unsigned own, bool may_add_sums)
{
	struct fs *fs = scrub->fs;
	const struct copies *copies = &range->copies;
	bool is_first = !(copies_online(copies, fs->pool) & ((1U << own) - 1));
	bool protected = is_first && may_add_sums && protect(fs, range);
	for (uint32_t index = 0; index < verify_count(range); index++) {
		const struct block_verdict *block = &range->blocks[index];
		struct file_damage found = {range->inode->number, (copies->first + index) * BLOCK_BYTES, BLOCK_BYTES,
					    copy_device(copies, own),
					    block->read >> own & 1 ? SCRUB_MISMATCH : SCRUB_UNREADABLE};
		struct file_damage missed = {found.inode, found.offset, found.bytes, found.device,
					     SCRUB_DEVICE_MISSING};
		if (is_first && lacks_sum(block))
			note_unverified(scrub,
					(struct unverified){found.inode, found.offset, BLOCK_BYTES,
							    protected && copies_agree(block), !copies_agree(block)});
		if (verdict_good(block) && verdict_bad(block) >> own & 1)
			note_bad_copy(scrub, (struct bad_copy){found, own});
		else if (verdict_good(block) && block->outage >> own & 1 && pool_member_works(fs->pool, found.device))
			note_bad_copy(scrub, (struct bad_copy){missed, own});
		else if (!verdict_good(block) && !block->changing && is_first)
			note_damage(scrub, blame_absence(fs, copies, block->outage, found));
	}
}

/* Tells the verifier what the chunk's read gave, except for blocks that have moved since, or that an outage hid. */
static void note_first_reading(struct verification *range, const struct extent_read *read, const struct extent *run)
{
	for (uint32_t index = 0; index < verify_count(range); index++) {
		uint64_t address = run->start + range->copies.first + index - run->logical;
		uint32_t seen = read->sums[address - read->extent.start];
		if (extent_address(&range->copies.extents[run->copy], index) == address &&
		    (seen || !read->transfers.outage))
			verify_note(range, index, run->copy, seen, false);
	}
}

/* Verifies the run's logical blocks, wherever they lie now. */
static int verify_run(struct scrub *scrub, uint64_t number, const struct extent *run, const struct extent_read *read)
{
	struct fs *fs = scrub->fs;
	struct verification range = {&fs->cache, .class = QUEUE_LONG, .stream = STREAM_SCRUB};
	int result = inode_get(&fs->meta, number, &range.inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	for (uint64_t first = run->logical; !result && first < extent_end(run); first = range.copies.end) {
		bool admitted = may_protect(fs) && !budget_admit(&fs->store, 3 * item_bytes(VALUE_MAX), ADMIT_GROWTH);
		result = verify_begin(&range, first, extent_end(run));
		if (result || !range.blocks || !(range.copies.maps >> run->copy & 1))
			continue;
		note_first_reading(&range, read, run);
		result = verify_confirm(&range, 1U << run->copy);
		if (range.blocks && range.copies.maps >> run->copy & 1)
			note_verdicts(scrub, &range, run->copy, admitted && range.inode->record.links);
		mutex_unlock(fs->runtime, &range.inode->mapping);
		verify_report(&range, 1U << run->copy);
	}
	verify_end(&range);
	inode_put(&fs->meta, range.inode);
	return result;
}

static bool has_copies(struct fs *fs, uint64_t number)
{
	struct inode *inode;
	if (inode_get(&fs->meta, number, &inode))
		return false;
	bool several = __builtin_popcount(inode_maps(&inode->record)) > 1;
	inode_put(&fs->meta, inode);
	return several;
}

/* Most runs match their checksums, and need neither their inode nor a lock. */
static int check_run(struct scrub *scrub, struct extent_read *read, uint64_t inode, const struct extent *run)
{
	uint32_t sums[CHUNK_BLOCKS];
	const uint32_t *seen = extent_read_sums(read, run);
	int result = sums_read(&scrub->fs->meta, inode, run->logical, run->length, sums);
	if (result)
		return result;
	bool suspect = false, unsummed = false;
	for (uint32_t index = 0; index < run->length; index++) {
		suspect |= !seen[index] || (sums[index] && sums[index] != seen[index]);
		unsummed |= !sums[index];
	}
	scrub->counts.data_bytes += run->length * BLOCK_BYTES;
	/* With no checksum to go by, copies can still be compared. */
	if (suspect || (unsummed && (may_protect(scrub->fs) || has_copies(scrub->fs, inode))))
		return verify_run(scrub, inode, run, read);
	for (uint32_t index = 0; unsummed && index < run->length; index++)
		if (!sums[index])
			note_unverified(scrub,
					(struct unverified){inode, (run->logical + index) * BLOCK_BYTES, BLOCK_BYTES});
	return 0;
}

static void check_chunk(struct scrub *scrub, struct chunk *chunk)
{
	ARRAY_EACH (const struct rmap_record, run, &chunk->runs)
		if (check_run(scrub, &chunk->read, run->inode, &run->extent))
			note_damage(scrub, (struct file_damage){run->inode, run->extent.logical * BLOCK_BYTES,
								run->extent.length * BLOCK_BYTES,
								address_device(run->extent.start), SCRUB_METADATA});
	extent_read_free(&chunk->read);
	bytes_free(&chunk->runs);
}

/* Sweeping a disk */

/* The extent's first block at or after `address`, or UINT64_MAX. */
static uint64_t next_address(const struct extent *extent, uint64_t address)
{
	uint32_t index = extent_blocks_below(extent, address);
	return index < extent->length ? extent_address(extent, index) : UINT64_MAX;
}

static void note_absent(struct scrub *scrub, const struct rmap_record *rmap)
{
	for (struct extent lost = {0}; reliance_next_lost(scrub->fs, rmap, extent_end(&lost), &lost);)
		note_damage(scrub,
			    (struct file_damage){rmap->inode, lost.logical * BLOCK_BYTES, lost.length * BLOCK_BYTES,
						 address_device(rmap->extent.start), SCRUB_DEVICE_MISSING});
}

/* Loads the next reverse map entry that begins before the address `end`. False if there is none. */
static bool load_rmap(struct scrub *scrub, unsigned device, uint64_t end, struct rmap_record *rmap)
{
	struct scrub_cursor *cursor = &scrub->cursors[device];
	for (;;) {
		int result = space_next_rmap(&scrub->fs->space, address_of(device, cursor->rmaps_from), end, rmap);
		if (!result)
			cursor->rmaps_from = address_block(rmap->extent.start) + 1;
		if (!result || result == -ENOENT)
			return !result;
		uint64_t region = round_down(cursor->rmaps_from, REGION_BLOCKS);
		struct metadata_damage damage = {"owners", device, region};
		bytes_append(&scrub->metadata, &damage, sizeof damage);
		cursor->rmaps_from = region + REGION_BLOCKS;
	}
}

/*
 * The address of the next written block, or UINT64_MAX. Afterwards the cursor holds exactly the extents that are not
 * fully read, and begin before the end of that block's chunk. A strided extent may stay for many chunks.
 */
static uint64_t find_chunk(struct scrub *scrub, unsigned device)
{
	struct scrub_cursor *cursor = &scrub->cursors[device];
	uint64_t from = address_of(device, cursor->block), first = UINT64_MAX;
	uint64_t end = address_of(device, pool_device_blocks(scrub->fs->pool, device));
	struct rmap_record rmap;
	size_t kept = 0;
	ARRAY_EACH (struct rmap_record, each, &cursor->rmaps) {
		uint64_t next = next_address(&each->extent, from);
		first = MIN(first, next);
		if (next != UINT64_MAX)
			*ARRAY_AT(struct rmap_record, &cursor->rmaps, kept++) = *each;
	}
	cursor->rmaps.length = kept * sizeof rmap;
	while (load_rmap(scrub, device, MIN(MIN(first, end) + CHUNK_BLOCKS, end), &rmap)) {
		uint64_t next = rmap.extent.unwritten ? UINT64_MAX : next_address(&rmap.extent, from);
		first = MIN(first, next);
		if (next != UINT64_MAX)
			bytes_append(&cursor->rmaps, &rmap, sizeof rmap);
	}
	return first;
}

/* Fills in the next chunk's runs, and returns its blocks. Those are none at the end of the device. */
static struct extent next_chunk(struct scrub *scrub, unsigned device, struct bytes *runs)
{
	struct scrub_cursor *cursor = &scrub->cursors[device];
	uint64_t first = find_chunk(scrub, device), end = first;
	ARRAY_EACH (const struct rmap_record, rmap, &cursor->rmaps) {
		const struct extent *extent = &rmap->extent;
		uint32_t stop = extent_blocks_below(extent, first + CHUNK_BLOCKS);
		for (uint32_t index = extent_blocks_below(extent, first), length; index < stop; index += length) {
			length = MIN(extent_run(extent, index), stop - index);
			struct rmap_record run = {rmap->inode, extent_slice(extent, extent->logical + index,
									    extent->logical + index + length)};
			bytes_append(runs, &run, sizeof run);
			end = MAX(end, run.extent.start + length);
		}
	}
	cursor->block = end == first ? DEVICE_BLOCKS_MAX : address_block(end);
	return (struct extent){.start = first, .length = (uint32_t)(end - first)};
}

/* An offline device cannot be read, but the files that depend on it are reported. */
static void pass_over(struct scrub *scrub, unsigned device)
{
	struct scrub_cursor *cursor = &scrub->cursors[device];
	struct rmap_record rmap;
	ARRAY_EACH (const struct rmap_record, loaded, &cursor->rmaps)
		note_absent(scrub, loaded);
	bytes_free(&cursor->rmaps);
	for (unsigned count = 0; count < STEP_EXTENTS; count++) {
		if (!load_rmap(scrub, device, address_of(device, pool_device_blocks(scrub->fs->pool, device)), &rmap)) {
			cursor->block = DEVICE_BLOCKS_MAX;
			return;
		}
		if (!rmap.extent.unwritten)
			note_absent(scrub, &rmap);
		cursor->block = MAX(cursor->block, address_block(rmap.extent.start));
	}
}

static bool start_chunk(struct scrub *scrub, unsigned device, struct chunk *chunk)
{
	if (scrub->cursors[device].block >= DEVICE_BLOCKS_MAX || !pool_member_works(scrub->fs->pool, device))
		return false;
	*chunk = (struct chunk){0};
	struct extent blocks = next_chunk(scrub, device, &chunk->runs);
	if (blocks.length)
		extent_read_start(
			&chunk->read, scrub->fs->pool, &blocks,
			(struct transfers){.class = QUEUE_IDLE, .stream = STREAM_SCRUB, .effort = EFFORT_LEAST});
	return blocks.length;
}

/* Healing */

/* All repairs of one step share one flush. A disk that was silent is not written to. */
static void heal_copies(struct scrub *scrub)
{
	struct fs *fs = scrub->fs;
	ARRAY_EACH (struct bad_copy, bad, &scrub->bad_copies) {
		struct inode *inode = NULL;
		bad->healed = bad->where.cause != SCRUB_DEVICE_MISSING && !store_refusal(&fs->store) &&
			      !inode_get(&fs->meta, bad->where.inode, &inode);
		if (bad->healed)
			move_heal(&fs->writer, inode, bad->copy, BLOCKS_IN(bad->where.offset),
				  BLOCKS_IN(bad->where.offset + bad->where.bytes), &bad->healing);
		inode_put(&fs->meta, inode);
	}
	ARRAY_EACH (struct bad_copy, bad, &scrub->bad_copies) {
		bad->healed &= !move_wait(&fs->writer, NULL, &bad->healing) && !bad->healing.failed_blocks &&
			       pool_member_works(fs->pool, bad->where.device);
		*(bad->healed ? &scrub->counts.healed_bytes : &scrub->counts.unhealed_bytes) += bad->where.bytes;
	}
}

void scrub_data(struct scrub *scrub)
{
	const struct pool *pool = scrub->fs->pool;
	struct chunk *chunks = allocate((STEP_CHUNKS + DEVICES_MAX) * sizeof *chunks);
	unsigned count = 0;
	for (unsigned before = UINT32_MAX; count != before && count < STEP_CHUNKS;) {
		before = count;
		for (unsigned device = 0; device < pool->device_count; device++)
			count += start_chunk(scrub, device, &chunks[count]);
	}
	for (unsigned index = 0; index < count; index++)
		extent_read_finish(&chunks[index].read);
	for (unsigned index = 0; index < count; index++)
		check_chunk(scrub, &chunks[index]);
	free(chunks);
	heal_copies(scrub);
	scrub->done = true;
	for (unsigned device = 0; device < pool->device_count; device++) {
		if (scrub->cursors[device].block < DEVICE_BLOCKS_MAX && !pool_member_works(pool, device))
			pass_over(scrub, device);
		scrub->done &= scrub->cursors[device].block >= DEVICE_BLOCKS_MAX;
	}
}
