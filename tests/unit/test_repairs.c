/* What fsck must not lose while it repairs. */
#include "copies.h"
#include "tamper.h"

static const char *const paths[] = {"/", "a", "b", "dir", "dir/sub", "dir/sub/deep", "many", "many/file-7", "left"};

static unsigned copies_of_inode(struct machine *machine, uint64_t number)
{
	struct inode *inode;
	EXPECT_OK(inode_get(&machine->fs->meta, number, &inode));
	unsigned copies = policy_copies(&inode->record.policy);
	inode_put(&machine->fs->meta, inode);
	return copies;
}

static void repair_and_mount(struct machine *machine, const char *problem)
{
	struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true});
	EXPECT(!verdict.status && verdict_names(&verdict, problem));
	machine_expect_clean(machine);
	machine_mount(machine);
}

TEST_SEEDS(inodes_that_are_rebuilt_keep_their_copies, 24)
{
	struct sample sample;
	unsigned copies = 2 + seed % 2;
	struct machine *machine = sample_create((struct plan){seed, .disks = 3, .copies = copies}, &sample);
	uint64_t numbers[COUNT_OF(paths)];
	machine_mount(machine);
	for (size_t index = 0; index < COUNT_OF(paths); index++)
		numbers[index] = number_of(machine, paths[index]);
	machine_unmount(machine);
	struct tamper *tamper = tamper_open(machine);
	for (size_t index = 0; index < COUNT_OF(paths); index++)
		if (seed < 2 || index == seed % COUNT_OF(paths) || dice_one_in(&machine->dice, 2))
			tamper_delete(tamper, item_key(ITEM_INODE, numbers[index], 0));
	tamper_close(tamper);
	repair_and_mount(machine, "inode-lost");
	expect_protected(machine);
	for (size_t index = 0; index < COUNT_OF(paths); index++)
		EXPECT_EQUAL(copies_of_inode(machine, numbers[index]), copies);
	pool_stop(machine);
}

TEST(a_rebuilt_directory_does_not_take_the_copies_of_one_unusual_file)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){.disks = 2}, &sample);
	machine_mount(machine);
	set_copies(machine, "a", 2);
	await_rebuilder(machine);
	machine_unmount(machine);
	struct tamper *tamper = tamper_open(machine);
	tamper_delete(tamper, item_key(ITEM_INODE, ROOT_INODE, 0));
	tamper_delete(tamper, item_key(ITEM_INODE, sample.a, 0));
	tamper_close(tamper);
	repair_and_mount(machine, "inode-lost");
	expect_protected(machine);
	EXPECT(copies_of_inode(machine, sample.a) == 2 && copies_of_inode(machine, ROOT_INODE) == 1);
	pool_stop(machine);
}

TEST_EACH(of_two_extents_on_one_disk_the_true_one_stays, 2)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){.disks = 2, .copies = 2}, &sample);
	struct tamper *tamper = tamper_open(machine);
	struct extent extents[2];
	for (unsigned copy = 0; copy < 2; copy++) {
		struct item item = tamper_get(tamper, ITEM_EXTENT, sample.a, extent_offset(copy, 0));
		EXPECT_OK(extent_decode(&extents[copy], &item));
	}
	extents[row].start = extents[!row].start + 5000;
	TAMPER_PUT(tamper, extent_key(sample.a, &extents[row]), extent, &extents[row]);
	tamper_close(tamper);
	repair_and_mount(machine, "copies");
	sample_expect(machine);
	expect_protected(machine);
	pool_stop(machine);
}

struct outage {
	unsigned begins, ends; /* after so many commands */
};

static void interrupt(void *context, struct medium *medium, const struct disk_command *command)
{
	struct outage *outage = context;
	medium->dead = medium->counters.reads >= outage->begins && medium->counters.errors < outage->ends;
}

/* The disk stops answering while fsck reads the tree, and is back in time for the repairs. */
TEST_SEEDS(nothing_is_given_up_because_a_disk_was_silent_for_a_moment, 40)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){seed}, &sample);
	struct medium *medium = machine->media[0];
	struct outage outage = {(unsigned)medium->counters.reads + 7 + seed % 10, 2 + seed / 10 * 7};
	medium->observer = interrupt;
	medium->observer_context = &outage;
	struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true});
	EXPECT(!verdict_names(&verdict, "node-lost"));
	medium->observer = NULL;
	medium->dead = false;
	machine_mount(machine);
	sample_expect(machine);
	pool_stop(machine);
}

TEST(a_damaged_log_is_repaired_with_a_mirror_missing)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	struct store *store = &machine->fs->store;
	uint64_t block = label_log_block(&store->pool->label) + store->log.head.block;
	for (unsigned number = 100; number < 103; number++) {
		EXPECT_OK(path_create(machine, pool_name(number).text, S_IFDIR | 0755));
		EXPECT_OK(fs_sync(machine->fs));
	}
	machine_crash(machine);
	destroy_block(machine->media[0], block);
	unplug(machine, 1);
	machine->options.degraded = true;
	EXPECT_EQUAL(machine_try_mount(machine), -EIO);
	EXPECT(strstr(machine->error.text, "connect the missing disk") && !strstr(machine->error.text, "fsck"));
	struct verdict verdict = machine_check(machine, (struct check_settings){.repair = true, .degraded = true});
	EXPECT(!verdict.status && verdict.result.needs_consent && verdict.result.incomplete && !verdict.result.left);
	machine_mount(machine);
	machine_stop(machine);
}
