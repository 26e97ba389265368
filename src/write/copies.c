#include "write/copies.h"

#include "place/steering.h"

void copies_release(struct writer *writer, const struct copies *copies, unsigned maps)
{
	EACH_COPY (copy, maps)
		space_release(writer->space, &copies->extents[copy]);
}

static void shorten(struct writer *writer, struct copy_order *order, struct copies *copies, uint64_t end)
{
	EACH_COPY (copy, order->placed)
		place_shorten(writer->placer, order->hints, &copies->extents[copy], end);
	copies_shorten(copies, end);
}

static void add_extent(struct writer *writer, struct copy_order *order, struct copies *copies,
		       const struct extent *extent)
{
	shorten(writer, order, copies, extent_end(extent));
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

static int find_avoided(struct writer *writer, const struct copy_order *order, const struct copies *copies,
			struct steering *steering, uint64_t avoided[COPY_MAPS])
{
	/* The policy may change during a lookup. */
	for (unsigned copy = 0; copy < COPY_MAPS; copy++)
		steering->homes[copy] = ANY_DEVICE;
	EACH_COPY (copy, policy_maps(&order->inode->record.policy)) {
		int home = place_home(writer->placer, order->inode, order->hints, copy, copies->first);
		if (home < 0)
			return home;
		steering->homes[copy] = (unsigned)home;
	}
	steering->taken = order->taken | copies_devices(copies, ALL_MAPS);
	steering->blocks = MAX(copies->end, inode_size_blocks(order->inode)) - copies->first;
	steering_choose(steering, writer->placer, avoided);
	return 0;
}

/*
 * Each copy gets three tries. The first goes by place/steering.h, so that each copy stays on one disk and no room is
 * stranded. The second avoids only the disks whose room other reservations need. The third takes any disk that has no
 * copy of these blocks.
 */
int copies_place(struct writer *writer, struct copy_order *order, struct copies *copies)
{
	uint64_t avoided[COPY_MAPS] = {0}, blocks = copies->end - copies->first;
	order->placed = 0;
	struct steering steering = {.inode = order->inode, .maps = order->maps};
	bool steers = order->maps && order->inode->record.policy.more_copies;
	int result = steers ? find_avoided(writer, order, copies, &steering, avoided) : 0;
	uint64_t needed =
		order->reserved ? ~space_choose_devices(writer->space, order->reserved, steering.devices, &blocks) : 0;
	copies_shorten(copies, copies->first + blocks);
	EACH_COPY (copy, order->maps)
		result = result ? result : place_copy(writer, order, copies, copy, needed | avoided[copy]);
	EACH_COPY (copy, order->maps & ~order->placed)
		result = result || !avoided[copy] ? result : place_copy(writer, order, copies, copy, needed);
	EACH_COPY (copy, needed ? order->maps & ~order->placed : 0)
		result = result ? result : place_copy(writer, order, copies, copy, 0);
	if (result)
		copies_release(writer, copies, order->placed);
	if (result || !steers || !order->placed)
		return result;
	uint64_t reach = steering_reach(&steering, writer->placer, order->taken | copies_devices(copies, ALL_MAPS));
	if (reach < copies->end - copies->first)
		shorten(writer, order, copies, copies->first + reach);
	return 0;
}
