/* The zones change while other tasks allocate, and no block gets two owners. */
#include "place/place.h"
#include "place/zones.h"
#include "pool.h"
#include "space/retained.h"
#include "store/zones.h"

static void grow_or_preallocate(struct machine *machine, unsigned index, void *context)
{
	struct inode **files = context;
	if (index)
		EXPECT_OK(fs_fallocate(machine->fs, files[index], 0, 0, 64 * KIB));
	else
		EXPECT_OK(zones_grow(&machine->fs->placer, 4));
}

TEST_SEEDS(zones_that_grow_beside_writers_share_no_block_with_a_file, 16)
{
	enum { TASKS = 4, ROUNDS = 50 };
	struct machine *machine = machine_start((struct plan){seed, seed % 2 + 1, 256 * MIB, .shuffle = true});
	for (unsigned round = 0; round < ROUNDS; round++) {
		struct inode *files[TASKS];
		for (unsigned index = 1; index < TASKS; index++)
			files[index] = file_open(machine, pool_name(round * TASKS + index).text);
		machine_run(machine, TASKS, grow_or_preallocate, files);
		for (unsigned index = 1; index < TASKS; index++)
			file_close(machine, files[index]);
	}
	pool_stop(machine);
}

enum { DATA_DISK = 2 };

/* Until the checkpoint is durable a crash would bring the zones back, over whatever had been put there. */
static void cut_or_change_areas(struct machine *machine, unsigned index, void *context)
{
	struct fs *fs = machine->fs;
	const uint32_t *nodes = context;
	if (!index) {
		mutex_lock(fs->runtime, &fs->store.checkpointing);
		EXPECT_OK(zones_cut(&fs->placer, *nodes));
		mutex_unlock(fs->runtime, &fs->store.checkpointing);
		return;
	}
	struct extent held;
	uint64_t usable = fs->space.devices[0].usable, own = fs->space.devices[DATA_DISK].usable;
	EXPECT_OK(place(&fs->placer, &(struct place_request){.purpose = PLACE_ZONE, .device = DATA_DISK, .blocks = 64},
			&held));
	while (store_node_count(&fs->store) > *nodes)
		runtime_pause(fs->runtime, MICROSECOND);
	EXPECT(fs->store.checkpointing.owner);
	space_add_area(&fs->space, &held);
	EXPECT_EQUAL(fs->space.devices[DATA_DISK].usable, own - held.length);
	space_remove_area(&fs->space, DATA_DISK, address_block(held.start));
	EXPECT_EQUAL(fs->space.devices[DATA_DISK].usable, own);
	EXPECT_EQUAL(fs->space.devices[0].usable, usable);
}

TEST(a_catalogue_that_changes_its_areas_frees_no_zone_before_its_cut_is_durable)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = GIB, .drive = "desktop"});
	uint32_t nodes = store_node_count(&machine->fs->store);
	uint64_t usable = machine->fs->space.devices[0].usable;
	EXPECT_OK(zones_grow(&machine->fs->placer, 100));
	machine_run(machine, 2, cut_or_change_areas, &nodes);
	EXPECT_EQUAL(machine->fs->space.devices[0].usable, usable);
	pool_stop(machine);
}
