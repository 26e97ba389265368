#include "place/files.h"

#include "place/bands.h"
#include "place/claims.h"
#include "place/devices.h"
#include "place/siblings.h"

/* A directory's packed files start in a free run of this length. Once others have cut in, it claims such a run. */
static const uint32_t directory_run = BLOCKS_IN(2 * MIB);
/* The least preallocation of a growing file. A seek costs 2.4 MB of transfer, so such runs read at 96% of full speed.
 */
static const uint64_t stream_speculation = BLOCKS_IN(64 * MIB);
static const uint64_t packed_speculation = BLOCKS_IN(MIB); /* the same, up to PACKED_FILE_BLOCKS */
/* The claims of others are overridden before a file is cut into fragments shorter than this. */
static const uint64_t decent_fragment = BLOCKS_IN(4 * MIB);
/* For a file that is written out of order: each aligned span of this size is kept in order on the disk. */
static const uint64_t neighbourhood = BLOCKS_IN(256 * MIB);
/*
 * Small random writes are placed sparsely, as far apart on the disk as in the file. That leaves no room for a tree node
 * between them. So they keep off the last sixth of a device, which stays for metadata, and are packed densely once the
 * rest is full.
 */
enum { METADATA_SHARE = 6 };

struct placing {
	struct placer *placer;
	struct inode *inode;
	unsigned copy;
	uint64_t owner; /* of its claims */
	uint64_t avoid;
	bool pinned;
	uint64_t logical, count; /* the blocks that need a place */
	uint64_t size;		 /* of the file, in blocks */
	bool sized;		 /* the size was set in advance, so the blocks may come in any order */
	bool growing;		 /* more is likely to be appended */
	bool in_order;		 /* `logical` is 0, or the block before it has a place */
	uint64_t speculation;	 /* blocks to claim beyond the size */
	uint64_t goal;		 /* the address that would keep the file in order, or 0 */
	bool has_blocks, sparse;
	unsigned device; /* where those blocks lie */
	struct extent *extent;
	uint64_t barred; /* see devices_barred */
	const struct place_hints *hints;
};

/* Logical blocks. */
struct file_span {
	uint64_t first, end;
};

/*
 * Files that grow side by side must not lie at equal distances. Their ends might all be at one angle of the platter,
 * and then each write would wait a whole revolution, in whatever order the drive took them.
 */
static uint64_t skew_for(const struct placing *placing)
{
	return hash_number(placing->owner) % pool_costs(placing->placer->meta->store->pool).track_blocks;
}

static uint64_t speculation_for(const struct placing *placing, const struct policy *policy)
{
	if (placing->sized || !placing->growing)
		return 0;
	if (policy->has_preallocation)
		return policy->preallocation_blocks;
	uint64_t wanted = placing->size <= PACKED_FILE_BLOCKS
				  ? packed_speculation
				  : MAX(stream_speculation, placing->size) + skew_for(placing);
	return MIN(wanted, space_available(placing->placer->space) / 8);
}

/* The range around `logical`, of at most `reach` blocks, that should be contiguous on the disk. */
static struct file_span span_for(const struct placing *placing, uint64_t reach)
{
	uint64_t end = MAX(placing->size, placing->logical + placing->count) + placing->speculation;
	if (placing->in_order && !placing->sized)
		return (struct file_span){placing->logical, MIN(end, placing->logical + reach)};
	reach = MIN(reach, neighbourhood);
	uint64_t first = round_down(placing->logical, reach);
	return (struct file_span){first, MIN(end, first + reach)};
}

/* The block of that device before which a sparse write must start, or 0 for no limit. */
static uint64_t sparse_end(const struct placing *placing, unsigned device)
{
	uint64_t blocks = placing->sparse ? pool_device_blocks(placing->placer->meta->store->pool, device) : 0;
	return blocks - blocks / METADATA_SHARE;
}

static int hold_at(struct placing *placing, uint64_t address, uint64_t limit)
{
	if (placing->avoid >> address_device(address) & 1 ||
	    (placing->sparse && address_block(address) >= sparse_end(placing, address_device(address))))
		return 0;
	*placing->extent = (struct extent){
		.logical = placing->logical,
		.start = address,
		.length = (uint32_t)MIN(placing->count, limit),
	};
	if (placing->barred >> address_device(address) & 1)
		placing->extent->length = 0;
	return placing->extent->length ? space_hold(placing->placer->space, placing->extent) : 0;
}

static int try_claim(struct placing *placing)
{
	uint64_t logical = placing->logical;
	const struct claim *claim = claim_find(placing->placer, placing->owner, logical);
	if (!claim)
		return 0;
	uint64_t offset = logical - claim->logical;
	int result = hold_at(placing, claim->range.start + offset, claim->range.length - offset);
	if (!placing->extent->length && placing->in_order)
		claims_trim(placing->placer, placing->owner, logical);
	return result;
}

static int try_goal(struct placing *placing)
{
	uint64_t limit = placing->goal ? claims_room_at(placing->placer, placing->goal, placing->owner) : 0;
	int result = limit ? hold_at(placing, placing->goal, limit) : 0;
	struct file_span span = span_for(placing, REGION_BLOCKS);
	if (placing->extent->length && span.end > extent_end(placing->extent))
		claim_make(placing->placer, placing->owner, placing->logical, placing->goal,
			   span.end - placing->logical);
	return result;
}

static int try_directory(struct placing *placing)
{
	struct placer *placer = placing->placer;
	const struct inode_record *record = &placing->inode->record;
	uint64_t count = placing->count;
	if (placing->has_blocks || placing->size > PACKED_FILE_BLOCKS || count > PACKED_FILE_BLOCKS ||
	    record->policy.has_preallocation)
		return 0;
	uint64_t directory = claim_owner(record->parent, placing->copy);
	struct cursor *cursor = &placer->cursors[(hash_number(record->parent) + placing->copy) % DIRECTORY_CURSORS];
	bool known = cursor->directory == directory && !(placing->avoid >> address_device(cursor->next) & 1) &&
		     (!placing->pinned || record->policy.device == address_device(cursor->next));
	uint64_t next = known ? cursor->next : 0;
	int result = known && claims_room_at(placer, next, directory) >= count ? hold_at(placing, next, count) : 0;
	known = known && !(placing->barred >> address_device(next) & 1);
	if (!result && placing->extent->length < count) {
		space_release(placer->space, placing->extent);
		placing->extent->length = 0;
		struct search search = {
			.device = known ? address_device(next)
					: device_for_file(placer, placing->inode, count, placing->avoid),
			.blocks = directory_run,
			.avoid = &placer->claims_by_address,
			.from_end = record->policy.tracks == TRACKS_INNER,
		};
		if (space_find(placer->space, &search, &next))
			return 0;
		if (known)
			claim_make(placer, directory, 0, next, directory_run);
		result = hold_at(placing, next, count);
	}
	*cursor = (struct cursor){directory, next + placing->extent->length};
	return result;
}

/* The longest free run to search for. A file that needs nearly all free space must use partly filled regions too. */
static uint64_t first_reach(const struct placing *placing, uint64_t free_blocks)
{
	uint64_t rest = placing->size - MIN(placing->size, placing->logical);
	bool needs_all = !placing->sized && rest > REGION_BLOCKS && rest + REGION_BLOCKS > free_blocks;
	return needs_all ? REGION_BLOCKS / 16 : REGION_BLOCKS;
}

static int try_device(struct placing *placing, unsigned device)
{
	if (placing->barred >> device & 1)
		return 0;
	struct space *space = placing->placer->space;
	struct search search = {.device = device,
				.from_end = placing->inode->record.policy.tracks == TRACKS_INNER,
				.avoid = &placing->placer->claims_by_address,
				.end = sparse_end(placing, device)};
	uint64_t reach = first_reach(placing, space_device_free(space, device));
	while (reach && space_device_free(space, device) && !(placing->avoid >> device & 1)) {
		struct file_span span = span_for(placing, reach);
		uint64_t address;
		search.blocks = (uint32_t)(span.end - span.first);
		if (space_find(space, &search, &address)) {
			bool last_resort = search.blocks <= MIN(placing->count, decent_fragment) && search.avoid;
			search.avoid = last_resort ? NULL : search.avoid;
			/* Powers of two keep the spans of a file that is written out of order aligned. */
			while (!last_resort && reach >= search.blocks)
				reach /= 2;
			continue;
		}
		int result = hold_at(placing, address + (placing->logical - span.first), span.end - placing->logical);
		if (search.blocks > placing->extent->length)
			claim_make(placing->placer, placing->owner, span.first, address, search.blocks);
		return result;
	}
	return 0;
}

static int try_anywhere(struct placing *placing)
{
	struct placer *placer = placing->placer;
	uint64_t expected = MAX(placing->size, placing->logical + placing->count) - placing->logical;
	bool open = placing->hints->writers && placing->growing && !placing->sized;
	if (!placing->has_blocks)
		expected = siblings_expect_size(placer, placing->inode, placing->size, open, expected);
	unsigned preferred = placing->has_blocks && !placing->pinned
				     ? placing->device
				     : device_for_file(placer, placing->inode, expected, placing->avoid);
	int result = try_device(placing, preferred);
	if (!result && !placing->extent->length)
		result = try_device(placing, device_for_file(placer, placing->inode, expected, placing->avoid));
	for (unsigned device = 0; device < DEVICES_MAX && !result && !placing->extent->length; device++)
		result = try_device(placing, device);
	return result;
}

static int try_packed(struct placing *placing)
{
	if (!placing->sparse)
		return 0;
	placing->size = placing->logical + placing->count;
	placing->in_order = true;
	placing->sparse = placing->sized = placing->growing = false;
	placing->speculation = 0;
	return try_anywhere(placing);
}

/*
 * The last resort is a barred SSD. The reserved room was on a hard disk that has gone since, or was this SSD's before
 * the first hard disk was added.
 */
static int try_barred(struct placing *placing)
{
	if (!placing->barred || space_available(placing->placer->space))
		return 0;
	placing->barred = 0;
	return try_anywhere(placing);
}

/* Sets `goal` to the address that keeps the new blocks in order with the file's others. */
static int find_goal(struct placing *placing, const struct place_mark *mark)
{
	uint64_t logical = placing->logical;
	struct meta *meta = placing->placer->meta;
	placing->in_order = !logical;
	placing->has_blocks = mark->next != 0;
	placing->device = address_device(mark->next);
	if (mark->next && mark->end == logical) {
		placing->in_order = true;
		placing->goal = mark->next;
		return 0;
	}
	if (!placing->inode->record.copy_blocks[placing->copy])
		return 0;
	struct extent near;
	int result = extents_find(meta, placing->inode->number, placing->copy, logical - (logical > 0), &near);
	placing->in_order |= !result && near.logical < logical;
	if (result == -ENOENT)
		result = extents_find(meta, placing->inode->number, placing->copy, round_down(logical, neighbourhood),
				      &near);
	if (result == -ENOENT)
		result = extents_find(meta, placing->inode->number, placing->copy, 0, &near);
	if (result)
		return result == -ENOENT ? 0 : result;
	placing->has_blocks = true;
	placing->device = address_device(near.start);
	uint64_t goal = near.start + logical - near.logical;
	bool close = extent_end(&near) == logical || near.logical / neighbourhood == logical / neighbourhood;
	if (close && !near.chunk && address_device(goal) == placing->device)
		placing->goal = goal;
	return 0;
}

int files_place(struct placer *placer, const struct place_request *request, struct extent *extent)
{
	static int (*const preferences[])(struct placing *) = {try_claim,    try_goal,	 try_directory,
							       try_anywhere, try_packed, try_barred};
	struct inode *inode = request->inode;
	const struct policy *policy = &inode->record.policy;
	struct place_hints *hints = request->hints;
	uint64_t logical = request->logical, count = request->blocks;
	bool exact = request->purpose == PLACE_PREALLOCATION;
	struct placing placing = {
		.placer = placer,
		.inode = inode,
		.copy = request->copy,
		.owner = claim_owner(inode->number, request->copy),
		.avoid = request->avoid,
		.pinned = device_pin_holds(placer, policy) && !(request->avoid >> policy->device & 1),
		.logical = logical,
		.count = MIN(count, REGION_BLOCKS),
		.size = exact ? logical + count : inode_size_blocks(inode),
		.sized = !exact && divide_up(inode->record.size, BLOCK_BYTES) > logical + count,
		.growing = !exact && place_expects_growth(hints),
		.extent = extent,
		.barred = devices_barred(placer, &inode->record.policy),
		.hints = hints,
	};
	placing.speculation = speculation_for(&placing, policy);
	uint64_t expected_end = MAX(placing.size, logical + count) + placing.speculation;
	int result = bands_place(placer, request, expected_end, extent);
	if (!result && !extent->length)
		result = find_goal(&placing, &hints->marks[request->copy]);
	placing.in_order |= exact;
	if (placing.pinned && policy->device != address_device(placing.goal))
		placing.goal = 0;
	placing.sparse = placing.has_blocks && !placing.in_order && policy->tracks != TRACKS_INNER &&
			 count < store_node_blocks(placer->meta->store);
	for (size_t step = 0; step < COUNT_OF(preferences) && !result && !extent->length; step++)
		result = preferences[step](&placing);
	if (result || !extent->length)
		return result ? result : -ENOSPC;
	extent->copy = (uint8_t)request->copy;
	hints->marks[request->copy] =
		(struct place_mark){extent_end(extent), extent_address(extent, extent->length - 1) + 1};
	return 0;
}
