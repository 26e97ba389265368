/* No operation keeps others waiting, or costs more for each file or gigabyte, because the volume is large. */
#include "fs/background.h"
#include "pool.h"

#include <linux/falloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static const uint64_t tebibyte = 1024 * GIB;

enum { CONTENDERS = 16 };

struct contenders {
	struct runtime *runtime;
	atomic_uint started;
	unsigned served;
};

static void *contend(void *argument)
{
	struct contenders *contenders = argument;
	/* Such a thread does not take the processor from the one that wakes it. */
	pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
	contenders->started++;
	contenders->runtime->lock(contenders->runtime);
	contenders->served++;
	contenders->runtime->unlock(contenders->runtime);
	return NULL;
}

TEST(a_real_thread_that_yields_lets_all_waiting_ones_have_the_lock)
{
	struct runtime *runtime = runtime_create();
	struct contenders contenders = {runtime};
	pthread_t threads[CONTENDERS];
	runtime->lock(runtime);
	for (unsigned index = 0; index < CONTENDERS; index++)
		EXPECT_OK(pthread_create(&threads[index], NULL, contend, &contenders));
	while (contenders.started < CONTENDERS)
		usleep(1000);
	usleep(500000); /* for the few instructions from there to the lock */
	runtime_count_work(runtime, 10000);
	runtime_may_sleep(runtime);
	EXPECT_EQUAL(contenders.served, CONTENDERS);
	/* The lock was held for long, but mostly without using the processor. */
	EXPECT_BETWEEN(runtime->longest_hold, 1, 250 * MILLISECOND);
	runtime->unlock(runtime);
	for (unsigned index = 0; index < CONTENDERS; index++)
		EXPECT_OK(pthread_join(threads[index], NULL));
	runtime_destroy(runtime);
}

/* Returns the address of the file's first block. */
static uint64_t preallocate_file(struct machine *machine, const char *path, uint64_t bytes)
{
	struct inode *inode = file_open(machine, path);
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, bytes));
	uint64_t address = file_address(machine, inode, 0);
	file_close(machine, inode);
	return address;
}

static uint64_t work_of_preallocating(struct machine *machine, unsigned first, unsigned count)
{
	EXPECT_OK(fs_sync(machine->fs));
	uint64_t before = simulation_work(machine->runtime);
	for (unsigned number = first; number < first + count; number++)
		preallocate_file(machine, pool_name(number).text, GIB);
	return simulation_work(machine->runtime) - before;
}

TEST(placing_a_file_does_not_search_all_that_is_full_and_finds_what_is_freed)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 8 * tebibyte});
	uint64_t on_empty = work_of_preallocating(machine, 0, 256);
	uint64_t early = preallocate_file(machine, "early", 16 * GIB);
	preallocate_file(machine, "filler", 6 * tebibyte);
	EXPECT_BETWEEN(work_of_preallocating(machine, 256, 256), 1, 1.5 * (double)on_empty);
	EXPECT_OK(path_remove(machine, "early"));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(preallocate_file(machine, "again", 16 * GIB), early);
	EXPECT_BETWEEN(machine->runtime->longest_hold, 1, 10 * MILLISECOND);
	machine_stop(machine);
}

static uint64_t free_bytes(struct machine *machine)
{
	struct statvfs statistics;
	fs_statfs(machine->fs, &statistics);
	return statistics.f_bfree * BLOCK_BYTES;
}

/* A small memtable makes a small file take as many checkpoints as a huge one. */
static const struct plan slow_checkpoints = {.disk_bytes = 2 * tebibyte, .drive = "nearline", .table_bytes = 32 * KIB};

TEST(df_counts_a_huge_deleted_file_as_free_without_waiting_for_it)
{
	struct machine *machine = machine_start(slow_checkpoints);
	uint64_t empty = free_bytes(machine);
	preallocate_file(machine, "huge", tebibyte);
	preallocate_file(machine, "queued", tebibyte / 2);
	EXPECT_OK(path_remove(machine, "huge"));
	EXPECT_OK(path_remove(machine, "queued"));
	unsigned looks = 0;
	for (; fs_is_deleting(machine->fs); looks++) {
		nanos began = runtime_now(machine->runtime);
		/* The metadata that the blocks were promised comes back as they are freed. */
		EXPECT_BETWEEN(free_bytes(machine), 0.97 * (double)empty, empty);
		EXPECT_BETWEEN(runtime_now(machine->runtime) - began, 0, 50 * MILLISECOND);
	}
	EXPECT_BETWEEN(looks, 10, 10000);
	machine_stop(machine);
}

struct bystander {
	bool deleting, done;
	nanos longest_wait;
	unsigned changes;
};

static void work_or_look_on(struct machine *machine, unsigned index, void *context)
{
	struct bystander *bystander = context;
	if (index) {
		if (bystander->deleting)
			EXPECT_OK(path_remove(machine, "huge"));
		else
			preallocate_file(machine, "huge", tebibyte);
		fs_finish_deletions(machine->fs);
		bystander->done = true;
	}
	for (; !bystander->done; bystander->changes++) {
		nanos began = runtime_now(machine->runtime);
		EXPECT_OK(fs_admit(machine->fs, COST_INODE, ADMIT_CHANGE));
		bystander->longest_wait = MAX(bystander->longest_wait, runtime_now(machine->runtime) - began);
		runtime_pause(machine->runtime, MILLISECOND);
	}
}

TEST(changes_do_not_wait_for_the_checkpoints_of_a_huge_preallocation_or_deletion)
{
	struct machine *machine = machine_start(slow_checkpoints);
	for (unsigned deleting = 0; deleting < 2; deleting++) {
		struct bystander bystander = {.deleting = deleting};
		machine_run(machine, 2, work_or_look_on, &bystander);
		EXPECT_BETWEEN(bystander.longest_wait, 0, MILLISECOND);
		EXPECT_BETWEEN(bystander.changes, 20, 1000000);
	}
	machine_stop(machine);
}

struct page_watch {
	struct service service;
	struct cache *cache;
	uint64_t pages, most_dropped; /* between two turns of this task */
};

static nanos watch_pages(struct service *service)
{
	struct page_watch *watch = CONTAINER_OF(service, struct page_watch, service);
	page_unpin(watch->cache, page_new(watch->cache, false)); /* as any read or write would */
	uint64_t pages = watch->cache->slabs.pages;
	watch->most_dropped = MAX(watch->most_dropped, watch->pages - MIN(watch->pages, pages));
	watch->pages = pages;
	return runtime_now(service->runtime) + 1;
}

enum dropping { BY_TRUNCATING, BY_PUNCHING, BY_DROPPING_THE_CACHE, BY_SHRINKING_IT, DROPPINGS };

TEST_EACH(other_tasks_run_while_many_cached_pages_are_dropped, DROPPINGS)
{
	enum { PAGES = 16384 };
	struct machine *machine = machine_start((struct plan){.cache_bytes = 256 * MIB});
	struct inode *inode = file_open(machine, "file");
	for (uint64_t index = 0; index < PAGES; index++)
		pattern_write(machine, inode, 0, (index * 4099 % PAGES) * BLOCK_BYTES, BLOCK_BYTES);
	EXPECT_OK(fs_sync(machine->fs));
	struct page_watch watch = {.cache = &machine->fs->cache, .pages = machine->fs->cache.slabs.pages};
	EXPECT_BETWEEN(watch.pages, PAGES, 2 * PAGES);
	service_start(&watch.service, machine->runtime, "watch", watch_pages, NULL);
	if (row == BY_TRUNCATING)
		EXPECT_OK(fs_truncate(machine->fs, inode, 0));
	if (row == BY_PUNCHING)
		EXPECT_OK(fs_fallocate(machine->fs, inode, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, GIB));
	if (row == BY_DROPPING_THE_CACHE)
		cache_drop_clean(&machine->fs->cache);
	if (row == BY_SHRINKING_IT) {
		struct fs_options options = machine->fs->options;
		options.cache.bytes = CACHE_BYTES_MIN;
		EXPECT_OK(fs_retune(machine->fs, &options, &machine->error));
	}
	runtime_pause(machine->runtime, 10 * MICROSECOND);
	service_stop(&watch.service);
	EXPECT_BETWEEN(watch.pages, 0, PAGES / 16);
	EXPECT_BETWEEN(watch.most_dropped, 1, PAGES / 3);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(other_tasks_run_while_the_pages_of_many_forgotten_files_are_dropped)
{
	enum { FILES = 6000 };
	struct machine *machine = machine_start((struct plan){.cache_bytes = 256 * MIB});
	for (unsigned number = 0; number < FILES; number++)
		file_make(machine, pool_name(number).text, 0, 100);
	EXPECT_OK(fs_sync(machine->fs));
	struct page_watch watch = {.cache = &machine->fs->cache, .pages = machine->fs->cache.slabs.pages};
	EXPECT_EQUAL(watch.pages, FILES);
	service_start(&watch.service, machine->runtime, "watch", watch_pages, NULL);
	cache_drop_forgotten(watch.cache);
	runtime_pause(machine->runtime, 10 * MICROSECOND);
	service_stop(&watch.service);
	EXPECT_EQUAL(watch.pages, 0);
	EXPECT_BETWEEN(watch.most_dropped, 1, FILES / 3);
	machine_stop(machine);
}

static struct name name_in(const char *directory, unsigned number)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "/%s/%u", directory, number);
	return name;
}

/* How the files came into their directory. Only created ones have their entries in the order of their numbers. */
enum arrival { CREATED, MOVED, LINKED_ELSEWHERE_FOR_A_TIME, ARRIVALS };

static uint64_t work_of_reading_lost_files(unsigned count, enum arrival arrival, bool disk_is_missing)
{
	struct machine *machine = machine_start((struct plan){.disks = 3});
	EXPECT_OK(path_create(machine, "d", S_IFDIR));
	EXPECT_OK(path_create(machine, "other", S_IFDIR));
	for (unsigned number = 0; number < count; number++) {
		struct inode *inode = file_open(machine, name_in(arrival == CREATED ? "d" : "other", number).text);
		inode->record.policy.has_device = true;
		inode->record.policy.device = 2;
		pattern_write(machine, inode, 1, 0, 100);
		file_close(machine, inode);
	}
	for (unsigned step = 0; arrival != CREATED && step < count; step++) {
		struct name from = name_in("other", step * 37 % count), to = name_in("d", step * 37 % count);
		EXPECT_OK(path_rename(machine, from.text, to.text, 0));
		if (arrival == LINKED_ELSEWHERE_FOR_A_TIME) {
			EXPECT_OK(path_link(machine, to.text, from.text));
			EXPECT_OK(path_remove(machine, from.text));
		}
	}
	EXPECT_OK(fs_sync(machine->fs));
	for (unsigned number = 0; number < count; number++) {
		struct inode *inode = file_open(machine, name_in("d", number).text);
		medium_flip_bit(machine->media[2], address_block(file_address(machine, inode, 0)), 0);
		file_close(machine, inode);
	}
	machine_unmount(machine);
	if (disk_is_missing)
		unplug(machine, 2);
	machine->options.degraded = true;
	machine_mount(machine);
	runtime_pause(machine->runtime, 10 * SECOND);
	uint64_t before = simulation_work(machine->runtime);
	for (unsigned number = 0; number < count; number++) {
		char byte;
		struct inode *inode = file_open(machine, name_in("d", number).text);
		EXPECT_EQUAL(file_read(machine, inode, 0, 1, &byte), -EIO);
		file_close(machine, inode);
	}
	uint64_t work = simulation_work(machine->runtime) - before;
	machine_stop(machine);
	return work;
}

TEST(reading_the_files_of_a_missing_disk_takes_work_in_proportion_to_their_number)
{
	uint64_t few = work_of_reading_lost_files(256, CREATED, true);
	EXPECT_BETWEEN(work_of_reading_lost_files(1024, CREATED, true), few, 4.4 * (double)few);
}

/* The log names each by its path. */
TEST_EACH(reading_damaged_files_takes_work_in_proportion_to_their_number, ARRIVALS)
{
	uint64_t few = work_of_reading_lost_files(512, row, false);
	EXPECT_BETWEEN(work_of_reading_lost_files(2048, row, false), few, 4.4 * (double)few);
	EXPECT(unit_logged("/d/1000 (inode"));
}

/* As scrub and `platterfs stat` name files. */
TEST(a_file_that_nobody_has_looked_up_is_named_without_reading_its_directory)
{
	enum { FILES = 2000 };
	struct machine *machine = machine_start((struct plan){0});
	uint64_t numbers[FILES];
	EXPECT_OK(path_create(machine, "d", S_IFDIR));
	for (unsigned number = 0; number < FILES; number++) {
		EXPECT_OK(path_create(machine, name_in("d", number).text, S_IFREG));
		numbers[number] = number_of(machine, name_in("d", number).text);
		if (number % 3 == 2)
			EXPECT_OK(path_remove(machine, name_in("d", number).text));
	}
	machine_remount(machine);
	for (unsigned number = 0; number < FILES; number++) {
		uint64_t before = simulation_work(machine->runtime);
		char *path = fs_path(machine->fs, numbers[number]);
		EXPECT(number % 3 == 2 ? !path : path && strcmp(path, name_in("d", number).text) == 0);
		EXPECT_BETWEEN(simulation_work(machine->runtime) - before, 1, 40);
		free(path);
	}
	machine_stop(machine);
}

struct graveyard {
	uint64_t found;
	unsigned commits;
	bool revives, done;
};

enum { GRAVES = 20000, REVIVED = 5 };

static struct key grave(uint64_t number)
{
	return item_key(ITEM_ORPHAN, 0, 1000 + number);
}

static void cross_or_commit(struct machine *machine, unsigned index, void *context)
{
	struct graveyard *graveyard = context;
	struct item item;
	if (!index) {
		EXPECT_OK(store_next(&machine->fs->store, grave(0), grave(GRAVES), &item));
		graveyard->found = item.key.low - grave(0).low;
		graveyard->done = true;
	}
	for (; !graveyard->done; runtime_pause(machine->runtime, 1)) {
		struct txn txn = {0};
		bool revives = ++graveyard->commits == 3 && graveyard->revives;
		txn_put(&txn, grave(revives ? REVIVED : GRAVES), "", 0);
		store_commit(&machine->fs->store, &txn);
		EXPECT(graveyard->commits < 100);
	}
}

/* Rows: the commits lie beyond the deleted keys; one puts back a key that the lookup has passed. */
TEST_EACH(a_lookup_across_many_deleted_keys_lets_others_commit_and_misses_nothing, 2)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 64 * GIB});
	for (uint64_t number = 0; number <= GRAVES; number++) {
		struct txn txn = {0};
		if (number < GRAVES)
			txn_delete(&txn, grave(number));
		else
			txn_put(&txn, grave(number), "", 0);
		store_commit(&machine->fs->store, &txn);
		runtime_may_sleep(machine->runtime);
	}
	struct graveyard graveyard = {.revives = row};
	machine_run(machine, 2, cross_or_commit, &graveyard);
	EXPECT_EQUAL(graveyard.found, row ? REVIVED : GRAVES);
	EXPECT_BETWEEN(graveyard.commits, 3, 100);
	machine_stop(machine);
}
