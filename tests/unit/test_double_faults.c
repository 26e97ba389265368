/* A second fault that comes while the volume is still dealing with the first. */
#include "copies.h"
#include "pool/failure.h"
#include "write/move.h"

static struct medium *medium_of(struct machine *machine, uint64_t address)
{
	return machine->media[address_device(address)];
}

static void rot(struct machine *machine, uint64_t address)
{
	medium_flip_bit(medium_of(machine, address), address_block(address), 1);
}

static void spoil(struct machine *machine, uint64_t address, uint64_t blocks, enum fault fault)
{
	medium_add_fault(medium_of(machine, address), address_block(address), blocks, fault);
}

/* Lowering copies= */

static struct machine *start_with_two_copies(void)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .copies = 2});
	file_make(machine, "file", 1, MIB);
	machine_remount(machine);
	return machine;
}

TEST(a_surplus_copy_on_a_disk_that_is_away_stays_while_the_other_is_bad)
{
	struct machine *machine = start_with_two_copies();
	unsigned away = address_device(copy_address(machine, "file", 1, 0));
	rot(machine, copy_address(machine, "file", 0, 5));
	EXPECT_OK(pool_fail_member(machine->fs->pool, away, -EIO, "it is told to"));
	set_copies(machine, "file", 1);
	await_rebuilder(machine);
	EXPECT_EQUAL(device_revive(machine->fs, away, &machine->error), (int)away);
	expect_protected(machine);
	file_expect(machine, "file", 1, MIB);
	pool_stop(machine);
}

TEST(a_surplus_copy_is_searched_to_the_end_of_its_bad_area_before_it_is_dropped)
{
	enum { BOTH_BAD = 40, ONE_BAD = 60 };
	struct machine *machine = start_with_two_copies();
	spoil(machine, copy_address(machine, "file", 0, 0), ONE_BAD, FAULT_UNREADABLE);
	spoil(machine, copy_address(machine, "file", 1, 0), BOTH_BAD, FAULT_UNREADABLE);
	set_copies(machine, "file", 1);
	await_rebuilder(machine);
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	for (uint64_t block = BOTH_BAD; block < ONE_BAD; block++)
		pattern_expect(machine, inode, 1, block * BLOCK_BYTES, BLOCK_BYTES);
	file_close(machine, inode);
	machine_stop(machine);
}
