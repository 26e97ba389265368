/* How long a pool of sleeping disks makes a mount or a request wait. */
#include "copies.h"

static struct machine *start_four_disks(void)
{
	return machine_start((struct plan){.disks = 4, .disk_bytes = 4 * GIB, .drive = "desktop"});
}

TEST(a_mount_spins_four_disks_up_together)
{
	struct machine *machine = start_four_disks();
	struct disk *disks[MACHINE_DISKS_MAX];
	machine_unmount(machine);
	unsigned count = machine_open_disks(machine, disks);
	for (unsigned disk = 0; disk < count; disk++)
		medium_spin_down(machine->media[disk]);
	nanos began = runtime_now(machine->runtime);
	EXPECT_OK(fs_mount(machine->runtime, disks, count, &machine->options, &machine->fs, &machine->error));
	EXPECT_BETWEEN((double)(runtime_now(machine->runtime) - began) / SECOND, 4, 5);
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 4);
	machine_stop(machine);
}

TEST_EACH(a_synced_overwrite_waits_for_one_spin_up, 12)
{
	uint64_t bytes = (uint64_t[]){100, 4 * KIB, 4 * MIB}[row % 3];
	struct machine *machine = start_four_disks();
	make_on(machine, "file", 3, 1, 64 * MIB);
	machine_unmount(machine);
	for (unsigned disk = 0; disk < 4; disk++) {
		medium_set_standby(machine->media[disk], 60 * SECOND);
		machine->media[disk]->refuses_power_commands = row / 3 % 2;
	}
	machine_mount(machine);
	struct inode *inode = file_open(machine, "file");
	if (row / 6)
		pattern_expect(machine, inode, 1, 8 * MIB, bytes);
	runtime_pause(machine->runtime, 300 * SECOND);
	nanos began = runtime_now(machine->runtime);
	pattern_write(machine, inode, 2, 8 * MIB, bytes);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_BETWEEN((double)(runtime_now(machine->runtime) - began) / SECOND, 4, 5);
	EXPECT(medium_is_asleep(machine->media[2]));
	file_close(machine, inode);
	machine_stop(machine);
}
