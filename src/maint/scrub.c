/* File data. Each step reads a window of every disk at once, and then asks whose blocks those were. */
#include "maint/scrub.h"

#include "base/bitmap.h"
#include "fs/health.h"
#include "maint/reliance.h"
#include "pool/failure.h"
#include "store/zones.h"
#include "write/move.h"

enum { STEP_CHUNKS = 16, CHUNK_BLOCKS = REQUEST_BLOCKS_MAX };

/* What a crash makes a scrub repeat. Each save wakes the mirrors. */
static const nanos save_interval = 60 * SECOND;

/* Adjacent blocks, read by one request that says which of them failed. */
struct chunk {
	struct request request;
	struct runtime *runtime;
	struct waitq finished;
	bool pending;
	unsigned device;
	uint32_t sums[CHUNK_BLOCKS];
};

static void chunk_done(struct request *request)
{
	struct chunk *chunk = CONTAINER_OF(request, struct chunk, request);
	chunk->pending = false;
	waitq_wake(chunk->runtime, &chunk->finished);
}

static struct chunk *chunk_start(struct fs *fs, uint64_t address, uint32_t blocks, enum queue_class class)
{
	struct chunk *chunk = allocate(sizeof(*chunk));
	*chunk = (struct chunk){.runtime = fs->runtime, .pending = true, .device = address_device(address)};
	chunk->request = (struct request){.op = DISK_READ,
					  .class = class,
					  .stream = STREAM_SCRUB,
					  .block = address_block(address),
					  .blocks = blocks,
					  .buffer = allocate_aligned(blocks * BLOCK_BYTES),
					  .awaited = true,
					  .done = chunk_done};
	queue_submit(pool_queue(fs->pool, chunk->device), &chunk->request);
	return chunk;
}

static bool chunk_failed(const struct chunk *chunk, uint64_t index)
{
	return chunk->request.result && bitmap_test(chunk->request.failed, index);
}

static void chunk_finish(struct chunk *chunk)
{
	struct runtime *runtime = chunk->runtime;
	while (chunk->pending)
		waitq_wait(runtime, &chunk->finished, NEVER);
	runtime->unlock(runtime);
	for (uint32_t index = 0; index < chunk->request.blocks; index++)
		if (!chunk_failed(chunk, index))
			chunk->sums[index] = block_sum(chunk->request.buffer + index * BLOCK_BYTES);
	runtime->lock(runtime);
}

static void chunk_free(struct chunk *chunk)
{
	free(chunk->request.buffer);
	free(chunk);
}

/* The checksums of a contiguous extent within the chunk, as its blocks read; 0 for one that could not be read. */
static const uint32_t *chunk_sums(struct chunk *chunk, const struct extent *run)
{
	uint64_t first = address_block(run->start) - chunk->request.block, last = first + run->length - 1;
	if (run->tail && !chunk_failed(chunk, last)) {
		uint8_t *block = chunk->request.buffer + last * BLOCK_BYTES;
		memset(block + run->tail, 0, BLOCK_BYTES - run->tail);
		chunk->sums[last] = block_sum(block);
	}
	return chunk->sums + first;
}

static bool continues(const struct file_damage *last, const struct file_damage *next)
{
	return last->inode == next->inode && last->offset + last->bytes == next->offset &&
	       last->device == next->device && last->cause == next->cause;
}

static void note_damage(struct scrub *scrub, struct file_damage damage)
{
	struct bytes *files = &scrub->files;
	struct file_damage *last = ARRAY_LAST(struct file_damage, files);
	scrub->counts.damaged_bytes += damage.bytes;
	if (last && continues(last, &damage))
		last->bytes += damage.bytes;
	else
		bytes_append(files, &damage, sizeof(damage));
}

static void note_bad_copy(struct scrub *scrub, struct bad_copy bad)
{
	struct bytes *all = &scrub->bad_copies;
	struct bad_copy *last = ARRAY_LAST(struct bad_copy, all);
	if (last && last->copy == bad.copy && continues(&last->where, &bad.where))
		last->where.bytes += bad.where.bytes;
	else
		bytes_append(all, &bad, sizeof(bad));
}

/* `bare` has a bit for each block of the run that had no checksum. `found` says the rest. */
static void note_unverified(struct scrub *scrub, const struct extent *run, const uint64_t *bare,
			    struct unverified found)
{
	for (uint64_t first, end = 0; (first = bitmap_find(bare, end, run->length, true)) < run->length;) {
		end = bitmap_find(bare, first, run->length, false);
		found.offset = (run->logical + first) * BLOCK_BYTES;
		found.bytes = (end - first) * BLOCK_BYTES;
		*(found.protected ? &scrub->counts.protected_bytes : &scrub->counts.unprotected_bytes) += found.bytes;
		bytes_append(&scrub->unverified, &found, sizeof(found));
	}
}

/* Such a block is in the tree, and its home on the disk means nothing. */
static bool is_inline(struct store *store, uint64_t inode, uint64_t logical)
{
	struct item item;
	return !store_next(store, item_key(ITEM_INLINE, inode, logical * BLOCK_BYTES),
			   item_key(ITEM_INLINE, inode, logical * BLOCK_BYTES + BLOCK_BYTES - 1), &item);
}

/* The block is being overwritten, or was and has yet to get its new checksum. */
static bool is_busy(const struct inode *inode, uint64_t logical)
{
	const struct page *page = inode->file ? page_find(inode->file, logical) : NULL;
	return page && page->flags & PAGE_BUSY;
}

static bool may_protect(const struct fs *fs)
{
	return fs->store.writable && !fs->store.failure && !fs->options.write.no_checksums;
}

/* Nothing is dirty or on its way to the disk, and with `changing` held nothing can become so. */
static bool is_at_rest(const struct inode *inode)
{
	return !inode->file || (!inode->file->dirty && !inode->file->busy);
}

/* With the inode's gates held. A checksum must stay true, so what was read has to be on every platter first. */
static bool protect(struct fs *fs, struct inode *inode, const struct copies *copies, const uint32_t *sums)
{
	struct transfers flush = {.runtime = fs->runtime, .class = QUEUE_LONG, .stream = STREAM_SCRUB};
	struct txn txn = {0};
	if (copies_at_hand(copies, fs->pool) != copies->maps || !is_at_rest(inode))
		return false;
	EACH_COPY (copy, copies->maps) {
		struct queue *queue = pool_queue(fs->pool, address_device(copies->extents[copy].start));
		transfers_add_flush(&flush, queue, queue->written);
	}
	if (pool_wait(fs->pool, &flush, WRITE_OPTIONAL, "cannot flush scrubbed data") ||
	    sums_write(&fs->meta, &txn, inode->number, copies->first, copies->end - copies->first, sums) ||
	    !may_protect(fs) || !is_at_rest(inode)) {
		txn_abandon(&txn);
		return false;
	}
	store_commit(&fs->store, &txn);
	return true;
}

/* The checksums of the blocks as they read; 0 for those that cannot be read. */
static void read_sums(struct fs *fs, const struct extent *extent, uint32_t *sums)
{
	EXTENT_EACH_RUN (extent, index, length) {
		if (!pool_queue(fs->pool, address_device(extent->start)))
			break;
		struct extent run = extent_slice(extent, extent->logical + index, extent->logical + index + length);
		struct chunk *chunk = chunk_start(fs, run.start, run.length, QUEUE_LONG);
		chunk_finish(chunk);
		memcpy(sums + index, chunk_sums(chunk, &run), run.length * sizeof(*sums));
		chunk_free(chunk);
	}
}

/* A range of a file, as all its copies read. */
struct reading {
	uint32_t sums[CHUNK_BLOCKS], read[COPY_MAPS][CHUNK_BLOCKS];
};

/* The checksum of the block's good copies, or 0 if it has none. `*differ`: it has none on record, and they disagree. */
static uint32_t good_sum(const struct reading *reading, uint32_t index, bool *differ)
{
	uint32_t good = 0;
	*differ = false;
	EACH_COPY (copy, ALL_MAPS) {
		uint32_t read = reading->read[copy][index];
		if (!read || (reading->sums[index] && read != reading->sums[index]))
			continue;
		*differ |= good && good != read;
		good = read;
	}
	return good;
}

static enum scrub_cause cause_of(const struct fs *fs, unsigned device, bool readable)
{
	if (readable)
		return SCRUB_MISMATCH;
	return pool_member_works(fs->pool, device) ? SCRUB_UNREADABLE : SCRUB_DEVICE_MISSING;
}

/* No copy at hand is good, but one on a disk that may return can be. */
static struct file_damage blame_absence(const struct fs *fs, const struct copies *copies, struct file_damage damage)
{
	EACH_COPY (copy, copies->maps & ~copies_at_hand(copies, fs->pool)) {
		unsigned device = address_device(copies->extents[copy].start);
		if (pool_device_state(fs->pool, device) == MEMBER_ACTIVE) {
			damage.device = device;
			damage.cause = SCRUB_DEVICE_MISSING;
		}
	}
	return damage;
}

/*
 * With the inode's gates held: no block moves, or begins or ends being written. Every copy comes here by itself, so
 * what they have in common is reported by the first that is at hand.
 */
static int judge(struct scrub *scrub, struct inode *inode, const struct copies *copies, unsigned own, bool admitted)
{
	struct fs *fs = scrub->fs;
	const struct extent *run = &copies->extents[own];
	unsigned device = address_device(run->start), at_hand = copies_at_hand(copies, fs->pool);
	bool reports = !(at_hand & ((1U << own) - 1));
	struct reading reading = {0};
	int result = sums_read(&fs->meta, inode->number, run->logical, run->length, reading.sums);
	if (result || !pool_queue(fs->pool, device))
		return result;
	EACH_COPY (copy, at_hand | 1U << own)
		read_sums(fs, &copies->extents[copy], reading.read[copy]);
	uint64_t bare[CHUNK_BLOCKS / 64] = {0}, differing[CHUNK_BLOCKS / 64] = {0};
	for (uint32_t index = 0; index < run->length; index++) {
		uint64_t logical = run->logical + index;
		uint32_t read = reading.read[own][index], sum = reading.sums[index];
		if ((read && read == sum) || is_busy(inode, logical) || is_inline(&fs->store, inode->number, logical))
			continue;
		bool differ;
		uint32_t good = good_sum(&reading, index, &differ);
		if (good && !sum && reports) {
			reading.sums[index] = differ ? 0 : good;
			bitmap_fill(differ ? differing : bare, index, index + 1, true);
		}
		if (read && !sum)
			continue;
		struct file_damage found = {inode->number, logical * BLOCK_BYTES, BLOCK_BYTES, device,
					    cause_of(fs, device, read)};
		pool_count_checksum_errors(fs->pool, device, found.cause == SCRUB_MISMATCH);
		if (good && found.cause != SCRUB_DEVICE_MISSING)
			note_bad_copy(scrub, (struct bad_copy){found, own});
		else if (!good && reports)
			note_damage(scrub, blame_absence(fs, copies, found));
	}
	if (bitmap_find(bare, 0, run->length, true) < run->length) {
		bool protected = admitted && protect(fs, inode, copies, reading.sums);
		note_unverified(scrub, run, bare, (struct unverified){inode->number, .protected = protected});
	}
	note_unverified(scrub, run, differing, (struct unverified){inode->number, .differ = true});
	return 0;
}

/* Looks at the file's blocks [first, end) wherever they are now. */
static int recheck(struct scrub *scrub, uint64_t number, unsigned copy, uint64_t first, uint64_t end)
{
	struct fs *fs = scrub->fs;
	struct inode *inode;
	int result = inode_get(&fs->meta, number, &inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	bool admitted = may_protect(fs) && !budget_admit(&fs->store, 3 * item_bytes(VALUE_MAX), ADMIT_GROWTH);
	gate_enter(fs->runtime, &inode->changing);
	gate_enter(fs->runtime, &inode->mapping);
	for (struct copies copies; !result && first < end; first = copies.end) {
		result = copies_find(&fs->meta, inode, first, end, &copies);
		if (result || !(copies.maps >> copy & 1) || !copies_written(&copies))
			continue;
		copies_shorten(&copies, first + extent_run(&copies.extents[copy], 0));
		result = judge(scrub, inode, &copies, copy, admitted && inode->record.links);
	}
	gate_leave(fs->runtime, &inode->mapping);
	gate_leave(fs->runtime, &inode->changing);
	inode_put(&fs->meta, inode);
	return result == -ENOENT ? 0 : result;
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

static int compare_run(struct scrub *scrub, struct chunk *chunk, uint64_t inode, const struct extent *run)
{
	uint32_t sums[CHUNK_BLOCKS];
	int result = sums_read(&scrub->fs->meta, inode, run->logical, run->length, sums);
	if (result)
		return result;
	const uint32_t *read = chunk_sums(chunk, run);
	uint64_t bare[CHUNK_BLOCKS / 64] = {0};
	bool suspect = false;
	for (uint32_t index = 0; index < run->length; index++) {
		suspect |= !read[index] || (sums[index] ? sums[index] != read[index] : may_protect(scrub->fs));
		if (!sums[index])
			bitmap_fill(bare, index, index + 1, true);
	}
	scrub->counts.data_bytes += run->length * BLOCK_BYTES;
	/* With no checksum to go by, copies can still be compared. */
	if (suspect || (bitmap_find(bare, 0, run->length, true) < run->length && has_copies(scrub->fs, inode)))
		return recheck(scrub, inode, run->copy, run->logical, extent_end(run));
	note_unverified(scrub, run, bare, (struct unverified){inode});
	return 0;
}

static void compare_owner(struct scrub *scrub, struct chunk *chunk, const struct owner_record *owner)
{
	const struct extent *extent = &owner->extent;
	uint64_t address = address_of(chunk->device, chunk->request.block);
	uint32_t end = extent_blocks_below(extent, address + chunk->request.blocks);
	for (uint32_t index = extent_blocks_below(extent, address), length; index < end; index += length) {
		length = MIN(extent_run(extent, index), end - index);
		struct extent run = extent_slice(extent, extent->logical + index, extent->logical + index + length);
		if (compare_run(scrub, chunk, owner->inode, &run))
			note_damage(scrub, (struct file_damage){owner->inode, run.logical * BLOCK_BYTES,
								length * BLOCK_BYTES, chunk->device, SCRUB_METADATA});
	}
}

static void compare_chunk(struct scrub *scrub, struct chunk *chunk)
{
	const struct bytes *owners = &scrub->cursors[chunk->device].owners;
	uint64_t end = address_of(chunk->device, chunk->request.block + chunk->request.blocks);
	ARRAY_EACH (const struct owner_record, owner, owners) {
		if (owner->extent.start >= end)
			break;
		compare_owner(scrub, chunk, owner);
	}
}

static void cursor_clear(struct scrub_cursor *cursor)
{
	bytes_free(&cursor->owners);
	free(cursor->written);
	cursor->written = NULL;
}

static void cursor_add(struct scrub *scrub, unsigned device, const struct owner_record *owner)
{
	struct scrub_cursor *cursor = &scrub->cursors[device];
	const struct extent *extent = &owner->extent;
	if (!pool_member_works(scrub->fs->pool, device)) {
		for (struct extent lost = {0}; reliance_next_lost(scrub->fs, owner, extent_end(&lost), &lost);)
			note_damage(scrub,
				    (struct file_damage){owner->inode, lost.logical * BLOCK_BYTES,
							 lost.length * BLOCK_BYTES, device, SCRUB_DEVICE_MISSING});
		return;
	}
	bytes_append(&cursor->owners, owner, sizeof(*owner));
	EXTENT_EACH_RUN (extent, index, run) {
		uint64_t first = extent_address(extent, index) % REGION_BLOCKS;
		bitmap_fill(cursor->written, first, first + run, true);
	}
}

/* Moves to the next region that has owners. False at the end of the device. */
static bool cursor_load(struct scrub *scrub, unsigned device)
{
	struct scrub_cursor *cursor = &scrub->cursors[device];
	struct space *space = &scrub->fs->space;
	uint64_t blocks = pool_device_blocks(scrub->fs->pool, device);
	struct owner_record owner;
	cursor_clear(cursor);
	if (cursor->block >= blocks)
		return false;
	/* A scrub that resumes within a region needs the extents that began before that place too. */
	uint64_t start = round_down(cursor->block, REGION_BLOCKS);
	int result = space_next_owner(space, address_of(device, start), address_of(device, blocks), &owner);
	if (result == -ENOENT) {
		cursor->block = cursor->region_end = round_up(blocks, REGION_BLOCKS);
		return false;
	}
	if (!result)
		start = round_down(address_block(owner.extent.start), REGION_BLOCKS);
	cursor->block = MAX(cursor->block, start);
	cursor->region_end = start + REGION_BLOCKS;
	cursor->written = allocate(bitmap_bytes(REGION_BLOCKS));
	while (!result) {
		if (!owner.extent.unwritten)
			cursor_add(scrub, device, &owner);
		uint64_t next = owner.extent.start + 1, end = address_of(device, cursor->region_end);
		result = next < end ? space_next_owner(space, next, end, &owner) : -ENOENT;
	}
	if (result != -ENOENT)
		bytes_append(&scrub->metadata, &(struct metadata_damage){"owners", device, start},
			     sizeof(struct metadata_damage));
	return true;
}

/* Starts reading the next written blocks of the region, and the gaps between them. NULL if there are none. */
static struct chunk *cursor_read(struct scrub *scrub, unsigned device)
{
	struct scrub_cursor *cursor = &scrub->cursors[device];
	struct queue *queue = pool_queue(scrub->fs->pool, device);
	uint64_t base = cursor->region_end - REGION_BLOCKS;
	if (cursor->block == cursor->region_end)
		return NULL;
	uint64_t limit = queue && queue->disk->blocks > base ? MIN(queue->disk->blocks - base, REGION_BLOCKS) : 0;
	uint64_t first = bitmap_find(cursor->written, cursor->block - base, REGION_BLOCKS, true);
	if (first >= limit) {
		cursor->block = cursor->region_end;
		return NULL;
	}
	uint64_t end = MIN(first + CHUNK_BLOCKS, limit);
	while (!bitmap_test(cursor->written, end - 1))
		end--;
	cursor->block = base + end;
	return chunk_start(scrub->fs, address_of(device, base + first), (uint32_t)(end - first), QUEUE_IDLE);
}

static bool start_healing(struct fs *fs, const struct bad_copy *bad)
{
	struct inode *inode;
	if (store_refusal(&fs->store) || inode_get(&fs->meta, bad->where.inode, &inode))
		return false;
	int result = move_start_healing(&fs->writer, inode, bad->copy, BLOCKS_IN(bad->where.offset),
					BLOCKS_IN(bad->where.offset + bad->where.bytes));
	inode_put(&fs->meta, inode);
	return !result;
}

static bool reads_well(struct fs *fs, const struct bad_copy *bad)
{
	struct scrub *again = scrub_start(fs);
	bool well = !recheck(again, bad->where.inode, bad->copy, BLOCKS_IN(bad->where.offset),
			     BLOCKS_IN(bad->where.offset + bad->where.bytes)) &&
		    !again->bad_copies.length && !again->files.length;
	scrub_end(again);
	return well;
}

/* All that a step has found shares one flush. No gate is held. */
static void heal_copies(struct scrub *scrub)
{
	uint64_t errors = scrub->fs->writer.stats.write_errors;
	bool any = false;
	ARRAY_EACH (struct bad_copy, bad, &scrub->bad_copies)
		any |= bad->healed = start_healing(scrub->fs, bad);
	bool flushed = any && !writeback_flush_all(&scrub->fs->writer);
	ARRAY_EACH (struct bad_copy, bad, &scrub->bad_copies) {
		bad->healed &= flushed && pool_member_works(scrub->fs->pool, bad->where.device);
		/* A move that cannot be written does not fail the flush. */
		if (bad->healed && scrub->fs->writer.stats.write_errors != errors)
			bad->healed = reads_well(scrub->fs, bad);
		*(bad->healed ? &scrub->counts.healed_bytes : &scrub->counts.unhealed_bytes) += bad->where.bytes;
	}
}

static void scrub_data(struct scrub *scrub)
{
	struct chunk *chunks[STEP_CHUNKS + DEVICES_MAX];
	unsigned count = 0;
	scrub->done = true;
	for (unsigned device = 0; device < pool_device_count(scrub->fs->pool); device++)
		if (scrub->cursors[device].block < scrub->cursors[device].region_end || cursor_load(scrub, device))
			scrub->done = false;
	for (unsigned before = UINT32_MAX; count != before && count < STEP_CHUNKS;) {
		before = count;
		for (unsigned device = 0; device < DEVICES_MAX; device++)
			if ((chunks[count] = cursor_read(scrub, device)))
				count++;
	}
	for (unsigned index = 0; index < count; index++)
		chunk_finish(chunks[index]);
	for (unsigned index = 0; index < count; index++) {
		compare_chunk(scrub, chunks[index]);
		chunk_free(chunks[index]);
	}
	heal_copies(scrub);
}

static void remember_damage(struct scrub *scrub)
{
	ARRAY_EACH (const struct file_damage, damage, &scrub->files) {
		struct damage_range blocks = {BLOCKS_IN(damage->offset), BLOCKS_IN(damage->offset + damage->bytes)};
		if (damage->cause == SCRUB_DEVICE_MISSING)
			health_keep(scrub->fs, damage->inode);
		else
			health_note_damage(scrub->fs, damage->inode, blocks, damage->device);
	}
	ARRAY_EACH (const struct metadata_damage, damage, &scrub->metadata)
		scrub->unhealed += !damage->healed;
}

static void record_progress(struct scrub *scrub)
{
	struct scrub_record *record = &scrub->fs->health->scrub;
	record->current = scrub->before;
	record->current.read_bytes += scrub->counts.data_bytes + scrub->counts.metadata_bytes;
	record->current.damaged_bytes += scrub->counts.damaged_bytes;
	record->current.unverified_bytes += scrub->counts.protected_bytes + scrub->counts.unprotected_bytes;
	record->current.metadata_damage += scrub->unhealed;
	record->next_node = scrub->next_node;
	record->nodes_done = scrub->nodes_done;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		record->blocks[device] = scrub->cursors[device].block;
	if (scrub->done)
		health_end_scrub(scrub->fs);
	else if (runtime_now(scrub->fs->runtime) - scrub->saved_at >= save_interval)
		scrub_save(scrub);
}

void scrub_save(struct scrub *scrub)
{
	scrub->saved_at = runtime_now(scrub->fs->runtime);
	scrub->fs->health->scrub_unsaved |= scrub->recorded;
	health_save(scrub->fs);
}

void scrub_step(struct scrub *scrub)
{
	scrub->files.length = scrub->metadata.length = scrub->unverified.length = scrub->bad_copies.length = 0;
	if (!scrub->members_done)
		scrub_members(scrub);
	else if (!scrub->nodes_done)
		scrub_nodes(scrub);
	else
		scrub_data(scrub);
	remember_damage(scrub);
	if (scrub->recorded)
		record_progress(scrub);
}

struct scrub *scrub_start(struct fs *fs)
{
	struct scrub *scrub = allocate(sizeof(*scrub));
	uint64_t used = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		used += fs->space.devices[device].used;
	scrub->fs = fs;
	scrub->total_bytes =
		(used - MIN(used, fs->space.unwritten)) * BLOCK_BYTES +
		store_nodes_in_use(&fs->store) * tree_copy_count(&fs->store) * store_node_bytes(&fs->store);
	return scrub;
}

struct scrub *scrub_resume(struct fs *fs, bool restart)
{
	struct scrub *scrub = scrub_start(fs);
	const struct scrub_record *record = &fs->health->scrub;
	if (fs->health->scrubbing)
		return scrub;
	if (restart || !record->current.time)
		health_begin_scrub(fs);
	fs->health->scrubbing = scrub->recorded = true;
	scrub->saved_at = runtime_now(fs->runtime);
	scrub->before = record->current;
	scrub->members_done = record->next_node || record->nodes_done;
	scrub->next_node = record->next_node;
	scrub->nodes_done = record->nodes_done;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		scrub->cursors[device].block = scrub->cursors[device].region_end = record->blocks[device];
	return scrub;
}

void scrub_end(struct scrub *scrub)
{
	if (scrub->recorded) {
		scrub->fs->health->scrubbing = false;
		scrub->fs->health->scrub_unsaved |= !scrub->done; /* for the unmount, if its client was killed */
	}
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		cursor_clear(&scrub->cursors[device]);
	bytes_free(&scrub->files);
	bytes_free(&scrub->metadata);
	bytes_free(&scrub->unverified);
	bytes_free(&scrub->bad_copies);
	free(scrub);
}
