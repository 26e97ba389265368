/* A member's failed write is reported under that member's name, and stops the volume only if the volume needs it. */
#include "pool.h"

#include <stdio.h>

static char logged[4096];

static void keep_line(const char *line)
{
	size_t length = strlen(logged);
	snprintf(logged + length, sizeof logged - length, "%s\n", line);
}

static void start_listening(void)
{
	logged[0] = '\0';
	log_sink = keep_line;
}

static bool was_named(const struct medium *medium)
{
	return strstr(logged, medium->name) != NULL;
}

TEST_EACH(a_mirror_that_fails_the_log_or_a_checkpoint_is_named, 8)
{
	unsigned failing = row % 2;
	bool only_flushes = row / 2 % 2, checkpoint = row / 4;
	struct machine *machine = pool_start((struct plan){.disks = 2});
	struct store *store = &machine->fs->store;
	start_listening();
	*(only_flushes ? &machine->media[failing]->flushes_fail : &machine->media[failing]->dead) = true;
	if (!checkpoint)
		EXPECT_OK(path_create(machine, "new", S_IFDIR | 0755));
	EXPECT_EQUAL(checkpoint ? store_checkpoint(store) : store_sync(store, store->committed), -EIO);
	EXPECT(was_named(machine->media[failing]) && !was_named(machine->media[!failing]));
	EXPECT_EQUAL(path_create(machine, "later", S_IFDIR | 0755), -EIO);
	EXPECT_EQUAL(machine_try_unmount(machine), -EIO);
	machine_stop(machine);
}

TEST(a_member_that_fails_to_become_a_mirror_is_named_and_stops_nothing)
{
	struct machine *machine = pool_start((struct plan){0});
	struct medium *added = plug_in(machine, DISK_BYTES);
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	medium_add_fault(added, pool_first_free_block(machine->fs->pool), 1000, FAULT_BROKEN);
	start_listening();
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	EXPECT(strstr(logged, "disk1: cannot take a copy of the metadata") != NULL);
	EXPECT_EQUAL(pool_mirror_count(machine->fs->pool), 1);
	EXPECT_OK(path_create(machine, "later", S_IFDIR | 0755));
	pool_stop(machine);
}
