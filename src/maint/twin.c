#include "maint/twin.h"

#include "maint/mover.h"
#include "store/members.h"

enum { NODES_PER_ROUND = 256 };

struct twin {
	struct fs *fs;
	unsigned device, mirror;
	struct bytes held;  /* extents */
	struct bytes zones; /* the volume's, cut where the new copy is in pieces */
	struct transfers writes;
	uint8_t *round; /* the nodes of `writes` */
	unsigned round_nodes;
};

static uint32_t node_blocks(const struct fs *fs)
{
	return BLOCKS_IN(fs->store.label.node_bytes);
}

static unsigned mirror_index(const struct checkpoint *state, unsigned device)
{
	unsigned mirror = 0;
	while (mirror < state->mirror_count && state->mirrors[mirror] != device)
		mirror++;
	return mirror;
}

bool device_is_mirror(const struct fs *fs, unsigned device)
{
	return mirror_index(&fs->store.state, device) < fs->store.state.mirror_count;
}

uint64_t mirror_blocks(const struct fs *fs)
{
	return (uint64_t)checkpoint_node_count(&fs->store.state) * node_blocks(fs);
}

unsigned mirror_candidate(const struct fs *fs)
{
	unsigned best = ANY_DEVICE;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (device_is_open(fs, device) && !device_is_mirror(fs, device) &&
		    (best == ANY_DEVICE || space_device_free(&fs->space, device) > space_device_free(&fs->space, best)))
			best = device;
	return best;
}

void mirror_forget(struct checkpoint *state, unsigned device)
{
	unsigned mirror = mirror_index(state, device);
	if (mirror == state->mirror_count)
		return;
	ASSERT(state->mirror_count == MIRRORS_MAX);
	state->mirror_count = 1;
	state->mirrors[0] = state->mirrors[!mirror];
	state->mirrors[1] = 0;
	for (struct zone *zone = state->zones; zone < state->zones + state->zone_count; zone++)
		*zone = (struct zone){zone->nodes, {zone->block[!mirror]}};
}

/* Holds the free blocks from `start` on, across regions, up to `wanted`. Returns how many. */
static int64_t hold_run(struct twin *twin, uint64_t start, uint64_t wanted)
{
	struct space *space = &twin->fs->space;
	uint64_t blocks = 0;
	while (blocks < wanted) {
		uint32_t asked = (uint32_t)MIN(wanted - blocks, REGION_BLOCKS);
		struct extent extent = {.start = start + blocks, .length = asked};
		int result = space_reserve(space, asked);
		if (result)
			return result;
		result = space_hold(space, &extent);
		space_unreserve(space, asked);
		if (result || !extent.length)
			return result ? result : (int64_t)blocks;
		bytes_append(&twin->held, &extent, sizeof(extent));
		blocks += extent.length;
	}
	return (int64_t)blocks;
}

/* As at mkfs, the first zone goes to the fast edge and the others out of the way of file data. */
static int place_zone(struct twin *twin, struct zone rest, bool inner)
{
	uint32_t each = node_blocks(twin->fs);
	while (rest.nodes) {
		uint64_t wanted = (uint64_t)rest.nodes * each, start;
		struct search where = {.device = twin->device, .from_end = inner, .over_claims = true};
		where.blocks = (uint32_t)MIN(wanted, REGION_BLOCKS / 2);
		int result = find_longest_run(twin->fs, &where, &start);
		if (result || where.blocks < each)
			return result ? result : -ENOSPC;
		int64_t blocks = hold_run(twin, start, wanted);
		if (blocks < each)
			return blocks < 0 ? (int)blocks : -ENOSPC;
		struct zone piece = rest;
		piece.nodes = (uint32_t)(blocks / each);
		piece.block[twin->mirror] = address_block(start);
		bytes_append(&twin->zones, &piece, sizeof(piece));
		rest.nodes -= piece.nodes;
		rest.block[!twin->mirror] += (uint64_t)piece.nodes * each;
	}
	return 0;
}

static uint32_t zone_count(const struct twin *twin)
{
	return (uint32_t)(twin->zones.length / sizeof(struct zone));
}

static int place_zones(struct twin *twin)
{
	const struct store *store = &twin->fs->store;
	int result = 0;
	for (uint32_t zone = 0; zone < store->state.zone_count && !result; zone++)
		result = place_zone(twin, store->state.zones[zone], zone > 0);
	bool fits = zone_count(twin) <= ZONES_MAX &&
		    checkpoint_bytes_max(zone_count(twin), checkpoint_node_count(&store->state)) <=
			    store->label.slot_blocks * BLOCK_BYTES;
	return result || fits ? result : -ENOSPC;
}

static int write_node(struct twin *twin, const struct node *node)
{
	const struct store *store = &twin->fs->store;
	uint32_t number = node->header.number;
	const struct zone *zone = (const void *)twin->zones.data;
	while (number >= zone->nodes)
		number -= zone++->nodes;
	uint8_t *copy = twin->round + (size_t)twin->round_nodes * store->label.node_bytes;
	transfers_add(&twin->writes, store_queue(store, twin->device), DISK_WRITE,
		      zone->block[twin->mirror] + (uint64_t)number * node_blocks(twin->fs), node_blocks(twin->fs),
		      memcpy(copy, node->bytes, store->label.node_bytes));
	twin->round_nodes = (twin->round_nodes + 1) % NODES_PER_ROUND;
	return twin->round_nodes ? 0 : transfers_wait(&twin->writes);
}

/* Through the tree, and not block by block, so that each node is checked and comes from a good copy. */
static int copy_tree(struct twin *twin)
{
	struct store *store = &twin->fs->store;
	struct node *path[TREE_LEVELS_MAX];
	unsigned next[TREE_LEVELS_MAX] = {0};
	int result = store->state.levels ? node_get(store, store->state.root, store->state.levels - 1U, &path[0]) : 0;
	for (unsigned depth = store->state.levels && !result; depth;) {
		struct node *node = path[depth - 1];
		if (result || !node->header.level || next[depth - 1] == node->header.count) {
			result = result ? result : write_node(twin, node);
			node_put(store, node);
			next[--depth] = 0;
			continue;
		}
		unsigned index = next[depth - 1]++;
		node_prefetch_around(store, node, index);
		result = node_get(store, node_pointer_decode(node_item(node->bytes, index).value),
				  node->header.level - 1U, &path[depth]);
		depth += !result;
	}
	int written = transfers_wait(&twin->writes);
	if (result || written)
		return result ? result : written;
	/* Now, because a device that fails in the checkpoint would stop the whole volume. */
	return queue_transfer(store_queue(store, twin->device), QUEUE_LONG, DISK_FLUSH, 0, 0, NULL);
}

static void release(struct twin *twin)
{
	for (size_t at = 0; at < twin->held.length; at += sizeof(struct extent))
		space_release(&twin->fs->space, (const void *)(twin->held.data + at));
	bytes_free(&twin->held);
}

static int switch_mirrors(struct twin *twin)
{
	struct store *store = &twin->fs->store;
	gate_enter(store->runtime, &store->log.writing);
	release(twin);
	store->state.zones =
		memcpy(reallocate(store->state.zones, twin->zones.length), twin->zones.data, twin->zones.length);
	store->state.zone_count = zone_count(twin);
	store->state.mirror_count = MAX(store->state.mirror_count, (uint8_t)(twin->mirror + 1));
	store->state.mirrors[twin->mirror] = (uint16_t)twin->device;
	space_refresh(&twin->fs->space);
	return store_checkpoint_anew(store);
}

int mirror_take_over(struct fs *fs, unsigned device, unsigned leaving)
{
	struct store *store = &fs->store;
	struct twin twin = {
		.fs = fs,
		.device = device,
		.mirror = mirror_index(&store->state, leaving),
		.writes = {.runtime = fs->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA},
		.round = allocate_aligned((size_t)NODES_PER_ROUND * store->label.node_bytes),
	};
	/* The old zones become free at once, so nothing new may go there before the checkpoint. */
	ASSERT(twin.mirror < MIRRORS_MAX && !device_is_open(fs, leaving));
	int result = place_zones(&twin);
	result = result ? result : copy_tree(&twin);
	result = result ? result : switch_mirrors(&twin);
	if (!result && leaving != ANY_DEVICE && slots_erase(store_queue(store, leaving), &store->label))
		log_line("%s: its old checkpoints cannot be erased", store->members[leaving].disk->name);
	release(&twin);
	bytes_free(&twin.zones);
	free(twin.round);
	return result;
}
