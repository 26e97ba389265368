/* fsck of a volume that is far larger than its memory: the tables, the scratch files, and what a salvage costs. */
#include "base/bitmap.h"
#include "check/table.h"
#include "copies.h"
#include "populate.h"
#include "store/zones.h"
#include "tamper.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { FILES = 2000, KEYS = 500, FEW_NODES = 30 };

static struct spill tiny_spill(void)
{
	return (struct spill){getenv("TMPDIR") ? getenv("TMPDIR") : "/var/tmp", 1024, 1024};
}

TEST_SEEDS(a_table_agrees_with_an_array, 4)
{
	struct spill spill = tiny_spill();
	struct dice dice = {seed};
	struct table table;
	uint64_t model[KEYS] = {0}, value;
	table_open(&table, &spill);
	for (uint64_t step = 1; step < 4000; step++) {
		uint64_t first = dice_below(&dice, KEYS);
		model[first] = dice_one_in(&dice, 3) ? 0 : step;
		if (model[first])
			table_put(&table, (struct key){first}, &step, sizeof(step));
		else
			table_remove(&table, (struct key){first});
		first = dice_below(&dice, KEYS);
		uint64_t last = first + dice_below(&dice, KEYS - first), next = first;
		while (next <= last && !model[next])
			next++;
		struct key key;
		EXPECT_EQUAL(table_next(&table, (struct key_range){{first}, {last}}, &key, &value, sizeof(value)),
			     next <= last);
		EXPECT(next > last || (key.high == next && value == model[next]));
		EXPECT(spill.held_bytes <= spill.table_bytes && spill.cached_bytes <= 3 * spill.cache_bytes);
	}
	EXPECT_BETWEEN(ARRAY_COUNT(struct run *, &table.runs), 2, 64);
	table_close(&table);
	EXPECT(!spill.error && !spill.held_bytes && !spill.cached_bytes);
}

TEST(a_scratch_file_that_comes_back_changed_is_an_error)
{
	struct spill spill = tiny_spill();
	struct table table;
	table_open(&table, &spill);
	for (uint64_t number = 0; number < 50; number++)
		table_put(&table, (struct key){number}, &number, sizeof(number));
	EXPECT_EQUAL(pwrite((*ARRAY_AT(struct run *, &table.runs, 0))->file, "x", 1, ITEM_OVERHEAD), 1);
	EXPECT(!table_has(&table, (struct key){0}) && spill.error == -EIO);
	table_close(&table);
}

static struct machine *start_crowded(unsigned disks)
{
	struct machine *machine = machine_start((struct plan){
		.disks = disks, .copies = MIN(disks, 2), .disk_bytes = 4 * GIB, .node_bytes = NODE_BYTES_MIN});
	EXPECT_OK(populate(machine->fs, FILES, 64));
	return machine;
}

static void destroy_root(struct machine *machine)
{
	struct checkpoint checkpoint = peek_checkpoint(machine);
	destroy_node(machine, peek_node_block(machine, KEY_FIRST, checkpoint.levels - 1U));
	checkpoint_free(&checkpoint);
}

/* One directory is several times the node cache, and its entries name the inodes in no order. */
TEST(no_pass_reads_a_node_for_each_item)
{
	enum { LINKS = 20000, PASSES = 20 };
	struct machine *machine = start_crowded(1);
	for (unsigned link = 0; link < LINKS; link++) {
		char from[32], to[32];
		uint64_t file = dice_below(&machine->dice, FILES / 10) * 10 + 1;
		(void)snprintf(from, sizeof(from), "%" PRIu64 "/%" PRIu64, 1 + file / 1000, file);
		(void)snprintf(to, sizeof(to), "0/link-%u", link);
		EXPECT_OK(path_link(machine, from, to));
	}
	machine_remount(machine);
	uint64_t nodes = store_nodes_in_use(&machine->fs->store);
	machine_unmount(machine);
	uint64_t before = machine_counters(machine).blocks_read;
	struct verdict verdict = machine_check(machine, (struct check_settings){.memory_bytes = 64 * KIB});
	EXPECT(!verdict.status && !verdict.result.found && verdict.result.spilled_bytes);
	EXPECT_BETWEEN(machine_counters(machine).blocks_read - before, nodes, PASSES * nodes);
	machine_stop(machine);
}

TEST(a_lost_root_is_repaired_without_copying_the_leaves)
{
	enum { BACKUP_WRITES = 2 * 3 * 2 }; /* of three checkpoints, in two areas of each disk */
	struct machine *machine = start_crowded(2);
	machine_remount(machine);
	uint64_t nodes = store_nodes_in_use(&machine->fs->store);
	machine_unmount(machine);
	const struct check_settings settings = {.repair = true, .memory_bytes = 64 * KIB};
	uint64_t spilled_bytes = machine_check(machine, settings).result.spilled_bytes;
	destroy_root(machine);
	uint64_t before = machine_counters(machine).blocks_written;
	struct verdict verdict = machine_check(machine, settings);
	EXPECT(!verdict.status && verdict.result.found == 1 && verdict.result.inodes > FILES);
	EXPECT_BETWEEN(machine_counters(machine).blocks_written - before, 1, nodes / 8 + BACKUP_WRITES);
	EXPECT_BETWEEN(verdict.result.spilled_bytes, 1, spilled_bytes * 5 / 4);
	machine_expect_clean(machine);
	machine_stop(machine);
}

TEST(a_salvaged_leaf_gets_both_its_copies_back)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){.disks = 2}, &sample);
	uint64_t leaf = peek_node_block(machine, item_key(ITEM_INODE, sample.a, 0), 0);
	destroy_root(machine);
	destroy_block(machine->media[0], leaf);
	EXPECT(!strcmp(machine_check(machine, (struct check_settings){.repair = true}).names, "node-lost "));
	machine_expect_clean(machine);
	machine_mount(machine);
	sample_expect(machine);
	machine_stop(machine);
}

/* The bitmap marks leaves of an earlier tree too, so found leaves overlap. */
TEST(overlapping_leaves_are_merged)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){0}, &sample);
	machine_mount(machine);
	file_make(machine, "many/later", 99, 5000);
	machine_unmount(machine);
	struct checkpoint checkpoint = peek_checkpoint(machine);
	checkpoint.nodes_used[0] = UINT64_MAX;
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
	destroy_root(machine);
	machine_expect_same_repair(machine);
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true}).status);
	machine_expect_clean(machine);
	machine_mount(machine);
	sample_expect(machine);
	file_expect(machine, "many/later", 99, 5000);
	machine_stop(machine);
}

/* Its first leaf is destroyed, with the seed of the name hashes. The repair changes every name, in many batches. */
static struct machine *start_without_first_leaf(unsigned disks, struct sample *sample)
{
	struct machine *machine = sample_create((struct plan){.disks = disks}, sample);
	destroy_node(machine, peek_node_block(machine, KEY_FIRST, 0));
	return machine;
}

static const struct check_settings tiny_repair = {.repair = true, .degraded = true, .memory_bytes = CHECK_MEMORY_TINY};

struct cuts {
	struct machine *machine;
	uint64_t found; /* before the repair */
	unsigned undone, done;
};

static void cut_a_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	struct cuts *cuts = context;
	if (command->op == DISK_READ || (command->op == DISK_WRITE && !dice_one_in(&cuts->machine->dice, 16)))
		return;
	struct machine *copy = machine_copy(cuts->machine);
	machine_cut_power(copy);
	struct verdict verdict = machine_check(copy, (struct check_settings){.degraded = true, .memory_bytes = GIB});
	EXPECT(!verdict.status && (!verdict.result.found || verdict.result.found == cuts->found));
	++*(verdict.result.found ? &cuts->undone : &cuts->done);
	machine_stop(copy);
}

/* With a member missing, the old tree is recorded once more before any node is written. */
TEST_EACH(a_power_cut_leaves_all_batches_or_none, 2)
{
	struct sample sample;
	struct machine *machine = start_without_first_leaf(1 + row, &sample);
	if (row)
		unplug(machine, 1);
	struct cuts cuts = {machine, machine_check(machine, (struct check_settings){.degraded = true}).result.found};
	machine->media[0]->observer = cut_a_copy;
	machine->media[0]->observer_context = &cuts;
	EXPECT_OK(machine_check(machine, tiny_repair).status);
	EXPECT(cuts.undone > 5 && cuts.done);
	machine_stop(machine);
}

struct steps {
	struct machine *machine;
	uint64_t blocks_used, generation;
	unsigned count;
};

static void cut_after_a_step(void *context, struct medium *medium, const struct disk_command *command)
{
	struct steps *steps = context;
	struct checkpoint checkpoint = peek_checkpoint(steps->machine);
	checkpoint_free(&checkpoint);
	if (command->op != DISK_FLUSH || checkpoint.generation == steps->generation)
		return;
	steps->generation = checkpoint.generation;
	struct machine *copy = machine_copy(steps->machine);
	machine_cut_power(copy);
	struct verdict verdict = machine_check(copy, (struct check_settings){.memory_bytes = GIB});
	EXPECT_OK(verdict.status);
	EXPECT_EQUAL(verdict.result.blocks_used, steps->blocks_used);
	steps->count += verdict.result.found && !verdict_names(&verdict, "node-lost");
	machine_stop(copy);
}

/* After the first step nothing shows which nodes were destroyed, and so which extents the reverse map may restore. */
TEST(a_repair_in_several_checkpoints_loses_no_extent_to_a_power_cut)
{
	struct machine *machine = start_crowded(1);
	uint64_t late = number_of(machine, "2/1901");
	machine_unmount(machine);
	struct checkpoint checkpoint = peek_checkpoint(machine);
	struct steps steps = {machine, FILES * UINT64_C(64), checkpoint.generation};
	while (!bitmap_test(checkpoint.nodes_used, checkpoint.zones[0].nodes - FEW_NODES))
		checkpoint.zones[0].nodes--;
	destroy_node(machine, peek_node_block(machine, item_key(ITEM_INODE, late, 0), 0));
	destroy_node(machine, peek_node_block(machine, KEY_FIRST, 0));
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
	machine->media[0]->observer = cut_after_a_step;
	machine->media[0]->observer_context = &steps;
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true}).status);
	machine->media[0]->observer = NULL;
	EXPECT(steps.count);
	machine_expect_clean(machine);
	machine_stop(machine);
}

/* No leaf is reached from a lost root, which must not make the tree seem small enough to be rewritten at once. */
TEST(a_repair_under_a_lost_root_takes_steps_too)
{
	struct machine *machine = start_crowded(1);
	machine_unmount(machine);
	struct checkpoint checkpoint = peek_checkpoint(machine);
	while (!bitmap_test(checkpoint.nodes_used, checkpoint.zones[0].nodes - FEW_NODES))
		checkpoint.zones[0].nodes--;
	destroy_node(machine, peek_node_block(machine, KEY_FIRST, 0));
	destroy_root(machine);
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true}).status);
	machine_expect_clean(machine);
	machine_stop(machine);
}

static void break_a_late_write(void *context, struct medium *medium, const struct disk_command *command)
{
	unsigned *writes = context;
	if (command->op == DISK_WRITE && !--*writes)
		medium_add_fault(medium, command->block, 1, FAULT_BROKEN);
}

TEST(a_bad_block_under_a_late_batch_starts_the_repair_over)
{
	struct sample sample;
	struct machine *machine = start_without_first_leaf(1, &sample);
	machine->media[0]->observer = break_a_late_write;
	machine->media[0]->observer_context = &(unsigned){40};
	EXPECT_OK(machine_check(machine, tiny_repair).status);
	machine->media[0]->observer = NULL;
	EXPECT(machine_counters(machine).errors);
	machine_expect_clean(machine);
	machine_mount(machine);
	EXPECT(machine->fs->pool->bad_blocks[0]);
	EXPECT_BETWEEN(machine->fs->meta.volume.inodes, SAMPLE_MANY, 2 * SAMPLE_MANY);
	machine_stop(machine);
}

TEST(a_missing_scratch_directory_shows_before_the_leaves_are_read)
{
	struct machine *machine = start_crowded(1);
	machine_unmount(machine);
	struct check_settings settings = {.memory_bytes = 32 * KIB, .scratch = "/dev/null/scratch"};
	uint64_t before = machine_counters(machine).blocks_read;
	struct verdict verdict = machine_check(machine, settings);
	EXPECT(verdict.status == -ENOTDIR && strstr(verdict.error.text, "/dev/null/scratch (Not a directory)") &&
	       strstr(verdict.error.text, "set TMPDIR"));
	EXPECT_BETWEEN(machine_counters(machine).blocks_read - before, 1, 50);
	settings.memory_bytes = 0;
	EXPECT_OK(machine_check(machine, settings).status);
	machine_stop(machine);
}

/* A limit on the size of files stands in for a full disk, and strikes in a different pass each time. */
TEST(a_scratch_directory_that_fills_harms_nothing)
{
	struct sample sample;
	struct machine *machine = start_without_first_leaf(1, &sample);
	struct rlimit before;
	unsigned failures = 0;
	uint64_t writes = machine_counters(machine).writes;
	EXPECT(!getrlimit(RLIMIT_FSIZE, &before) && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
	for (rlim_t limit = 100;; limit += limit / 4, failures++) {
		EXPECT_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, before.rlim_max}));
		struct verdict verdict = machine_check(machine, tiny_repair);
		EXPECT_OK(setrlimit(RLIMIT_FSIZE, &before));
		if (!verdict.status)
			break;
		EXPECT(verdict.status == -EFBIG && strstr(verdict.error.text, "nothing was changed") &&
		       !*verdict.names);
		EXPECT_EQUAL(machine_counters(machine).writes, writes);
	}
	EXPECT(failures > 5);
	machine_expect_clean(machine);
	machine_stop(machine);
}

/* The new inner nodes alone are more than the node cache would hold. */
TEST(a_salvage_leaves_room_in_the_node_cache)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 128 * GIB, .node_bytes = NODE_BYTES_MIN});
	EXPECT_OK(populate(machine->fs, 64, BLOCKS_IN(GIB)));
	machine_remount(machine);
	uint64_t nodes = store_nodes_in_use(&machine->fs->store);
	machine_unmount(machine);
	destroy_root(machine);
	uint64_t before = machine_counters(machine).blocks_read;
	struct verdict verdict = machine_check(machine, (struct check_settings){.memory_bytes = 256 * KIB});
	EXPECT(!verdict.status && verdict.result.found == 1);
	EXPECT_BETWEEN(machine_counters(machine).blocks_read - before, nodes, 8 * nodes);
	machine_stop(machine);
}
