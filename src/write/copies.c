#include "write/copies.h"

void copies_release(struct writer *writer, const struct copies *copies, unsigned maps)
{
	EACH_COPY (copy, maps)
		space_release(writer->space, &copies->extents[copy]);
}

static void add_extent(struct writer *writer, struct copy_order *order, struct copies *copies,
		       const struct extent *extent)
{
	EACH_COPY (copy, order->placed)
		place_shorten(writer->placer, order->hints, &copies->extents[copy], extent_end(extent));
	copies_shorten(copies, extent_end(extent));
	copies->extents[extent->copy] = *extent;
	copies->maps |= 1U << extent->copy;
	order->placed |= 1U << extent->copy;
}

static int place_copy(struct writer *writer, struct copy_order *order, struct copies *copies, unsigned copy,
		      uint64_t avoid)
{
	const struct pool *pool = writer->store->pool;
	bool is_reserved = (unsigned)__builtin_popcount(order->placed) < order->reserved, any = false;
	struct place_request request = {
		.purpose = order->purpose,
		.inode = order->inode,
		.hints = order->hints,
		.logical = copies->first,
		.blocks = is_reserved ? copies->end - copies->first
				      : MIN(copies->end - copies->first, space_available(writer->space)),
		.copy = copy,
		.avoid = pool_whole_disks(pool, avoid | order->taken | copies_devices(copies, ALL_MAPS)),
	};
	for (unsigned device = 0; device < pool->device_count; device++) {
		if (!is_reserved && space_available_on(writer->space, device) < request.blocks)
			request.avoid |= UINT64_C(1) << device;
		any |= !(request.avoid >> device & 1) && pool_member_works(pool, device);
	}
	if (!any || !request.blocks)
		return 0;
	uint64_t unreserved = is_reserved ? 0 : request.blocks;
	struct extent extent;
	space_reserve_anyway(writer->space, unreserved, 1);
	int result = place(writer->placer, &request, &extent);
	space_unreserve(writer->space, unreserved, 1);
	if (!result)
		add_extent(writer, order, copies, &extent);
	return result == -ENOSPC ? 0 : result;
}

/*
 * For each copy, the devices that it should avoid: those where the file's other copies live. A copy that has no device
 * yet is steered to an oversized disk, if there is one, by avoiding all others.
 */
static int find_avoided(struct writer *writer, const struct copy_order *order, uint64_t logical,
			uint64_t avoided[COPY_MAPS])
{
	const struct policy *policy = &order->inode->record.policy;
	uint64_t homes = 0;
	unsigned homeless = 0;
	EACH_COPY (copy, policy_maps(policy)) {
		int home = place_home(writer->placer, order->inode, order->hints, copy, logical);
		if (home < 0)
			return home;
		homeless |= home == ANY_DEVICE ? 1U << copy : 0;
		homes |= home == ANY_DEVICE ? 0 : UINT64_C(1) << home;
		EACH_COPY (other, home == ANY_DEVICE ? 0 : ALL_MAPS & ~(1U << copy))
			avoided[other] |= UINT64_C(1) << home;
	}
	const struct pool *pool = writer->store->pool;
	uint64_t oversized = homeless ? space_oversized_devices(writer->space, policy_copies(policy)) : 0;
	oversized &= ~pool_whole_disks(pool, homes);
	EACH_COPY (copy, homeless) {
		uint64_t disk = oversized ? pool_same_disk(pool, (unsigned)__builtin_ctzll(oversized)) : UINT64_MAX;
		avoided[copy] |= ~disk;
		oversized &= ~disk;
	}
	return 0;
}

/*
 * Each copy gets three tries. The first avoids the disks of the file's other copies, so that each copy stays on one
 * disk. The second avoids only the disks whose room other reservations need. The third takes any disk that has no copy
 * of these blocks.
 */
int copies_place(struct writer *writer, struct copy_order *order, struct copies *copies)
{
	uint64_t avoided[COPY_MAPS] = {0}, blocks = copies->end - copies->first;
	order->placed = 0;
	int result = order->maps && order->inode->record.policy.more_copies
			     ? find_avoided(writer, order, copies->first, avoided)
			     : 0;
	uint64_t needed = order->reserved ? ~space_choose_devices(writer->space, order->reserved, &blocks) : 0;
	copies_shorten(copies, copies->first + blocks);
	EACH_COPY (copy, order->maps)
		result = result ? result : place_copy(writer, order, copies, copy, needed | avoided[copy]);
	EACH_COPY (copy, order->maps & ~order->placed)
		result = result || !avoided[copy] ? result : place_copy(writer, order, copies, copy, needed);
	EACH_COPY (copy, needed ? order->maps & ~order->placed : 0)
		result = result ? result : place_copy(writer, order, copies, copy, 0);
	if (result)
		copies_release(writer, copies, order->placed);
	return result;
}
