/*
 * File data on a member that another program has written over. This is the only pass that reads file data. A block that
 * was hit is rewritten from another copy if one matches its checksum. Otherwise it stays as it is, since its checksum
 * makes it give EIO, and the file goes on the list of damaged files.
 */
#include "cache/verify.h"
#include "check/checker.h"

/* Reads are kept in flight, or each small file would cost a revolution. */
enum { READ_BLOCKS = BLOCKS_IN(MIB), READS_IN_FLIGHT = 16 };

/* What has happened to one file. */
struct harm {
	uint64_t lost, restored, doubtful; /* blocks */
	struct damage_record damage;
};

struct sweep {
	struct checker *checker;
	unsigned device;
	struct table harms; /* by inode */
	uint64_t hit, unchecked;
	struct extent_read reads[READS_IN_FLIGHT];
	uint64_t inodes[READS_IN_FLIGHT];
	uint64_t started, finished;
};

/* The blocks of one read. */
struct suspects {
	uint64_t inode;
	const struct extent_read *read;
	uint32_t sums[READ_BLOCKS];
	bool open[READ_BLOCKS]; /* not known to be right yet */
	struct harm harm;
};

/* After a crash a block may be newer than its checksum, or have its contents in the tree. */
static bool is_excused(struct checker *checker, const struct suspects *suspects, uint32_t index)
{
	uint64_t logical = suspects->read->extent.logical + index, offset = logical * BLOCK_BYTES;
	const struct key_range pieces = items_between(ITEM_INLINE, suspects->inode, offset, offset + BLOCK_BYTES - 1);
	uint32_t seen = suspects->read->sums[index];
	struct block_verdict verdict = {suspects->sums[index], {seen}, .read = seen != 0};
	unsigned matches = 0;
	return item_first(checker, pieces, &checker->scratch) ||
	       (!verify_match_intents(&checker->store, suspects->inode, logical, &verdict, &matches) && matches);
}

static bool find_suspects(struct checker *checker, struct suspects *suspects)
{
	const struct extent *extent = &suspects->read->extent;
	struct sums_record sums;
	bool any = false;
	for (uint32_t index = 0; index < extent->length; index++) {
		uint64_t logical = extent->logical + index;
		if (!index || logical % SUMS_BLOCKS == 0)
			RECORD_LOAD(checker, item_key(ITEM_SUMS, suspects->inode, logical / SUMS_BLOCKS), sums, &sums);
		uint32_t sum = suspects->sums[index] = sums.sums[logical % SUMS_BLOCKS];
		any |= suspects->open[index] =
			(!sum || sum != suspects->read->sums[index]) && !is_excused(checker, suspects, index);
	}
	return any;
}

static void plan_copy(struct checker *checker, uint64_t from, uint64_t to)
{
	struct patch *last = ARRAY_LAST(struct patch, &checker->patches);
	if (last && !last->contents && last->blocks < READ_BLOCKS && last->from + last->blocks == from &&
	    last->address + last->blocks == to)
		last->blocks++;
	else
		bytes_append(&checker->patches, &(struct patch){to, 1, from}, sizeof(struct patch));
}

/* Where there is no checksum, a copy counts as right if nothing was written over its disk. */
static void compare_with(struct checker *checker, struct suspects *suspects, const struct extent *other)
{
	const struct extent *extent = &suspects->read->extent;
	unsigned device = address_device(other->start);
	bool trusted = !((checker->overwritten | checker->ends_overwritten) >> device & 1);
	struct extent_read read;
	extent_read_start(&read, checker->store.pool, other, (struct transfers){.class = QUEUE_SHORT});
	extent_read_finish(&read);
	for (uint32_t at = 0; at < other->length; at++) {
		uint32_t index = (uint32_t)(other->logical - extent->logical) + at, sum = suspects->sums[index];
		if (!suspects->open[index] || !read.sums[at] || (sum ? read.sums[at] != sum : !trusted))
			continue;
		suspects->open[index] = false;
		if (read.sums[at] == suspects->read->sums[index])
			continue;
		plan_copy(checker, extent_address(other, at), extent_address(extent, index));
		suspects->harm.restored++;
	}
	extent_read_free(&read);
}

static void consult_copies(struct checker *checker, struct suspects *suspects)
{
	const struct extent *extent = &suspects->read->extent;
	EACH_COPY (copy, ALL_MAPS & ~(1U << extent->copy)) {
		struct extent other;
		for (uint64_t next = extent->logical;
		     next < extent_end(extent) && extent_find_in(checker, suspects->inode, copy, next, &other) &&
		     other.logical < extent_end(extent);
		     next = extent_end(&other)) {
			other = extent_slice(&other, next, extent_end(extent));
			if (!other.unwritten && pool_queue(checker->store.pool, address_device(other.start)))
				compare_with(checker, suspects, &other);
		}
	}
}

static void count_harm(struct sweep *sweep, struct suspects *suspects)
{
	static const uint8_t zeros[BLOCK_BYTES];
	const struct extent_read *read = suspects->read;
	struct harm *harm = &suspects->harm;
	for (uint32_t index = 0; index < read->extent.length; index++) {
		uint64_t logical = read->extent.logical + index;
		if (!suspects->open[index])
			continue;
		if (suspects->sums[index] || !read->sums[index]) {
			harm->lost++;
			harm->damage.count =
				(uint8_t)intervals_set(harm->damage.ranges, harm->damage.count, DAMAGE_RANGES,
						       (struct interval){logical, logical + 1}, true);
		} else {
			sweep->unchecked++;
			harm->doubtful += !memcmp(read->bytes + index * BLOCK_BYTES, zeros, BLOCK_BYTES);
		}
	}
}

static uint64_t blocks_harmed(const struct harm *harm)
{
	return harm->lost + harm->restored + harm->doubtful;
}

static void finish_read(struct sweep *sweep)
{
	size_t turn = sweep->finished++ % READS_IN_FLIGHT;
	struct suspects suspects = {sweep->inodes[turn], &sweep->reads[turn]};
	extent_read_finish(&sweep->reads[turn]);
	/* A disk that has stopped answering says nothing about its blocks. */
	if (sweep->reads[turn].transfers.outage)
		sweep->checker->error = -EIO;
	if (!checker_failed(sweep->checker) && find_suspects(sweep->checker, &suspects)) {
		table_get(&sweep->harms, (struct key){suspects.inode}, &suspects.harm, sizeof suspects.harm);
		uint64_t before = blocks_harmed(&suspects.harm);
		consult_copies(sweep->checker, &suspects);
		count_harm(sweep, &suspects);
		sweep->hit += blocks_harmed(&suspects.harm) - before;
		if (blocks_harmed(&suspects.harm) > before)
			table_put(&sweep->harms, (struct key){suspects.inode}, &suspects.harm, sizeof suspects.harm);
	}
	extent_read_free(&sweep->reads[turn]);
}

static void start_read(struct sweep *sweep, uint64_t inode, struct extent extent)
{
	if (sweep->started - sweep->finished == READS_IN_FLIGHT)
		finish_read(sweep);
	size_t turn = sweep->started++ % READS_IN_FLIGHT;
	sweep->inodes[turn] = inode;
	extent_read_start(&sweep->reads[turn], sweep->checker->store.pool, &extent,
			  (struct transfers){.class = QUEUE_LONG, .stream = STREAM_METADATA});
}

/* Reads the extents that start in the blocks [first, end). Returns whether any was hit. */
static bool sweep_blocks(struct sweep *sweep, uint64_t first, uint64_t end)
{
	struct checker *checker = sweep->checker;
	uint64_t before = sweep->hit, start = address_of(sweep->device, 0);
	ITEM_EACH (checker, item, items_between(ITEM_RMAP, 0, start + first, start + end - 1)) {
		struct rmap_record rmap;
		RECORD_OF(rmap, &rmap, &item);
		if (rmap.extent.unwritten || inode_is_orphan(checker, rmap.inode))
			continue;
		uint64_t last = extent_end(&rmap.extent);
		for (uint64_t at = rmap.extent.logical; at < last && !checker_failed(checker); at += READ_BLOCKS)
			start_read(sweep, rmap.inode, extent_slice(&rmap.extent, at, at + READ_BLOCKS));
	}
	while (sweep->finished < sweep->started)
		finish_read(sweep);
	return sweep->hit > before;
}

/* If only the end was overwritten, it reads the last two regions, and further back for as long as it finds damage. */
static void sweep_end(struct sweep *sweep, uint64_t end)
{
	uint64_t first = round_down(end - MIN(end, REGION_BLOCKS), REGION_BLOCKS);
	for (; sweep_blocks(sweep, first, end) && first; first -= REGION_BLOCKS)
		end = first;
}

static void report(struct sweep *sweep)
{
	struct checker *checker = sweep->checker;
	const char *name = pool_device_name(checker->store.pool, sweep->device);
	struct harm harm;
	TABLE_EACH (&sweep->harms, at, &harm) {
		if (harm.restored)
			found(checker, PROBLEM_DATA_COPY, at.high, "%" PRIu64 " bytes on %s",
			      harm.restored * BLOCK_BYTES, name);
		if (harm.doubtful)
			found(checker, PROBLEM_DATA_UNCHECKED, at.high, "%" PRIu64 " bytes on %s, which read as zeros",
			      harm.doubtful * BLOCK_BYTES, name);
		if (!harm.lost)
			continue;
		found(checker, PROBLEM_DATA_HIT, at.high, "%" PRIu64 " bytes on %s, from offset %" PRIu64,
		      harm.lost * BLOCK_BYTES, name, harm.damage.ranges[0].first * BLOCK_BYTES);
		harm.damage.device = (uint16_t)sweep->device;
		list_as_damaged(checker, at.high, &harm.damage);
	}
	if (sweep->unchecked)
		found(checker, PROBLEM_DATA_UNCHECKED, 0, "%" PRIu64 " bytes in all on %s",
		      sweep->unchecked * BLOCK_BYTES, name);
}

void check_overwritten(struct checker *checker)
{
	EACH_DEVICE (device, checker->overwritten | checker->ends_overwritten) {
		struct sweep sweep = {checker, device};
		uint64_t blocks = pool_device_blocks(checker->store.pool, device);
		table_open(&sweep.harms, &checker->spill);
		if (checker->overwritten >> device & 1)
			sweep_blocks(&sweep, 0, blocks);
		else
			sweep_end(&sweep, blocks);
		report(&sweep);
		table_close(&sweep.harms);
	}
}
