/* Disks that take no new data, and disks that take another's place. */
#include "pool.h"
#include "store/zones.h"
#include "tamper.h"

#include <stdio.h>

TEST(a_draining_disk_takes_nothing_new_after_a_power_cut_or_a_stopped_removal_until_it_is_activated)
{
	struct machine *machine = pool_start((struct plan){.disks = 3});
	EXPECT_OK(device_set_draining(machine->fs, 2, true, &machine->error));
	machine_crash(machine);
	machine_mount(machine);
	struct job *job = begin_removal(machine, 2);
	job_free(job);
	uint64_t used = machine->fs->space.devices[2].used;
	for (unsigned number = 100; number < 109; number++)
		make_apart(machine, pool_name(number).text, 1, 2 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT(used && machine->fs->space.devices[2].used == used);

	EXPECT_OK(device_set_draining(machine->fs, 2, false, &machine->error));
	machine_remount(machine);
	make_on(machine, "pinned", 2, 1, MIB);
	EXPECT_EQUAL(devices_of(machine, "pinned"), 1 << 2);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(one_disk_must_take_data_and_a_draining_one_does_not_hinder_a_removal)
{
	struct machine *machine = pool_start((struct plan){.disks = 3});
	EXPECT_OK(device_set_draining(machine->fs, 0, true, &machine->error));
	EXPECT_OK(drain(machine, 2));
	unplug(machine, 2);
	EXPECT_EQUAL(device_set_draining(machine->fs, 1, true, &machine->error), -EINVAL);
	EXPECT_EQUAL(drain(machine, 1), -EINVAL);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(metadata_grows_on_a_mirror_that_is_draining)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	EXPECT_OK(device_set_draining(machine->fs, 0, true, &machine->error));
	uint32_t zones = machine->fs->store.state.zone_count;
	for (unsigned number = 0; machine->fs->store.state.zone_count == zones; number++) {
		char name[256];
		(void)snprintf(name, sizeof(name), "%0255u", number);
		EXPECT_OK(path_create(machine, name, S_IFREG | 0644));
	}
	pool_stop(machine);
}

TEST(an_heir_gets_all_the_files_although_others_have_more_room)
{
	struct machine *machine = pool_start((struct plan){.disks = 3});
	make_on(machine, "filler", 1, 0, 25 * MIB);
	const struct space_device *devices = machine->fs->space.devices;
	uint64_t expected = devices[1].used + devices[2].used;
	EXPECT(devices[2].used);
	EXPECT_OK(migrate(machine, removal_start(machine->fs, 2, 1)));
	unplug(machine, 2);
	EXPECT_EQUAL(devices[1].used, expected);
	pool_expect(machine);
	pool_stop(machine);
}

TEST_EACH(a_file_with_damaged_metadata_does_not_keep_the_others_on_a_leaving_disk, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 3});
	for (unsigned number = 0; number < 4; number++)
		make_on(machine, pool_name(number).text, 2, number + 1, MIB);
	uint64_t victim = number_of(machine, pool_name(0).text);
	machine_unmount(machine);
	struct tamper *tamper = tamper_open(machine);
	struct item item = tamper_get(tamper, row ? ITEM_EXTENT : ITEM_INODE, victim, 0);
	item.length = 3;
	tamper_put(tamper, &item);
	tamper_close(tamper);
	machine_mount(machine);
	EXPECT(drain(machine, 2) < 0);
	EXPECT_EQUAL(machine->fs->space.devices[2].used, BLOCKS_IN(MIB));
	for (unsigned number = 1; number < 4; number++)
		file_expect(machine, pool_name(number).text, number + 1, MIB);
	machine_stop(machine);
}
