/*
 * Checks who owns each block. The files' extents are the truth, and the reverse map and the regions' counts are
 * corrected to match. The exception is an extent that was lost, which is restored from the reverse map.
 */
#include "base/bitmap.h"
#include "cache/verify.h"
#include "check/checker.h"
#include "format/backup.h"
#include "store/zones.h"

static struct key key_of(const struct rmap_record *rmap)
{
	return extent_key(rmap->inode, &rmap->extent);
}

/*
 * Sorts by inode, map and offset. A damaged reverse map may have several records for one place in a file, so the key
 * also needs room for `serial`. Offsets from 4 PiB on therefore count as equal.
 */
static struct key file_order(const struct rmap_record *rmap, uint64_t serial)
{
	uint64_t last = MIN(extent_end(&rmap->extent) - 1, (UINT64_C(1) << 40) - 1);
	return (struct key){rmap->inode << 10 | (uint64_t)rmap->extent.copy << 8 | last >> 32,
			    last << 32 | serial % UINT32_MAX};
}

/* Claims are the files' extents, sorted by address. */
static void add_claim(struct table *claims, const struct rmap_record *claim)
{
	table_put(claims, (struct key){claim->extent.start, claims->changes}, claim, sizeof(*claim));
}

/* How many blocks the inode counts for that copy beyond what its extents have. */
static uint64_t blocks_missing(struct checker *checker, uint64_t inode, unsigned copy)
{
	struct inode_record record;
	if (!inode_find(checker, inode, &record) || !S_ISREG(record.mode))
		return 0;
	return record.copy_blocks[copy] - MIN(record.copy_blocks[copy], count_blocks(checker, inode, 1U << copy));
}

void check_lost_extents(struct checker *checker)
{
	struct table rmaps;
	struct rmap_record record, *rmap = &record;
	table_open(&rmaps, &checker->spill);
	ITEM_EACH (checker, item, items_of(ITEM_RMAP, 0)) {
		RECORD_OF(rmap, rmap, &item);
		table_put(&rmaps, file_order(rmap, rmaps.changes), rmap, sizeof(*rmap));
	}

	uint64_t inode = 0, missing = 0;
	unsigned copy = 0;
	TABLE_EACH (&rmaps, at, rmap) {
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
		struct item encoded;
		extent_encode(extent, &encoded);
		item_rescue(checker, (struct item_view){key_of(rmap), encoded.length, encoded.value});
		checker->highest_id = MAX(checker->highest_id, inode);
	}
	table_close(&rmaps);
}

/* Claims the extents of one map, after removing those outside the volume and trimming those that overlap. */
static void gather_map(struct checker *checker, uint64_t inode, unsigned copy, struct table *claims)
{
	struct rmap_record claim = {inode};
	struct extent *extent = &claim.extent;
	uint64_t end = 0;
	for (uint64_t next = 0; extent_find_in(checker, inode, copy, next, extent);) {
		next = extent_end(extent);
		if (!lies_on_member(checker, extent_address(extent, extent->length - 1))) {
			found(checker, PROBLEM_EXTENT_OUTSIDE, inode, "%" PRIu64 " bytes at offset %" PRIu64,
			      extent->length * BLOCK_BYTES, extent->logical * BLOCK_BYTES);
			item_remove(checker, key_of(&claim));
			extent_dropped(checker, inode, extent);
			continue;
		}
		if (extent->logical < end) {
			found(checker, PROBLEM_EXTENT_OVERLAP, inode, "offset %" PRIu64, extent->logical * BLOCK_BYTES);
			blocks_dropped(checker, inode, end - extent->logical);
			*extent = extent_slice(extent, end, next);
			extent_put(checker, inode, extent);
		}
		end = next;
		add_claim(claims, &claim);
	}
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

void region_take(uint64_t taken[REGION_BLOCKS / 64], uint64_t start, uint64_t address, uint64_t blocks)
{
	uint64_t first = MAX(address, start), end = MIN(address + blocks, start + REGION_BLOCKS);
	if (first < end)
		bitmap_fill(taken, first - start, end - start, true);
}

/* Sets only the bits of the blocks that no file may have: the metadata's, and those past the member's end. */
static void list_reserved(const struct store *store, uint64_t start, uint64_t reserved[REGION_BLOCKS / 64])
{
	const struct member_record *member = &store->state.members[address_device(start)];
	uint64_t base = address_block(start), first, end;
	memset(reserved, 0, REGION_BLOCKS / 8);
	region_take(reserved, base, 0, label_first_free_block(&store->pool->label));
	region_take(reserved, base, member->blocks - 1, 1 + REGION_BLOCKS);
	EACH_BACKUP_AREA (area, member->backup_areas)
		region_take(reserved, base, backup_area_block(area), BACKUP_AREA_BLOCKS);
	for (uint32_t index = 0; store_zone_blocks(store, address_device(start), index, &first, &end); index++)
		region_take(reserved, base, first, end - first);
}

void region_list_taken(struct checker *checker, uint64_t start, uint64_t taken[REGION_BLOCKS / 64])
{
	list_reserved(&checker->store, start, taken);
	ITEM_EACH (checker, item, items_between(ITEM_RMAP, 0, start, start + REGION_BLOCKS - 1)) {
		struct rmap_record rmap;
		RECORD_OF(rmap, &rmap, &item);
		region_claim(taken, &rmap.extent);
	}
}

bool region_claim(uint64_t taken[REGION_BLOCKS / 64], const struct extent *extent)
{
	for (unsigned marks = 0; marks < 2; marks++) {
		EXTENT_EACH_RUN (extent, index, run) {
			uint64_t first = extent_address(extent, index) % REGION_BLOCKS;
			if (marks)
				bitmap_fill(taken, first, first + run, true);
			else if (bitmap_find(taken, first, first + run, true) < first + run)
				return false;
		}
	}
	return true;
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
static void keep_won_blocks(struct region_check *region, uint32_t number, struct table *kept)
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
			add_claim(kept, &piece);
		} else {
			found(region->checker, PROBLEM_SPACE_SHARED, piece.inode,
			      "%" PRIu64 " bytes at offset %" PRIu64, piece.extent.length * BLOCK_BYTES,
			      piece.extent.logical * BLOCK_BYTES);
			extent_dropped(region->checker, piece.inode, &piece.extent);
		}
	}
}

static struct key_range claims_in(uint64_t region)
{
	return (struct key_range){{region, 0}, {region + REGION_BLOCKS - 1, UINT64_MAX}};
}

static void resolve_region(struct region_check *region, struct table *claims)
{
	list_reserved(&region->checker->store, region->start, region->reserved);
	if (!find_cross_links(region))
		return;
	TABLE_EACH_IN (claims, claims_in(region->start), at, NULL, 0)
		table_remove(claims, at);
	region->contests = allocate(REGION_BLOCKS * sizeof(*region->contests));
	for (uint32_t claim = 0; claim < region->claim_count; claim++)
		enter_contests(region, claim);
	for (uint32_t claim = 0; claim < region->claim_count; claim++)
		keep_won_blocks(region, claim, claims);
	free(region->contests);
}

/* Finds the first region from `*start` on that has claims. */
static bool next_region(struct table *claims, uint64_t *start)
{
	struct key key;
	if (!table_next(claims, (struct key_range){{*start, 0}, KEY_LAST}, &key, NULL, 0))
		return false;
	*start = round_down(key.high, REGION_BLOCKS);
	return true;
}

/* Afterwards no two claims share a block. */
static void resolve_cross_links(struct checker *checker, struct table *claims)
{
	struct region_check *region = allocate(sizeof(*region));
	struct bytes listed = {0};
	struct rmap_record claim;
	for (region->checker = checker; next_region(claims, &region->start); region->start += REGION_BLOCKS) {
		listed.length = 0;
		TABLE_EACH_IN (claims, claims_in(region->start), at, &claim, sizeof(claim))
			bytes_append(&listed, &claim, sizeof(claim));
		region->claims = ARRAY_AT(struct rmap_record, &listed, 0);
		region->claim_count = (uint32_t)ARRAY_COUNT(struct rmap_record, &listed);
		resolve_region(region, claims);
	}
	bytes_free(&listed);
	free(region);
}

static void free_leaks(struct checker *checker, uint64_t first, uint64_t last)
{
	struct rmap_record rmap;
	ITEM_EACH (checker, item, items_between(ITEM_RMAP, 0, first, last)) {
		RECORD_OF(rmap, &rmap, &item);
		found(checker, PROBLEM_SPACE_LEAKED, 0, "%" PRIu32 " blocks from block %" PRIu64 " of device %u",
		      rmap.extent.length, address_block(item.key.low), address_device(item.key.low));
		item_remove(checker, item.key);
	}
}

static void check_rmap(struct checker *checker, struct table *claims)
{
	uint64_t next = 0;
	struct rmap_record claim;
	TABLE_EACH (claims, at, &claim) {
		uint64_t start = claim.extent.start;
		if (next < start)
			free_leaks(checker, next, start - 1);
		next = start + 1;
		if (rmap_has(checker, &claim))
			continue;
		found(checker, PROBLEM_RMAP, claim.inode, "offset %" PRIu64, claim.extent.logical * BLOCK_BYTES);
		RECORD_PUT(checker, item_key(ITEM_RMAP, 0, start), rmap, &claim);
	}
	free_leaks(checker, next, UINT64_MAX);
}

static void check_region(struct checker *checker, uint64_t start, struct region_record counted)
{
	struct region_record recorded;
	RECORD_LOAD(checker, item_key(ITEM_REGION, 0, start), region, &recorded);
	checker->blocks_used += counted.used;
	counted.retained = MIN(recorded.retained, (uint32_t)REGION_BLOCKS - counted.used); /* see catalogues.c */
	if (recorded.used == counted.used && recorded.unwritten == counted.unwritten &&
	    recorded.cached == counted.cached)
		return;
	found(checker, PROBLEM_REGION, 0,
	      "region %" PRIu64 " of device %u: %" PRIu32 " blocks used, %" PRIu32 " unwritten and %" PRIu32
	      " spare, should be %" PRIu32 ", %" PRIu32 " and %" PRIu32,
	      address_block(start) / REGION_BLOCKS, address_device(start), recorded.used, recorded.unwritten,
	      recorded.cached, counted.used, counted.unwritten, counted.cached);
	region_put(checker, start, counted);
}

static void check_empty_regions(struct checker *checker, uint64_t first, uint64_t last)
{
	ITEM_EACH (checker, item, items_between(ITEM_REGION, 0, first, last))
		check_region(checker, item.key.low, (struct region_record){0});
}

static void check_regions(struct checker *checker, struct table *claims)
{
	uint64_t next = 0;
	for (uint64_t start = 0; next_region(claims, &start); start += REGION_BLOCKS) {
		struct region_record counted = {0};
		struct rmap_record claim;
		TABLE_EACH_IN (claims, claims_in(start), at, &claim, sizeof(claim)) {
			counted.used += claim.extent.length;
			counted.unwritten += claim.extent.unwritten ? claim.extent.length : 0;
			counted.cached += claim.extent.copy == CACHED_COPY ? claim.extent.length : 0;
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
	struct table claims;
	table_open(&claims, &checker->spill);
	INODE_EACH (checker, inode)
		EACH_COPY (copy, S_ISREG(inode.record.mode) ? ALL_MAPS : 0)
			gather_map(checker, inode.number, copy, &claims);
	resolve_cross_links(checker, &claims);
	check_rmap(checker, &claims);
	check_regions(checker, &claims);
	table_close(&claims);
}
