#include "write/prune.h"

#include "meta/remap.h"
#include "write/writeback.h"

/* Decides the change for one range, by filling in `remap`. If it leaves `maps` at 0, nothing changes. */
typedef void prune_rule(const struct space *space, const struct copies *copies, struct remap *remap,
			const void *argument);

static void hand_to(struct remap *remap, const struct extent *extent, unsigned copy)
{
	remap->new[copy] = *extent;
	remap->maps |= 1U << copy | 1U << extent->copy;
	remap->in_place |= 1U << copy;
}

static int apply_rule(struct writer *writer, struct inode *inode, prune_rule *rule, const void *argument)
{
	int result = 0;
	EACH_RANGE (copies, result, writer->meta, inode, 0, END_OF_FILE) {
		struct remap remap = {inode, copies.first, copies.end, .same_data = true};
		rule(writer->space, &copies, &remap, argument);
		if (!remap.maps)
			continue;
		/* A read in flight may find its blocks reused, and a failed one would be blamed on the wrong copy. */
		EACH_PAGE (page, inode->file, remap.first, remap.end)
			if (page->flags & PAGE_UNVERIFIED)
				page_detach(writer->cache, page);
		result = budget_admit(writer->store, COST_SPLIT, remap.in_place ? ADMIT_OWNED : ADMIT_DELETION);
		result = result ? result : remap_commit(writer->meta, &remap);
	}
	return result;
}

static int prune(struct writer *writer, struct inode *inode, prune_rule *rule, const void *argument)
{
	struct file *file = writer_lock_file(writer, inode);
	int result = writeback_quiesce(writer, file);
	if (!result) {
		result = apply_rule(writer, inode, rule, argument);
		place_blocks_removed(&file->writes->hints);
		mutex_unlock(writer->runtime, &inode->mapping);
	}
	return writer_unlock_file(writer, file, result);
}

/* `argument` points to prune_copies' `drops_surplus`. */
static void drop_useless(const struct space *space, const struct copies *copies, struct remap *remap,
			 const void *argument)
{
	const struct pool *pool = space->store->pool;
	unsigned wanted = policy_maps(&remap->inode->record.policy), left = copies->maps;
	EACH_COPY (copy, copies->maps)
		if (pool_device_state(pool, copy_device(copies, copy)) != MEMBER_ACTIVE)
			left &= ~(1U << copy);
	unsigned online = copies_online(copies, pool);
	/* With no copy online, keep them all: nobody knows which of their disks will return. */
	if (!online)
		return;
	remap->maps = copies->maps & ~left;
	/* If the SSD is open to file data, for lack of a hard disk, its cached copy counts like any surplus copy. */
	unsigned surplus = left & ~wanted;
	EACH_COPY (copy, copies_cached(copies))
		surplus &= space_device_is_open(space, copy_device(copies, copy)) ? ALL_MAPS : ~(1U << copy);
	bool safe = *(const bool *)argument && !(left & wanted & ~online);
	EACH_COPY (copy, wanted & ~left) {
		if (!surplus)
			break;
		unsigned heir = (unsigned)__builtin_ctz(surplus & online ? surplus & online : surplus);
		hand_to(remap, &copies->extents[heir], copy);
		safe &= online >> heir & 1;
		surplus &= ~(1U << heir);
	}
	remap->maps |= safe ? surplus : 0;
}

int prune_copies(struct writer *writer, struct inode *inode, bool drops_surplus)
{
	return prune(writer, inode, drop_useless, &drops_surplus);
}

unsigned prune_foresee(const struct space *space, struct inode *inode, const struct copies *copies)
{
	struct remap remap = {.inode = inode};
	drop_useless(space, copies, &remap, &(bool){true});
	EACH_COPY (copy, remap.in_place)
		remap.maps &= ~(1U << remap.new[copy].copy);
	return remap.maps;
}

struct swap {
	unsigned copy, device;
};

static void swap_onto(const struct space *space, const struct copies *copies, struct remap *remap, const void *argument)
{
	const struct swap *swap = argument;
	unsigned there = copies_on(copies, pool_same_disk(space->store->pool, swap->device)) &
			 policy_maps(&remap->inode->record.policy) & ~(1U << swap->copy);
	if (!there)
		return;
	unsigned other = (unsigned)__builtin_ctz(there);
	hand_to(remap, &copies->extents[other], swap->copy);
	if (copies->maps >> swap->copy & 1)
		hand_to(remap, &copies->extents[swap->copy], other);
}

int prune_swap_onto(struct writer *writer, struct inode *inode, unsigned copy, unsigned device)
{
	bool others = inode_durable_maps(&inode->record) & ~(1U << copy);
	return others ? prune(writer, inode, swap_onto, &(struct swap){copy, device}) : 0;
}

static void drop_from_device(const struct space *space, const struct copies *copies, struct remap *remap,
			     const void *device)
{
	unsigned maps = copies_on(copies, UINT64_C(1) << *(const unsigned *)device);
	remap->maps = copies_durable_online(copies, space->store->pool) & ~maps ? maps : 0;
}

int prune_device(struct writer *writer, struct inode *inode, unsigned device)
{
	return prune(writer, inode, drop_from_device, &device);
}
