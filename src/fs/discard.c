#include "fs/discard.h"

#include "base/bitmap.h"

/* Freed blocks are collected for this long, so that adjacent ones share one command. */
static const nanos gathering_time = SECOND;
static const nanos finishing_time = 3 * SECOND; /* how long discarder_stop may go on discarding */
/* A drive may serve nothing else during a discard. */
static const uint64_t command_blocks_max = BLOCKS_IN(128 * MIB);

/* A bitmap of the freed blocks of one region that wait for their discard. */
struct pending {
	struct map_node node; /* by the region's address */
	uint64_t blocks[REGION_BLOCKS / 64];
};

struct discarder {
	struct service service;
	struct fs *fs;
	struct map regions;
	struct extent held;
	uint64_t transaction; /* the last that freed a pending block */
	nanos deadline;	      /* NEVER until it is stopped */
};

static void note_freed(void *observer, uint64_t address, uint64_t blocks, uint64_t transaction)
{
	struct discarder *discarder = observer;
	if (!pool_is_ssd(discarder->fs->pool, address_device(address)))
		return;
	if (!discarder->regions.count)
		service_wake(&discarder->service);
	for (uint64_t base = round_down(address, REGION_BLOCKS), end = address + blocks; base < end;
	     base += REGION_BLOCKS) {
		struct pending *pending =
			HOLDER(map_find(&discarder->regions, (struct key){0, base}), struct pending, node);
		if (!pending) {
			pending = allocate(sizeof *pending);
			map_insert(&discarder->regions, &pending->node, (struct key){0, base});
		}
		bitmap_fill(pending->blocks, MAX(address, base) - base, MIN(end - base, REGION_BLOCKS), true);
	}
	discarder->transaction = MAX(discarder->transaction, transaction);
}

/* An allocation that fails while these blocks are being discarded waits on `making_room`, then retries. */
static void discard_if_free(struct discarder *discarder, uint64_t address, uint64_t blocks)
{
	struct fs *fs = discarder->fs;
	struct place_request request = {.purpose = PLACE_AT, .blocks = blocks, .goal = address};
	struct extent held;
	mutex_lock(fs->runtime, &fs->making_room);
	/* The SSD may have been removed, and its device number given to a hard disk. */
	if (pool_is_ssd(fs->pool, address_device(address)) && !place(&fs->placer, &request, &held) && held.length) {
		discarder->held = held;
		queue_discard(pool_queue(fs->pool, address_device(address)), address_block(address), held.length);
		discarder->held.length = 0;
		space_release(&fs->space, &held);
	}
	mutex_unlock(fs->runtime, &fs->making_room);
}

static void discard_region(struct discarder *discarder, const struct pending *pending)
{
	struct fs *fs = discarder->fs;
	uint64_t base = pending->node.key.low, first, start;
	uint32_t free_blocks;
	for (uint64_t next = 0; (first = bitmap_find(pending->blocks, next, REGION_BLOCKS, true)) < REGION_BLOCKS;) {
		if (fs->store.failure || runtime_now(fs->runtime) >= discarder->deadline ||
		    space_next_free(&fs->space, base + first, &start, &free_blocks) || start >= base + REGION_BLOCKS)
			return;
		first = start - base;
		next = bitmap_find(pending->blocks, first, first + MIN(free_blocks, command_blocks_max), false);
		if (next > first)
			discard_if_free(discarder, start, next - first);
	}
}

static void pause_unless_stopped(struct discarder *discarder, nanos span)
{
	struct runtime *runtime = discarder->fs->runtime;
	for (nanos end = runtime_now(runtime) + span; discarder->deadline == NEVER && runtime_now(runtime) < end;)
		waitq_wait(runtime, discarder->service.wakeups, end);
}

static void discard_round(struct discarder *discarder)
{
	const struct store *store = &discarder->fs->store;
	pause_unless_stopped(discarder, gathering_time);
	struct map regions = discarder->regions;
	uint64_t transaction = discarder->transaction;
	discarder->regions = (struct map){0};
	while (store->durable < transaction && !store->failure && discarder->deadline == NEVER)
		pause_unless_stopped(discarder, gathering_time);
	MAP_EACH (struct pending, pending, &regions, node)
		discard_region(discarder, pending);
	map_free_nodes(&regions);
}

static nanos discarder_step(struct service *service)
{
	struct discarder *discarder = CONTAINER_OF(service, struct discarder, service);
	if (!discarder->regions.count)
		return NEVER;
	discard_round(discarder);
	return AGAIN;
}

struct extent discarder_held(const struct fs *fs)
{
	return fs->discarder ? fs->discarder->held : (struct extent){0};
}

void discarder_start(struct fs *fs)
{
	struct discarder *discarder = fs->discarder = allocate(sizeof *discarder);
	*discarder = (struct discarder){.fs = fs, .deadline = NEVER};
	fs->space.on_free = note_freed;
	fs->space.observer = discarder;
	service_start(&discarder->service, fs->runtime, "discarder", discarder_step, NULL);
}

void discarder_stop(struct fs *fs)
{
	struct discarder *discarder = fs->discarder;
	discarder->deadline = runtime_now(fs->runtime) + finishing_time;
	service_stop(&discarder->service);
	while (discarder->regions.count)
		discard_round(discarder);
	fs->space.on_free = NULL;
	fs->discarder = NULL;
	free(discarder);
}
