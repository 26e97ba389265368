/*
 * Checks who owns each block. The files' extents are the truth, and the reverse map and the regions' counts are
 * corrected to match. The exception is an extent that was lost, which is restored from the reverse map.
 */
#include "base/bitmap.h"
#include "cache/verify.h"
#include "check/checker.h"
#include "store/zones.h"

static struct key key_of(const struct rmap_record *rmap)
{
	return extent_key(rmap->inode, &rmap->extent);
}

static int compare_by_file(const void *a, const void *b)
{
	struct key left = key_of(a), right = key_of(b);
	return key_before(right, left) - key_before(left, right);
}

static int compare_by_address(const void *a, const void *b)
{
	const struct rmap_record *left = a, *right = b;
	return left->extent.start != right->extent.start ? COMPARE(left->extent.start, right->extent.start)
							 : compare_by_file(a, b);
}

/* How many blocks the inode counts for that copy beyond what its extents have. */
static uint64_t blocks_missing(struct checker *checker, uint64_t inode, unsigned copy)
{
	struct inode_record record;
	if (!inode_find(checker, inode, &record) || !S_ISREG(record.mode))
		return 0;
	return record.copy_blocks[copy] - MIN(record.copy_blocks[copy], count_copy_blocks(checker, inode, copy));
}

void check_lost_extents(struct checker *checker)
{
	struct bytes rmaps = {0};
	ITEM_EACH (checker, item, items_of(ITEM_RMAP, 0))
		RECORD_OF(rmap, bytes_extend(&rmaps, sizeof(struct rmap_record)), &item);
	ARRAY_SORT(struct rmap_record, &rmaps, compare_by_file);

	uint64_t inode = 0, missing = 0;
	unsigned copy = 0;
	ARRAY_EACH (struct rmap_record, rmap, &rmaps) {
		const struct extent *extent = &rmap->extent;
		struct extent next;
		if (extent_find_in(checker, rmap->inode, extent->copy, extent->logical, &next) &&
		    next.logical < extent_end(extent))
			continue;
		if (inode != rmap->inode || copy != extent->copy)
			missing = blocks_missing(checker, rmap->inode, extent->copy);
		copy = extent->copy;
		inode = rmap->inode;
		if (missing < extent->length && !item_was_lost(checker, key_of(rmap)))
			continue;
		missing -= MIN(missing, extent->length);
		found(checker, PROBLEM_EXTENT_LOST, inode, "%" PRIu64 " bytes at offset %" PRIu64,
		      extent->length * BLOCK_BYTES, extent->logical * BLOCK_BYTES);
		extent_put(checker, inode, extent);
		checker->highest_id = MAX(checker->highest_id, inode);
	}
	bytes_free(&rmaps);
}

static bool lies_on_member(const struct checkpoint *state, const struct extent *extent)
{
	unsigned device = address_device(extent->start);
	return device < state->member_count && state->members[device].state != MEMBER_UNUSED &&
	       address_block(extent_address(extent, extent->length - 1)) < state->members[device].blocks;
}

static void gather_map(struct checker *checker, struct tally *inode, unsigned copy, struct bytes *claims)
{
	struct rmap_record claim = {inode->number};
	struct extent *extent = &claim.extent;
	uint64_t end = 0;
	for (uint64_t next = 0; extent_find_in(checker, inode->number, copy, next, extent);) {
		next = extent_end(extent);
		if (!lies_on_member(&checker->store.state, extent)) {
			found(checker, PROBLEM_EXTENT_OUTSIDE, inode->number, "%" PRIu64 " bytes at offset %" PRIu64,
			      extent->length * BLOCK_BYTES, extent->logical * BLOCK_BYTES);
			item_remove(checker, key_of(&claim));
			extent_dropped(checker, inode->number, extent);
			continue;
		}
		if (extent->logical < end) {
			found(checker, PROBLEM_EXTENT_OVERLAP, inode->number, "offset %" PRIu64,
			      extent->logical * BLOCK_BYTES);
			inode->dropped_blocks += end - extent->logical;
			*extent = extent_slice(extent, end, next);
			extent_put(checker, inode->number, extent);
		}
		end = next;
		bytes_append(claims, &claim, sizeof(claim));
	}
}

/* Lists all extents by address, after removing those outside the volume and trimming those that overlap in a file. */
static struct bytes gather_extents(struct checker *checker)
{
	struct bytes claims = {0};
	ARRAY_EACH (struct tally, inode, &checker->inodes)
		EACH_COPY (copy, inode->type == S_IFREG ? ALL_MAPS : 0)
			gather_map(checker, inode, copy, &claims);
	ARRAY_SORT(struct rmap_record, &claims, compare_by_address);
	return claims;
}

/*
 * A cross-linked block, one that several extents claim, goes to the extent with the strongest proof. If the strongest
 * are equal and any of them may have written the block, nobody gets it: an error is better than another file's bytes.
 */
enum proof { PROOF_NONE, PROOF_UNWRITTEN, PROOF_EXTENT, PROOF_RMAP, PROOF_CHECKSUM, PROOF_METADATA };

struct contest {
	uint8_t proof;
	bool tied;
	uint32_t winner; /* an index into the region's `claims` */
};

struct region_check {
	struct checker *checker;
	uint64_t start;
	const struct rmap_record *claims;
	uint32_t claim_count;
	uint64_t reserved[REGION_BLOCKS / 64], taken[REGION_BLOCKS / 64], shared[REGION_BLOCKS / 64];
	struct contest *contests; /* for each block, if any is shared */
};

static void reserve(struct region_check *region, uint64_t block, uint64_t blocks)
{
	uint64_t base = address_block(region->start);
	uint64_t first = MAX(block, base), end = MIN(block + blocks, base + REGION_BLOCKS);
	if (first < end)
		bitmap_fill(region->reserved, first - base, end - base, true);
}

static void reserve_metadata(struct region_check *region)
{
	const struct store *store = &region->checker->store;
	const struct checkpoint *state = &store->state;
	unsigned device = address_device(region->start);
	memset(region->reserved, 0, sizeof(region->reserved));
	reserve(region, 0, label_first_free_block(&store->pool->label));
	reserve(region, state->members[device].blocks - 1, 1);
	uint64_t first, end;
	for (uint32_t index = 0; store_zone_blocks(store, device, index, &first, &end); index++)
		reserve(region, first, end - first);
}

/* Marks the blocks of the region that are taken, and those that are cross-linked. Returns whether any is. */
static bool find_cross_links(struct region_check *region)
{
	bool any = false;
	memcpy(region->taken, region->reserved, sizeof(region->taken));
	memset(region->shared, 0, sizeof(region->shared));
	for (uint32_t claim = 0; claim < region->claim_count; claim++) {
		const struct extent *extent = &region->claims[claim].extent;
		EXTENT_EACH_RUN (extent, index, run) {
			uint64_t first = extent_address(extent, index) - region->start, end = first + run;
			for (uint64_t at = first, stop; (at = bitmap_find(region->taken, at, end, true)) < end;
			     at = stop) {
				stop = bitmap_find(region->taken, at, end, false);
				bitmap_fill(region->shared, at, stop, true);
				any = true;
			}
			bitmap_fill(region->taken, first, end, true);
		}
	}
	return any;
}

static bool checksum_matches(struct checker *checker, const struct rmap_record *claim, uint32_t index)
{
	const struct extent *extent = &claim->extent;
	uint64_t logical = extent->logical + index;
	struct sums_record sums;
	if (!RECORD_FIND(checker, item_key(ITEM_SUMS, claim->inode, logical / SUMS_BLOCKS), sums, &sums) ||
	    !sums.sums[logical % SUMS_BLOCKS])
		return false;
	struct extent block = extent_slice(extent, logical, logical + 1);
	struct extent_read read;
	extent_read_start(&read, checker->store.pool, &block, (struct transfers){.class = QUEUE_SHORT});
	extent_read_finish(&read);
	bool matches = read.sums[0] == sums.sums[logical % SUMS_BLOCKS];
	extent_read_free(&read);
	return matches;
}

static void enter_contests(struct region_check *region, uint32_t number)
{
	const struct rmap_record *claim = &region->claims[number];
	enum proof least = rmap_has(region->checker, claim) ? PROOF_RMAP : PROOF_EXTENT;
	for (uint32_t index = 0; index < claim->extent.length; index++) {
		uint64_t block = extent_address(&claim->extent, index) - region->start;
		struct contest *contest = &region->contests[block];
		if (!bitmap_test(region->shared, block))
			continue;
		if (bitmap_test(region->reserved, block)) {
			*contest = (struct contest){PROOF_METADATA, .tied = true};
			continue;
		}
		enum proof proof = claim->extent.unwritten			     ? PROOF_UNWRITTEN
				   : checksum_matches(region->checker, claim, index) ? PROOF_CHECKSUM
										     : least;
		if (proof > contest->proof)
			*contest = (struct contest){(uint8_t)proof, .winner = number};
		else if (proof == contest->proof && (proof == PROOF_EXTENT || proof == PROOF_RMAP))
			contest->tied = true;
	}
}

static bool keeps_block(const struct region_check *region, uint32_t number, uint32_t index)
{
	uint64_t block = extent_address(&region->claims[number].extent, index) - region->start;
	const struct contest *contest = &region->contests[block];
	return !bitmap_test(region->shared, block) || (!contest->tied && contest->winner == number);
}

/* Replaces the extent by the pieces that it keeps, and adds those to `kept`. */
static void keep_won_blocks(struct region_check *region, uint32_t number, struct bytes *kept)
{
	const struct rmap_record *claim = &region->claims[number];
	const struct extent *extent = &claim->extent;
	item_remove(region->checker, key_of(claim));
	for (uint32_t first = 0, end = 0; first < extent->length; first = end) {
		bool keeps = keeps_block(region, number, first);
		while (end < extent->length && keeps_block(region, number, end) == keeps)
			end++;
		struct rmap_record piece = {claim->inode,
					    extent_slice(extent, extent->logical + first, extent->logical + end)};
		if (keeps) {
			extent_put(region->checker, piece.inode, &piece.extent);
			bytes_append(kept, &piece, sizeof(piece));
		} else {
			found(region->checker, PROBLEM_SPACE_SHARED, piece.inode,
			      "%" PRIu64 " bytes at offset %" PRIu64, piece.extent.length * BLOCK_BYTES,
			      piece.extent.logical * BLOCK_BYTES);
			extent_dropped(region->checker, piece.inode, &piece.extent);
		}
	}
}

static void resolve_region(struct region_check *region, struct bytes *kept)
{
	reserve_metadata(region);
	if (!find_cross_links(region)) {
		bytes_append(kept, region->claims, region->claim_count * sizeof(*region->claims));
		return;
	}
	region->contests = allocate(REGION_BLOCKS * sizeof(*region->contests));
	for (uint32_t claim = 0; claim < region->claim_count; claim++)
		enter_contests(region, claim);
	for (uint32_t claim = 0; claim < region->claim_count; claim++)
		keep_won_blocks(region, claim, kept);
	free(region->contests);
}

static uint64_t region_of(const struct rmap_record *claim)
{
	return round_down(claim->extent.start, REGION_BLOCKS);
}

/* Resolves all cross-links. Returns the extents that remain, by address. */
static struct bytes resolve_cross_links(struct checker *checker, const struct bytes *claims)
{
	struct region_check *region = allocate(sizeof(*region));
	struct bytes kept = {0};
	size_t count = ARRAY_COUNT(struct rmap_record, claims);
	region->checker = checker;
	for (size_t first = 0; first < count; first += region->claim_count) {
		region->claims = ARRAY_AT(struct rmap_record, claims, first);
		region->start = region_of(region->claims);
		region->claim_count = 1;
		while (first + region->claim_count < count &&
		       region_of(&region->claims[region->claim_count]) == region->start)
			region->claim_count++;
		resolve_region(region, &kept);
	}
	free(region);
	ARRAY_SORT(struct rmap_record, &kept, compare_by_address);
	return kept;
}

static void free_leaks(struct checker *checker, uint64_t first, uint64_t last)
{
	const struct key_range range = {item_key(ITEM_RMAP, 0, first), item_key(ITEM_RMAP, 0, last)};
	struct rmap_record rmap;
	ITEM_EACH (checker, item, range) {
		RECORD_OF(rmap, &rmap, &item);
		found(checker, PROBLEM_SPACE_LEAKED, 0, "%" PRIu32 " blocks from block %" PRIu64 " of device %u",
		      rmap.extent.length, address_block(item.key.low), address_device(item.key.low));
		item_remove(checker, item.key);
	}
}

static void check_rmap(struct checker *checker, const struct bytes *claims)
{
	uint64_t next = 0;
	ARRAY_EACH (struct rmap_record, claim, claims) {
		uint64_t start = claim->extent.start;
		if (next < start)
			free_leaks(checker, next, start - 1);
		next = start + 1;
		if (rmap_has(checker, claim))
			continue;
		found(checker, PROBLEM_RMAP, claim->inode, "offset %" PRIu64, claim->extent.logical * BLOCK_BYTES);
		RECORD_PUT(checker, item_key(ITEM_RMAP, 0, start), rmap, claim);
	}
	free_leaks(checker, next, UINT64_MAX);
}

static void check_region(struct checker *checker, uint64_t start, struct region_record counted)
{
	struct key key = item_key(ITEM_REGION, 0, start);
	struct region_record recorded = {0};
	if (item_find(checker, key, &checker->scratch))
		RECORD_OF(region, &recorded, &checker->scratch);
	checker->blocks_used += counted.used;
	if (recorded.used == counted.used && recorded.unwritten == counted.unwritten &&
	    recorded.cached == counted.cached)
		return;
	found(checker, PROBLEM_REGION, 0,
	      "region %" PRIu64 " of device %u: %" PRIu32 " blocks used, %" PRIu32 " unwritten and %" PRIu32
	      " spare, should be %" PRIu32 ", %" PRIu32 " and %" PRIu32,
	      address_block(start) / REGION_BLOCKS, address_device(start), recorded.used, recorded.unwritten,
	      recorded.cached, counted.used, counted.unwritten, counted.cached);
	counted.longest_free = (uint32_t)REGION_BLOCKS - counted.used;
	if (counted.used)
		RECORD_PUT(checker, key, region, &counted);
	else
		item_remove(checker, key);
}

static void check_empty_regions(struct checker *checker, uint64_t first, uint64_t last)
{
	const struct key_range range = {item_key(ITEM_REGION, 0, first), item_key(ITEM_REGION, 0, last)};
	ITEM_EACH (checker, item, range)
		check_region(checker, item.key.low, (struct region_record){0});
}

static void check_regions(struct checker *checker, const struct bytes *claims)
{
	size_t count = ARRAY_COUNT(struct rmap_record, claims);
	uint64_t next = 0;
	for (size_t index = 0; index < count;) {
		const struct rmap_record *claim = ARRAY_AT(struct rmap_record, claims, index);
		uint64_t start = region_of(claim);
		struct region_record counted = {0};
		for (; index < count && region_of(claim) == start; index++, claim++) {
			counted.used += claim->extent.length;
			counted.unwritten += claim->extent.unwritten ? claim->extent.length : 0;
			counted.cached += claim->extent.copy == CACHED_COPY ? claim->extent.length : 0;
		}
		if (next < start)
			check_empty_regions(checker, next, start - 1);
		check_region(checker, start, counted);
		next = start + 1;
	}
	check_empty_regions(checker, next, UINT64_MAX);
}

void check_space(struct checker *checker)
{
	struct bytes claims = gather_extents(checker);
	struct bytes kept = resolve_cross_links(checker, &claims);
	bytes_free(&claims);
	check_rmap(checker, &kept);
	check_regions(checker, &kept);
	bytes_free(&kept);
}
