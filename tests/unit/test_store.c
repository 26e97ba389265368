/*
 * The store against a model. Several tasks commit, sync and look up at once. At every flush and at some writes a copy
 * of the disks is cut off and recovered, and some of those copies run on, to be cut in their turn.
 */
#include "medium.h"
#include "store/store.h"
#include "unit.h"

enum { DISKS_MAX = 3, KEYS = 1500, TASKS = 3, GENERATIONS = 3 };

/* Every transaction puts its own number under this key, so a recovered store says which prefix it claims to be. */
#define NUMBER_KEY item_key(ITEM_VOLUME, 0, 0)

struct event {
	uint32_t transaction, key;
	uint32_t value; /* 0: deleted */
};

struct world {
	struct runtime *runtime;
	struct dice dice;
	struct medium *media[DISKS_MAX];
	unsigned disks, generation, steps;
	struct store_settings settings;
	struct store store;
	struct bytes history;
	uint32_t values[KEYS];
	uint32_t committed, acknowledged;
	unsigned cuts;
};

static const struct sched_settings sched_settings = SCHED_SETTINGS_DEFAULT;

static struct key key_of(uint32_t index)
{
	return item_key(ITEM_XATTR, 1 + index / 7, UINT64_C(3) * (index % 7));
}

static uint16_t value_fill(uint32_t value, uint8_t bytes[VALUE_MAX])
{
	uint16_t length = (uint16_t)(value % 4 ? VALUE_MAX - value / 4 % 400 : value / 4 % 30);
	for (uint16_t i = 0; i < length; i++)
		bytes[i] = (uint8_t)((value >> i % 4 * 8) + i / 4);
	return length;
}

static void expect_value(const struct item *item, uint32_t index, uint32_t value)
{
	uint8_t bytes[VALUE_MAX];
	EXPECT(key_equal(item->key, key_of(index)));
	EXPECT_EQUAL(item->length, value_fill(value, bytes));
	EXPECT(memcmp(item->value, bytes, item->length) == 0);
}

/* Returns the index of the first key from `first` on. The model is read after the lookup, which is atomic at its end.
 */
static uint32_t expect_next(struct world *world, uint32_t first, uint32_t last)
{
	struct item item;
	int result = store_next(&world->store, key_of(first), key_of(last), &item);
	while (first <= last && !world->values[first])
		first++;
	EXPECT_EQUAL(result, first <= last ? 0 : -ENOENT);
	if (!result)
		expect_value(&item, first, world->values[first]);
	return first;
}

static void expect_everything(struct world *world)
{
	for (uint32_t index = 0; index < KEYS; index++)
		index = expect_next(world, index, KEYS - 1);
}

static void look_up(struct world *world)
{
	uint32_t index = (uint32_t)dice_below(&world->dice, KEYS);
	struct item item;
	int result = store_get(&world->store, key_of(index), &item);
	EXPECT_EQUAL(result, world->values[index] ? 0 : -ENOENT);
	if (!result)
		expect_value(&item, index, world->values[index]);
	expect_next(world, index, index + (uint32_t)dice_below(&world->dice, KEYS - index));
}

static void change(struct world *world, struct txn *txn, uint32_t index, bool deleting)
{
	struct event event = {world->committed, index, deleting ? 0 : (uint32_t)dice_roll(&world->dice) | 1U << 31};
	uint8_t bytes[VALUE_MAX];
	if (deleting)
		txn_delete(txn, key_of(index));
	else
		txn_put(txn, key_of(index), bytes, value_fill(event.value, bytes));
	world->values[index] = event.value;
	bytes_append(&world->history, &event, sizeof event);
}

/* Runs of puts and deletes split and empty whole subtrees; scattered ones touch many leaves. */
static void transact(struct world *world)
{
	struct dice *dice = &world->dice;
	bool run = dice_one_in(dice, 3);
	bool deleting = dice_one_in(dice, 4);
	uint32_t count = 1 + (uint32_t)dice_below(dice, run ? 150 : 5);
	uint32_t first = (uint32_t)dice_below(dice, KEYS);
	if (run && deleting && dice_one_in(dice, 25))
		count = KEYS;
	EXPECT_OK(budget_admit(&world->store, deleting ? 64 : (count + 1) * item_bytes(VALUE_MAX),
			       deleting ? ADMIT_DELETION : ADMIT_GROWTH));
	struct txn txn = {0};
	uint32_t number = ++world->committed;
	for (uint32_t i = 0; i < count; i++)
		change(world, &txn, run ? (first + i) % KEYS : (uint32_t)dice_below(dice, KEYS), deleting);
	txn_put(&txn, NUMBER_KEY, &number, sizeof number);
	uint64_t transaction = (dice_one_in(dice, 8) ? store_commit_lazily : store_commit)(&world->store, &txn);

	if (dice_one_in(dice, 2))
		return;
	EXPECT_OK(dice_one_in(dice, 10) ? store_checkpoint(&world->store) : store_sync(&world->store, transaction));
	world->acknowledged = MAX(world->acknowledged, number);
}

static void work(void *argument)
{
	struct world *world = argument;
	for (unsigned step = 0; step < world->steps; step++) {
		transact(world);
		for (int i = 0; i < 5; i++)
			look_up(world);
	}
}

static void world_open(struct world *world)
{
	struct disk *disks[DISKS_MAX];
	struct error error;
	uint64_t turn = dice_roll(&world->dice) % DISKS_MAX;
	for (unsigned i = 0; i < world->disks; i++)
		disks[i] = medium_open(world->media[(i + turn) % world->disks], world->runtime);
	if (store_open(&world->store, world->runtime, disks, world->disks, &world->settings, &error))
		FAIL("cannot open the store: %s", error.text);
}

/* Winds the model back to the transaction that the store recovered. */
static void expect_prefix(struct world *world)
{
	struct item item;
	uint32_t number = 0;
	int result = store_get(&world->store, NUMBER_KEY, &item);
	if (result != -ENOENT) {
		EXPECT_OK(result);
		memcpy(&number, item.value, sizeof number);
	}
	if (number < world->acknowledged || number > world->committed)
		FAIL("recovered transaction %u, with %u synced and %u committed", number, world->acknowledged,
		     world->committed);
	const struct event *events = (const struct event *)(void *)world->history.data;
	size_t count = 0;
	memset(world->values, 0, sizeof world->values);
	for (; count < world->history.length / sizeof *events && events[count].transaction <= number; count++)
		world->values[events[count].key] = events[count].value;
	world->history.length = count * sizeof *events;
	world->committed = number;
	expect_everything(world);
}

static void observe(void *context, struct medium *medium, const struct disk_command *command);

static void world_run(struct world *world)
{
	for (unsigned i = 0; i < world->disks; i++) {
		world->media[i]->observer = observe;
		world->media[i]->observer_context = world;
	}
	EXPECT_OK(store_begin_writing(&world->store));
	struct task *tasks[TASKS];
	for (unsigned i = 0; i < TASKS; i++)
		tasks[i] = world->runtime->spawn(world->runtime, "worker", work, world);
	for (unsigned i = 0; i < TASKS; i++)
		world->runtime->join(world->runtime, tasks[i]);
	expect_everything(world);
}

static struct world *world_create(uint64_t seed, unsigned disks)
{
	struct world *world = allocate(sizeof *world);
	world->dice = (struct dice){seed};
	world->disks = disks;
	world->runtime = simulation_create(seed);
	simulation_shuffle(world->runtime, true);
	return world;
}

static void world_free(struct world *world)
{
	for (unsigned i = 0; i < world->disks; i++)
		medium_free(world->media[i]);
	simulation_destroy(world->runtime);
	bytes_free(&world->history);
	free(world);
}

static void observe(void *context, struct medium *medium, const struct disk_command *command)
{
	struct world *world = context;
	if (command->op == DISK_READ || (command->op == DISK_WRITE && !dice_one_in(&world->dice, 8)))
		return;
	struct world *copy = world_create(dice_roll(&world->dice), world->disks);
	copy->settings = world->settings;
	copy->generation = world->generation + 1;
	copy->steps = 1;
	copy->committed = world->committed;
	copy->acknowledged = world->acknowledged;
	bytes_append(&copy->history, world->history.data, world->history.length);
	bool only_killed = dice_one_in(&world->dice, 4);
	for (unsigned i = 0; i < world->disks; i++) {
		copy->media[i] = medium_copy(world->media[i], dice_roll(&world->dice));
		if (!only_killed)
			medium_cut_power(copy->media[i]);
	}
	world_open(copy);
	expect_prefix(copy);
	if (copy->generation < GENERATIONS && dice_one_in(&world->dice, only_killed ? 15 : 50))
		world_run(copy);
	EXPECT_OK(store_close(&copy->store));
	world->cuts += 1 + copy->cuts;
	world_free(copy);
}

static struct world *world_format(uint64_t seed, unsigned disk_count, struct format_settings format)
{
	struct world *world = world_create(seed, disk_count);
	struct disk *disks[DISKS_MAX];
	struct error error;
	for (unsigned i = 0; i < disk_count; i++) {
		world->media[i] = medium_create(8 * GIB, NULL, dice_roll(&world->dice));
		world->media[i]->erratic = true;
		disks[i] = medium_open(world->media[i], world->runtime);
	}
	if (store_format(world->runtime, disks, disk_count, &format, &error))
		FAIL("cannot format: %s", error.text);
	for (unsigned i = 0; i < disk_count; i++)
		disks[i]->close(disks[i]);
	world->settings.sched = &sched_settings;
	return world;
}

static void expect_clean_reopening(struct world *world)
{
	EXPECT_OK(store_close(&world->store));
	world->acknowledged = world->committed;
	world_open(world);
	EXPECT(world->store.was_clean);
	EXPECT_EQUAL(world->store.log.replayed_frames, 0);
	expect_prefix(world);
	EXPECT_OK(store_close(&world->store));
}

TEST_SEEDS(the_store_recovers_a_prefix_that_holds_every_sync, 6)
{
	static const uint32_t log_blocks[] = {LOG_BLOCKS_MIN, 128, 0};
	struct format_settings format = {.node_bytes = seed % 5 == 4 ? 0 : NODE_BYTES_MIN,
					 .log_blocks = log_blocks[seed % COUNT_OF(log_blocks)]};
	struct world *world = world_format(seed, seed % 2 ? DISKS_MAX : 1, format);
	world->settings.table_bytes = seed % 4 < 2 ? 64 * KIB : MIB;
	world->settings.node_cache_bytes = 128 * KIB;
	world->steps = 20;
	world_open(world);
	world_run(world);
	expect_clean_reopening(world);
	EXPECT(world->cuts >= 10);
	world_free(world);
}

TEST(a_tree_grows_deep_and_shrinks_to_nothing)
{
	struct world *world = world_format(0, 1, (struct format_settings){.node_bytes = NODE_BYTES_MIN});
	world_open(world);
	EXPECT_OK(store_begin_writing(&world->store));
	for (int deleting = 0; deleting <= 1; deleting++) {
		for (uint32_t index = 0; index < KEYS; index++) {
			struct txn txn = {0};
			EXPECT_OK(budget_admit(&world->store, item_bytes(VALUE_MAX), ADMIT_GROWTH));
			change(world, &txn, index * 7 % KEYS, deleting);
			store_commit(&world->store, &txn);
			if (index % 100 == 99) {
				EXPECT_OK(store_checkpoint(&world->store));
				expect_everything(world);
			}
		}
		EXPECT_EQUAL(world->store.state.levels, deleting ? 0 : 3);
	}
	EXPECT_EQUAL(world->store.state.tree_bytes, 0);
	for (uint32_t word = 0; word < checkpoint_node_count(&world->store.state) / 64; word++)
		EXPECT_EQUAL(world->store.state.nodes_used[word], 0);
	expect_clean_reopening(world);
	world_free(world);
}

TEST(a_lookup_passes_more_deleted_leaves_than_the_cache_holds)
{
	struct world *world = world_format(0, 1, (struct format_settings){.node_bytes = NODE_BYTES_MIN});
	world->settings.node_cache_bytes = 128 * KIB;
	world_open(world);
	EXPECT_OK(store_begin_writing(&world->store));
	struct txn txn = {0};
	for (uint32_t index = 0; index < KEYS; index++)
		change(world, &txn, index, false);
	store_commit(&world->store, &txn);
	EXPECT_OK(store_checkpoint(&world->store));
	for (uint32_t index = 0; index < KEYS - 1; index++)
		change(world, &txn, index, true);
	store_commit(&world->store, &txn);
	tree_drop_cache(&world->store);
	EXPECT_EQUAL(expect_next(world, 0, KEYS - 1), KEYS - 1);
	EXPECT_BETWEEN(world->store.stats.node_reads, 200, 2 * world->store.stats.node_writes);
	EXPECT_OK(store_close(&world->store));
	world_free(world);
}

static void pace(void *argument)
{
	EXPECT_OK(store_pace(argument));
}

TEST(a_paced_task_goes_on_when_the_pressure_falls_without_a_checkpoint)
{
	struct world *world = world_format(0, 1, (struct format_settings){0});
	struct runtime *runtime = world->runtime;
	world->settings.table_bytes = 16 * KIB;
	world_open(world);
	struct store *store = &world->store;
	EXPECT_OK(store_begin_writing(store));
	uint64_t checkpoints = store->stats.checkpoints;
	mutex_lock(runtime, &store->checkpointing);
	struct txn txn = {0};
	uint32_t keys = 0;
	for (; budget_has_room(store); store_commit(store, &txn))
		change(world, &txn, keys++, false);
	struct task *paced = runtime->spawn(runtime, "paced", pace, store);
	runtime_pause(runtime, SECOND);
	while (keys)
		change(world, &txn, --keys, true);
	EXPECT_OK(store_sync(store, store_commit(store, &txn)));
	mutex_unlock(runtime, &store->checkpointing);
	runtime->join(runtime, paced);
	EXPECT_EQUAL(store->stats.checkpoints, checkpoints);
	EXPECT_OK(store_close(store));
	world_free(world);
}
