/*
 * For an adoption: the files on a disk that has no usable catalogue. The catalogue of another disk maps them, but their
 * blocks may have been reused since it was written. A block with a checksum is safe to keep, since a read verifies it.
 * A copy without one is dropped if a trusted disk has the data too. What remains is kept only at the owner's word.
 */
#include "check/checker.h"

static bool is_distrusted(const struct pool *pool, const struct extent *extent)
{
	unsigned device = address_device(extent->start);
	return pool_queue(pool, device) && pool->members[device].distrusted;
}

static uint64_t count_without_sums(struct checker *checker, uint64_t inode, const struct extent *extent)
{
	uint64_t blocks = extent->length, last = extent_end(extent) - 1;
	ITEM_EACH (checker, item, items_between(ITEM_SUMS, inode, extent->logical / SUMS_BLOCKS, last / SUMS_BLOCKS)) {
		struct sums_record sums;
		RECORD_OF(sums, &sums, &item);
		uint64_t base = item.key.low * SUMS_BLOCKS, end = MIN(base + SUMS_BLOCKS, extent_end(extent));
		for (uint64_t block = MAX(base, extent->logical); block < end; block++)
			blocks -= sums.sums[block - base] != 0;
	}
	return blocks;
}

/* The end of the run of blocks from `logical` on that one trusted disk has; `logical` if there is none. */
static uint64_t trusted_end(struct checker *checker, uint64_t inode, uint64_t logical)
{
	const struct pool *pool = checker->store.pool;
	EACH_COPY (copy, ALL_MAPS) {
		struct extent other;
		if (extent_find_in(checker, inode, copy, logical, &other) && other.logical <= logical &&
		    pool_queue(pool, address_device(other.start)) && !is_distrusted(pool, &other))
			return extent_end(&other);
	}
	return logical;
}

static bool has_trusted_copy(struct checker *checker, uint64_t inode, const struct extent *extent)
{
	uint64_t next = extent->logical;
	for (uint64_t end; next < extent_end(extent) && (end = trusted_end(checker, inode, next)) > next;)
		next = end;
	return next >= extent_end(extent);
}

static void check_map(struct checker *checker, uint64_t inode, unsigned copy)
{
	const struct pool *pool = checker->store.pool;
	uint64_t unverified = 0;
	unsigned device = 0;
	struct extent extent;
	for (uint64_t next = 0; extent_find_in(checker, inode, copy, next, &extent); next = extent_end(&extent)) {
		if (extent.unwritten || !is_distrusted(pool, &extent))
			continue;
		uint64_t blocks = count_without_sums(checker, inode, &extent);
		if (blocks && has_trusted_copy(checker, inode, &extent)) {
			item_remove(checker, extent_key(inode, &extent));
		} else if (blocks) {
			unverified += blocks;
			device = address_device(extent.start);
		}
	}
	if (!unverified)
		return;
	found(checker, PROBLEM_DATA_UNVERIFIED, inode, "%" PRIu64 " bytes on %s", unverified * BLOCK_BYTES,
	      pool_device_name(pool, device));
	checker->unverified |= UINT64_C(1) << device;
}

void check_distrusted(struct checker *checker)
{
	struct pool *pool = checker->store.pool;
	bool any = false;
	for (unsigned device = 0; device < pool->device_count && checker->store.view; device++) {
		if (!pool_queue(pool, device) || !pool->members[device].distrusted)
			continue;
		/* The next mount then reads all its data, and heals or lists what does not match. */
		pool->members[device].record.flags |= MEMBER_OUTDATED;
		any = true;
	}
	if (!any)
		return;
	INODE_EACH (checker, inode)
		EACH_COPY (copy, S_ISREG(inode.record.mode) && !inode_is_orphan(checker, inode.number) ? ALL_MAPS : 0)
			check_map(checker, inode.number, copy);
}
