#include "maint/mirror.h"

#include "maint/mover.h"
#include "place/mirrors.h"
#include "place/zones.h"
#include "pool/failure.h"
#include "pool/slots.h"
#include "space/runs.h"
#include "store/members.h"
#include "store/zones.h"

enum { NODES_PER_ROUND = 256 };

/* A copy of the metadata on its way to becoming a mirror. */
struct new_mirror {
	struct fs *fs;
	unsigned device, mirror;
	bool duplicate;	    /* it is no mirror, but the lone mirror's second copy of the tree */
	struct bytes held;  /* extents */
	struct bytes zones; /* the volume's, cut where the new copy is in parts */
	struct transfers writes;
	uint8_t *round; /* the nodes of `writes` */
	unsigned round_nodes;
};

static struct new_mirror begin_copy(struct fs *fs, unsigned device, unsigned mirror)
{
	return (struct new_mirror){
		.fs = fs,
		.device = device,
		.mirror = mirror,
		.writes = {.runtime = fs->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA},
		.round = allocate_aligned((size_t)NODES_PER_ROUND * store_node_bytes(&fs->store)),
	};
}

/* Holds the free blocks from `start` on, across regions, up to `wanted`. Returns how many. */
static int64_t hold_run(struct new_mirror *copy, uint64_t start, uint64_t wanted)
{
	uint64_t blocks = 0;
	while (blocks < wanted) {
		struct place_request request = {.purpose = PLACE_AT, .blocks = wanted - blocks, .goal = start + blocks};
		struct extent extent;
		int result = place(&copy->fs->placer, &request, &extent);
		if (result || !extent.length)
			return result ? result : (int64_t)blocks;
		bytes_append(&copy->held, &extent, sizeof(extent));
		blocks += extent.length;
	}
	return (int64_t)blocks;
}

/* As at mkfs, the first zone goes to the fast edge and the others out of the way of file data. */
static int place_zone(struct new_mirror *copy, struct zone rest, bool inner)
{
	uint32_t each = store_node_blocks(&copy->fs->store);
	while (rest.nodes) {
		uint64_t wanted = (uint64_t)rest.nodes * each;
		struct place_request request = {.purpose = PLACE_MIRROR,
						.blocks = MIN(wanted, REGION_BLOCKS / 2),
						.device = copy->device,
						.inner = inner};
		struct extent run;
		int result = copy->duplicate ? zones_place_duplicate(&copy->fs->placer, &request, rest.block[0], &run)
					     : place(&copy->fs->placer, &request, &run);
		if (result || run.length < each)
			return result ? result : -ENOSPC;
		/* A run from the inner end can grow only outwards. */
		uint64_t whole = run.start + run.length - MIN(wanted, address_block(run.start) + run.length);
		if (request.inner && free_run_at(&copy->fs->space, whole, wanted) == (int64_t)wanted)
			run.start = whole;
		int64_t blocks = hold_run(copy, run.start, wanted);
		if (blocks < each)
			return blocks < 0 ? (int)blocks : -ENOSPC;
		struct zone part = rest;
		part.nodes = (uint32_t)(blocks / each);
		part.block[copy->mirror] = address_block(run.start);
		bytes_append(&copy->zones, &part, sizeof(part));
		rest.nodes -= part.nodes;
		for (unsigned other = 0; other < tree_copy_count(&copy->fs->store); other++)
			rest.block[other] += (uint64_t)part.nodes * each;
	}
	return 0;
}

static uint32_t zone_count(const struct new_mirror *copy)
{
	return (uint32_t)ARRAY_COUNT(struct zone, &copy->zones);
}

static int place_zones(struct new_mirror *copy)
{
	const struct store *store = &copy->fs->store;
	int result = 0;
	for (uint32_t zone = 0; zone < store_zone_count(store) && !result; zone++)
		result = place_zone(copy, store_zone(store, zone), zone > 0);
	bool fits = store_zones_fit(store, zone_count(copy), store_node_count(store));
	return result || fits ? result : -ENOSPC;
}

static int write_node(void *context, const struct node *node)
{
	struct new_mirror *copy = context;
	const struct store *store = &copy->fs->store;
	uint32_t number = node->header.number;
	const struct zone *zone = (const void *)copy->zones.data;
	while (number >= zone->nodes)
		number -= zone++->nodes;
	uint8_t *bytes = copy->round + (size_t)copy->round_nodes * store_node_bytes(store);
	transfers_add(&copy->writes, pool_queue(store->pool, copy->device), DISK_WRITE,
		      zone->block[copy->mirror] + (uint64_t)number * store_node_blocks(store), store_node_blocks(store),
		      memcpy(bytes, node->bytes, store_node_bytes(store)));
	copy->round_nodes = (copy->round_nodes + 1) % NODES_PER_ROUND;
	return copy->round_nodes ? 0 : transfers_wait(&copy->writes);
}

/* Through the tree, and not block by block, so that each node is checked and comes from a good copy. */
static int copy_tree(struct new_mirror *copy)
{
	struct store *store = &copy->fs->store;
	int result = tree_walk(store, write_node, copy);
	/* The flush comes now, because a device that fails in the checkpoint may be the only mirror by then. */
	if (!transfers_wait(&copy->writes) && !result)
		transfers_add(&copy->writes, pool_queue(store->pool, copy->device), DISK_FLUSH, 0, 0, NULL);
	int written = pool_wait(store->pool, &copy->writes, WRITE_OPTIONAL, "cannot take a copy of the metadata");
	return result ? result : written;
}

static void release(struct new_mirror *copy)
{
	ARRAY_EACH (struct extent, extent, &copy->held)
		space_release(&copy->fs->space, extent);
	bytes_free(&copy->held);
}

/* The zones of the mirror that leaves stay taken for as long as a slot names them. */
static int switch_mirrors(struct new_mirror *copy, unsigned leaving)
{
	struct store *store = &copy->fs->store;
	store_begin_mirror_change(store);
	store_set_mirror(store, copy->mirror, copy->device, (const void *)copy->zones.data, zone_count(copy));
	int result = store_end_mirror_change(store);
	if (!result && leaving != ANY_DEVICE)
		pool_erase_slots(store->pool, leaving);
	release(copy);
	space_refresh(&copy->fs->space);
	return result;
}

int mirror_take_over(struct fs *fs, unsigned device, unsigned leaving)
{
	struct store *store = &fs->store;
	struct new_mirror copy = begin_copy(fs, device, pool_mirror_of(fs->pool, leaving));
	ASSERT(copy.mirror < MIRRORS_MAX);
	uint32_t nodes = mirrors_nodes_for(&fs->placer, device);
	int result = nodes < store_node_count(store) ? store_cut_zones(store, nodes) : 0;
	result = result ? result : place_zones(&copy);
	result = result ? result : store_drop_duplicate(store);
	space_refresh(&fs->space);
	result = result ? result : copy_tree(&copy);
	result = result ? result : switch_mirrors(&copy, leaving);
	release(&copy);
	bytes_free(&copy.zones);
	free(copy.round);
	return result;
}

int mirror_drop(struct fs *fs, unsigned device)
{
	store_begin_mirror_change(&fs->store);
	bool spared = pool_can_spare(fs->pool, device);
	if (spared)
		store_drop_mirror(&fs->store, device);
	int result = store_end_mirror_change(&fs->store);
	if (!result && spared)
		pool_erase_slots(fs->pool, device);
	space_refresh(&fs->space);
	return result;
}

int mirror_duplicate(struct fs *fs)
{
	struct store *store = &fs->store;
	unsigned device = pool_mirror_device(fs->pool, 0);
	if (tree_copy_count(store) > 1)
		return 0;
	/* It must not take the last of the user's space. */
	uint64_t room = space_device_is_set_aside(&fs->space, device) ? UINT64_MAX : space_available(&fs->space);
	if (MIN(space_device_free(&fs->space, device), room) < 2 * store_mirror_blocks(store))
		return -ENOSPC;
	struct new_mirror copy = begin_copy(fs, device, 1);
	copy.duplicate = true;
	int result = place_zones(&copy);
	result = result ? result : copy_tree(&copy);
	release(&copy);
	if (!result) {
		store_add_duplicate(store, (const void *)copy.zones.data, zone_count(&copy));
		space_refresh(&fs->space);
		result = store_checkpoint_held(store, NO_REWRITE);
	}
	bytes_free(&copy.zones);
	free(copy.round);
	return result;
}
