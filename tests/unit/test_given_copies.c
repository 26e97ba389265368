/* Which numbers of copies follow their directory: those that were inherited, and none that was given. */
#include "copies.h"

static void set_root(struct machine *machine, unsigned copies)
{
	set_copies(machine, "/", copies);
	machine_remount(machine);
	expect_protected(machine);
}

TEST(a_given_number_stays_while_the_root_passes_through_it)
{
	struct machine *machine = machine_start((struct plan){.disks = 3});
	EXPECT_OK(path_create(machine, "photos", S_IFDIR | 0755));
	set_copies(machine, "photos", 2);
	const char *const files[] = {"photos/one", "scratch", "keys", "saved", "plain"};
	for (unsigned index = 0; index < COUNT_OF(files); index++)
		file_make(machine, files[index], 1, 5000);
	set_copies(machine, "scratch", 1);
	set_copies(machine, "keys", 2);
	set_copies(machine, "saved", 2);
	file_make(machine, "saved.new", 2, 5000);
	EXPECT_OK(path_rename(machine, "saved.new", "saved", 0));
	for (unsigned step = 1; step <= 3; step++) {
		set_root(machine, step % 3 + 1);
		const unsigned expected[] = {2, 1, 2, 2, step % 3 + 1};
		for (unsigned index = 0; index < COUNT_OF(files); index++)
			EXPECT_EQUAL(copies_of(machine, files[index]), expected[index]);
	}
	set_copies(machine, "photos", 1);
	expect_protected(machine);
	EXPECT_EQUAL(copies_of(machine, "photos/one"), 1);
	pool_stop(machine);
}

static void make_as_version_2_did(struct machine *machine, const char *path, unsigned copies)
{
	file_make(machine, path, 1, 5000);
	set_copies(machine, path, copies);
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	inode->record.flags &= ~(uint32_t)(INODE_COPIES_GIVEN | INODE_COPIES_INHERITED);
	inode_commit(&machine->fs->meta, &(struct txn){0}, inode);
	inode_put(&machine->fs->meta, inode);
}

TEST(a_file_of_an_older_volume_is_raised_and_loses_no_copy_that_it_had)
{
	struct machine *machine = machine_start((struct plan){.disks = 3});
	make_as_version_2_did(machine, "one", 1);
	make_as_version_2_did(machine, "two", 2);
	make_as_version_2_did(machine, "saved", 2);
	file_make(machine, "saved.new", 2, 5000);
	EXPECT_OK(path_rename(machine, "saved.new", "saved", 0));
	static const struct {
		unsigned root, one, two;
	} steps[] = {{2, 2, 2}, {1, 1, 2}, {2, 2, 2}, {3, 3, 3}, {1, 1, 3}};
	for (unsigned step = 0; step < COUNT_OF(steps); step++) {
		set_root(machine, steps[step].root);
		EXPECT_EQUAL(copies_of(machine, "one"), steps[step].one);
		EXPECT_EQUAL(copies_of(machine, "two"), steps[step].two);
		EXPECT_EQUAL(copies_of(machine, "saved"), steps[step].two);
	}
	pool_stop(machine);
}
