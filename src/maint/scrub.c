/* File data. Each step reads a window of every disk at once, and then asks whose blocks those were. */
#include "maint/scrub.h"

#include "base/bitmap.h"
#include "data/cache.h"

enum { STEP_PIECES = 16, PIECE_BLOCKS = REQUEST_BLOCKS_MAX };

/* Adjacent blocks, read by one request that says which of them failed. */
struct piece {
	struct request request;
	struct runtime *runtime;
	struct waitq finished;
	bool pending;
	unsigned device;
	uint32_t sums[PIECE_BLOCKS];
};

static void piece_done(struct request *request)
{
	struct piece *piece = CONTAINER_OF(request, struct piece, request);
	piece->pending = false;
	waitq_wake(piece->runtime, &piece->finished);
}

static struct piece *piece_start(struct fs *fs, uint64_t address, uint32_t blocks, enum queue_class class)
{
	struct piece *piece = allocate(sizeof(*piece));
	*piece = (struct piece){.runtime = fs->runtime, .pending = true, .device = address_device(address)};
	piece->request = (struct request){.op = DISK_READ,
					  .class = class,
					  .stream = STREAM_SCRUB,
					  .block = address_block(address),
					  .blocks = blocks,
					  .buffer = allocate_aligned(blocks * BLOCK_BYTES),
					  .awaited = true,
					  .done = piece_done};
	queue_submit(store_queue(&fs->store, piece->device), &piece->request);
	return piece;
}

static bool piece_failed(const struct piece *piece, uint64_t index)
{
	return piece->request.result && bitmap_test(piece->request.failed, index);
}

static void piece_finish(struct piece *piece)
{
	struct runtime *runtime = piece->runtime;
	while (piece->pending)
		waitq_wait(runtime, &piece->finished, NEVER);
	runtime->unlock(runtime);
	for (uint32_t index = 0; index < piece->request.blocks; index++)
		if (!piece_failed(piece, index))
			piece->sums[index] = block_sum(piece->request.buffer + index * BLOCK_BYTES);
	runtime->lock(runtime);
}

static void piece_free(struct piece *piece)
{
	free(piece->request.buffer);
	free(piece);
}

/* The checksums of a contiguous extent within the piece, as its blocks read; 0 for one that could not be read. */
static const uint32_t *piece_sums(struct piece *piece, const struct extent *run)
{
	uint64_t first = address_block(run->start) - piece->request.block, last = first + run->length - 1;
	if (run->tail && !piece_failed(piece, last)) {
		uint8_t *block = piece->request.buffer + last * BLOCK_BYTES;
		memset(block + run->tail, 0, BLOCK_BYTES - run->tail);
		piece->sums[last] = block_sum(block);
	}
	return piece->sums + first;
}

static void note_damage(struct scrub *scrub, struct file_damage damage)
{
	struct bytes *files = &scrub->files;
	struct file_damage *last =
		files->length ? (struct file_damage *)(void *)(files->data + files->length) - 1 : NULL;
	scrub->counts.damaged_bytes += damage.bytes;
	if (last && last->inode == damage.inode && last->offset + last->bytes == damage.offset &&
	    last->device == damage.device && last->cause == damage.cause)
		last->bytes += damage.bytes;
	else
		bytes_append(files, &damage, sizeof(damage));
}

/* Such a block is in the tree, and its home on the disk means nothing. */
static bool is_inline(struct store *store, uint64_t inode, uint64_t logical)
{
	struct item item;
	return !store_next(store, item_key(ITEM_INLINE, inode, logical * BLOCK_BYTES),
			   item_key(ITEM_INLINE, inode, logical * BLOCK_BYTES + BLOCK_BYTES - 1), &item);
}

static bool may_protect(const struct fs *fs)
{
	return fs->store.writable && !fs->store.failure && !fs->options.data.no_checksums;
}

/* Nothing is dirty or on its way to the disk, and with `changing` held nothing can become so. */
static bool is_at_rest(const struct inode *inode)
{
	return !inode->file || (!inode->file->dirty && !inode->file->writing);
}

/* With the inode's gates held. A checksum must stay true, so what was read has to be on the platter first. */
static bool protect(struct fs *fs, struct inode *inode, const struct extent *run, const uint32_t *sums)
{
	struct queue *queue = store_queue(&fs->store, address_device(run->start));
	struct transfers flush = {.runtime = fs->runtime, .class = QUEUE_LONG, .stream = STREAM_SCRUB};
	struct txn txn = {0};
	if (!queue || !is_at_rest(inode))
		return false;
	transfers_add_flush(&flush, queue, queue->written);
	if (transfers_wait(&flush) || sums_write(&fs->meta, &txn, inode->number, run->logical, run->length, sums) ||
	    !may_protect(fs) || !is_at_rest(inode)) {
		txn_abandon(&txn);
		return false;
	}
	store_commit(&fs->store, &txn);
	return true;
}

/* With the inode's gates held: a block that has a checksum is not being written, and none moves. */
static int judge(struct scrub *scrub, struct inode *inode, const struct extent *run, bool admitted)
{
	struct fs *fs = scrub->fs;
	uint32_t sums[PIECE_BLOCKS];
	int result = sums_read(&fs->meta, inode->number, run->logical, run->length, sums);
	if (result || !store_queue(&fs->store, address_device(run->start)))
		return result;
	struct piece *piece = piece_start(fs, run->start, run->length, QUEUE_LONG);
	piece_finish(piece);
	const uint32_t *read = piece_sums(piece, run);
	uint64_t bare = 0;
	for (uint32_t index = 0; index < run->length; index++) {
		uint64_t logical = run->logical + index;
		if ((read[index] && read[index] == sums[index]) || is_inline(&fs->store, inode->number, logical))
			continue;
		if (read[index] && !sums[index]) {
			sums[index] = read[index];
			bare++;
			continue;
		}
		note_damage(scrub,
			    (struct file_damage){inode->number, logical * BLOCK_BYTES, BLOCK_BYTES, piece->device,
						 read[index] ? SCRUB_MISMATCH : SCRUB_UNREADABLE});
	}
	piece_free(piece);
	if (bare && admitted && protect(fs, inode, run, sums))
		scrub->counts.protected_bytes += bare * BLOCK_BYTES;
	else
		scrub->counts.unprotected_bytes += bare * BLOCK_BYTES;
	return 0;
}

/* Looks at the file's blocks [first, end) wherever they are now. */
static int recheck(struct scrub *scrub, uint64_t number, uint64_t first, uint64_t end)
{
	struct fs *fs = scrub->fs;
	struct inode *inode;
	int result = inode_get(&fs->meta, number, &inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	bool admitted = may_protect(fs) && !store_admit(&fs->store, 3 * item_bytes(VALUE_MAX), ADMIT_GROWTH);
	gate_enter(fs->runtime, &inode->changing);
	gate_enter(fs->runtime, &inode->mapping);
	while (!result && first < end) {
		struct extent run;
		result = extents_find(&fs->meta, number, first, &run);
		if (result || run.logical >= end)
			break;
		run = extent_slice(&run, first, end);
		run = extent_slice(&run, run.logical, run.logical + extent_run(&run, 0));
		if (!run.unwritten)
			result = judge(scrub, inode, &run, admitted && inode->record.links);
		first = extent_end(&run);
	}
	gate_leave(fs->runtime, &inode->mapping);
	gate_leave(fs->runtime, &inode->changing);
	inode_put(&fs->meta, inode);
	return result == -ENOENT ? 0 : result;
}

static int compare_run(struct scrub *scrub, struct piece *piece, uint64_t inode, const struct extent *run)
{
	uint32_t sums[PIECE_BLOCKS];
	int result = sums_read(&scrub->fs->meta, inode, run->logical, run->length, sums);
	if (result)
		return result;
	const uint32_t *read = piece_sums(piece, run);
	uint64_t bare = 0;
	bool suspect = false;
	for (uint32_t index = 0; index < run->length; index++) {
		suspect |= !read[index] || (sums[index] && sums[index] != read[index]);
		bare += !sums[index];
	}
	scrub->counts.data_bytes += run->length * BLOCK_BYTES;
	if (suspect || (bare && may_protect(scrub->fs)))
		return recheck(scrub, inode, run->logical, extent_end(run));
	scrub->counts.unprotected_bytes += bare * BLOCK_BYTES;
	return 0;
}

static void compare_owner(struct scrub *scrub, struct piece *piece, const struct owner_record *owner)
{
	const struct extent *extent = &owner->extent;
	uint64_t address = address_of(piece->device, piece->request.block);
	uint32_t end = extent_blocks_below(extent, address + piece->request.blocks);
	for (uint32_t index = extent_blocks_below(extent, address), length; index < end; index += length) {
		length = MIN(extent_run(extent, index), end - index);
		struct extent run = extent_slice(extent, extent->logical + index, extent->logical + index + length);
		if (compare_run(scrub, piece, owner->inode, &run))
			note_damage(scrub, (struct file_damage){owner->inode, run.logical * BLOCK_BYTES,
								length * BLOCK_BYTES, piece->device, SCRUB_METADATA});
	}
}

static void compare_piece(struct scrub *scrub, struct piece *piece)
{
	const struct bytes *owners = &scrub->cursors[piece->device].owners;
	uint64_t end = address_of(piece->device, piece->request.block + piece->request.blocks);
	for (size_t at = 0; at < owners->length; at += sizeof(struct owner_record)) {
		const struct owner_record *owner = (const void *)(owners->data + at);
		if (owner->extent.start >= end)
			break;
		compare_owner(scrub, piece, owner);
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
	if (!store_queue(&scrub->fs->store, device)) {
		note_damage(scrub, (struct file_damage){owner->inode, extent->logical * BLOCK_BYTES,
							extent->length * BLOCK_BYTES, device, SCRUB_DEVICE_MISSING});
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
	uint64_t blocks = scrub->fs->store.state.members[device].blocks;
	struct owner_record owner;
	cursor_clear(cursor);
	if (cursor->block >= blocks)
		return false;
	int result = space_next_owner(space, address_of(device, cursor->block), address_of(device, blocks), &owner);
	if (result == -ENOENT) {
		cursor->block = cursor->region_end = round_up(blocks, REGION_BLOCKS);
		return false;
	}
	if (!result)
		cursor->block = round_down(address_block(owner.extent.start), REGION_BLOCKS);
	cursor->region_end = cursor->block + REGION_BLOCKS;
	cursor->written = allocate(bitmap_bytes(REGION_BLOCKS));
	while (!result) {
		if (!owner.extent.unwritten)
			cursor_add(scrub, device, &owner);
		uint64_t next = owner.extent.start + 1, end = address_of(device, cursor->region_end);
		result = next < end ? space_next_owner(space, next, end, &owner) : -ENOENT;
	}
	if (result != -ENOENT)
		bytes_append(&scrub->metadata, &(struct metadata_damage){"owners", device, cursor->block},
			     sizeof(struct metadata_damage));
	return true;
}

/* Starts reading the next written blocks of the region, and the gaps between them. NULL if there are none. */
static struct piece *cursor_read(struct scrub *scrub, unsigned device)
{
	struct scrub_cursor *cursor = &scrub->cursors[device];
	struct queue *queue = store_queue(&scrub->fs->store, device);
	uint64_t base = cursor->region_end - REGION_BLOCKS;
	if (cursor->block == cursor->region_end)
		return NULL;
	uint64_t limit = queue && queue->disk->blocks > base ? MIN(queue->disk->blocks - base, REGION_BLOCKS) : 0;
	uint64_t first = bitmap_find(cursor->written, cursor->block - base, REGION_BLOCKS, true);
	if (first >= limit) {
		cursor->block = cursor->region_end;
		return NULL;
	}
	uint64_t end = MIN(first + PIECE_BLOCKS, limit);
	while (!bitmap_test(cursor->written, end - 1))
		end--;
	cursor->block = base + end;
	return piece_start(scrub->fs, address_of(device, base + first), (uint32_t)(end - first), QUEUE_IDLE);
}

static void scrub_data(struct scrub *scrub)
{
	struct piece *pieces[STEP_PIECES + DEVICES_MAX];
	unsigned count = 0;
	scrub->done = true;
	for (unsigned device = 0; device < scrub->fs->store.state.member_count; device++)
		if (scrub->cursors[device].block < scrub->cursors[device].region_end || cursor_load(scrub, device))
			scrub->done = false;
	for (unsigned before = UINT32_MAX; count != before && count < STEP_PIECES;) {
		before = count;
		for (unsigned device = 0; device < DEVICES_MAX; device++)
			if ((pieces[count] = cursor_read(scrub, device)))
				count++;
	}
	for (unsigned index = 0; index < count; index++)
		piece_finish(pieces[index]);
	for (unsigned index = 0; index < count; index++) {
		compare_piece(scrub, pieces[index]);
		piece_free(pieces[index]);
	}
}

void scrub_step(struct scrub *scrub)
{
	scrub->files.length = scrub->metadata.length = 0;
	if (!scrub->members_done)
		scrub_members(scrub);
	else if (!scrub->nodes_done)
		scrub_nodes(scrub);
	else
		scrub_data(scrub);
}

struct scrub *scrub_start(struct fs *fs)
{
	const struct checkpoint *state = &fs->store.state;
	struct scrub *scrub = allocate(sizeof(*scrub));
	uint64_t used = 0, nodes = 0, words = divide_up(checkpoint_node_count(state), 64);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		used += fs->space.devices[device].used;
	for (uint64_t word = 0; word < words; word++)
		nodes += (uint64_t)__builtin_popcountll(state->nodes_used[word]);
	scrub->fs = fs;
	scrub->total_bytes = (used - MIN(used, fs->space.unwritten)) * BLOCK_BYTES +
			     nodes * state->mirror_count * fs->store.label.node_bytes;
	return scrub;
}

void scrub_end(struct scrub *scrub)
{
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		cursor_clear(&scrub->cursors[device]);
	bytes_free(&scrub->files);
	bytes_free(&scrub->metadata);
	free(scrub);
}
