/* Jobs belong to the daemon: they outlive their watchers, and some outlive the mount. */
#include "maint/compact.h"
#include "maint/scrub_job.h"
#include "pool.h"

static int await_end(struct job_watch *watch)
{
	while (watch->job->result == JOB_MORE) {
		watch->seen = watch->job->findings.length;
		job_await(watch, NEVER);
	}
	int result = watch->job->result;
	job_unwatch(watch);
	return result;
}

static void start_and_leave(struct job *job)
{
	struct job_watch watch = {0};
	EXPECT_OK(job_submit(job, &watch));
	job_unwatch(&watch);
}

static bool any_runs(const struct machine *machine)
{
	LIST_EACH (struct job, job, &machine->fs->jobs, link)
		if (job->result == JOB_MORE)
			return true;
	return false;
}

static void await_all(struct machine *machine)
{
	while (any_runs(machine))
		runtime_pause(machine->runtime, 100 * MILLISECOND);
}

static bool any_is_saved(struct machine *machine)
{
	struct item item;
	return store_seek(&machine->fs->store, ITEM_JOB, 0, 0, &item) != -ENOENT;
}

/* Device 2 takes many steps to empty. */
static struct machine *start_loaded(uint64_t seed)
{
	struct machine *machine = pool_start(
		(struct plan){seed, .disks = 3, .drive = "desktop", .cache_bytes = CACHE_BYTES_MIN, .shuffle = true});
	make_on(machine, "large", 2, 50, 20 * MIB);
	machine->plan.all_services = true; /* so that later mounts leave their jobs running */
	return machine;
}

TEST(a_removal_goes_on_unwatched_and_its_disk_takes_no_new_files)
{
	struct machine *machine = start_loaded(0);
	struct fs *fs = machine->fs;
	unsigned made = 0;
	start_and_leave(removal_start(fs, 2, ANY_DEVICE));
	while (!pool_member_is_leaving(fs->pool, 2))
		runtime_pause(machine->runtime, MILLISECOND);
	for (; !unit_logged("job 1 (remove) has ended: it is complete"); made++) {
		EXPECT(made < 1000 && !space_device_is_open(&fs->space, 2));
		make_apart(machine, pool_name(100 + made).text, 1, 64 * KIB);
		EXPECT(!(devices_of(machine, pool_name(100 + made).text) & 4));
		runtime_pause(machine->runtime, 50 * MILLISECOND);
	}
	EXPECT(made > 3 && pool_member_status(fs->pool, 2) == STATUS_UNUSED);
	unplug(machine, 2);
	machine_remount(machine);
	file_expect(machine, "large", 50, 20 * MIB);
	pool_stop(machine);
}

TEST_EACH(the_same_job_is_joined_and_all_its_watchers_see_it_end, 2)
{
	struct machine *machine = start_loaded(0);
	struct job_watch first = {0}, second = {0};
	EXPECT_OK(job_submit(removal_start(machine->fs, 2, ANY_DEVICE), &first));
	while (!first.job->done_blocks)
		job_await(&first, NEVER);
	EXPECT_EQUAL(job_submit(removal_start(machine->fs, 2, ANY_DEVICE), &second), 1);
	EXPECT(second.job == first.job && pool_member_is_leaving(machine->fs->pool, 2));
	second.job->cancelled = row;
	EXPECT_EQUAL(await_end(&second), row ? -ECANCELED : 0);
	EXPECT_EQUAL(await_end(&first), row ? -ECANCELED : 0);
	EXPECT_EQUAL(space_device_is_open(&machine->fs->space, 2), row);
	EXPECT_EQUAL(machine->fs->jobs.count, 0);
	if (!row)
		unplug(machine, 2);
	pool_stop(machine);
}

TEST_SEEDS(jobs_stop_at_an_unmount_and_at_a_read_only_remount, 12)
{
	struct machine *machine = start_loaded(seed);
	struct fs *fs = machine->fs;
	uint64_t number = number_of(machine, "large");
	start_and_leave(removal_start(fs, 2, ANY_DEVICE));
	start_and_leave(balance_start(fs));
	start_and_leave(compact_start(fs, 0));
	start_and_leave(defrag_start(fs, &number, 1, ANY_OWNER, true));
	start_and_leave(scrub_job_start(fs, false));
	runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 300) * MILLISECOND);
	if (seed % 2) {
		struct fs_options options = fs->options;
		options.read_only = true;
		EXPECT_OK(fs_retune(fs, &options, &machine->error));
		EXPECT(!fs->jobs.count && !pool_member_is_leaving(fs->pool, 2));
		struct job_watch late = {0};
		EXPECT_OK(job_submit(compact_start(fs, 0), &late));
		EXPECT_EQUAL(await_end(&late), -EROFS);
		EXPECT_OK(job_submit(scrub_job_start(fs, false), &late));
		EXPECT_OK(await_end(&late));
	}
	machine_remount(machine);
	EXPECT_EQUAL(unit_logged("(remove) has ended: the remove job goes on when"), 1);
	await_all(machine);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, 2), STATUS_UNUSED);
	unplug(machine, 2);
	file_expect(machine, "large", 50, 20 * MIB);
	pool_expect(machine);
	pool_stop(machine);
}

static struct job *first_job(struct machine *machine)
{
	EXPECT(machine->fs->jobs.count);
	return HOLDER(machine->fs->jobs.first, struct job, link);
}

static void await_progress(struct machine *machine)
{
	while (!first_job(machine)->done_blocks)
		runtime_pause(machine->runtime, MILLISECOND);
	EXPECT_EQUAL(first_job(machine)->result, JOB_MORE);
}

static void set_read_only(struct machine *machine, bool read_only)
{
	struct fs_options options = machine->fs->options;
	options.read_only = read_only;
	EXPECT_OK(fs_retune(machine->fs, &options, &machine->error));
}

/* The machine after a power cut, not mounted. */
static struct machine *after_cut(struct machine *machine)
{
	struct machine *cut = machine_copy(machine);
	machine_cut_power(cut);
	machine_stop(machine);
	return cut;
}

TEST_EACH(a_removal_goes_on_to_its_successor_once_the_volume_is_writable_again, 3)
{
	struct machine *machine = start_loaded(row);
	start_and_leave(removal_start(machine->fs, 2, 1));
	await_progress(machine);
	if (row == 0)
		set_read_only(machine, true);
	if (row == 1)
		machine_unmount(machine);
	if (row == 2)
		machine = after_cut(machine);
	machine->options.read_only = true;
	if (row)
		machine_mount(machine);
	EXPECT(!machine->fs->jobs.count && any_is_saved(machine));
	machine->options.read_only = false;
	set_read_only(machine, false);
	EXPECT(row == 2 || first_job(machine)->earlier_blocks);
	await_all(machine);
	EXPECT(pool_member_status(machine->fs->pool, 2) == STATUS_UNUSED && !any_is_saved(machine));
	EXPECT_EQUAL(devices_of(machine, "large"), 2);
	unplug(machine, 2);
	file_expect(machine, "large", 50, 20 * MIB);
	pool_stop(machine);
}

TEST(a_balance_goes_on_after_a_power_cut)
{
	struct machine *machine = machine_start((struct plan){
		.disk_bytes = 128 * MIB, .drive = "desktop", .cache_bytes = CACHE_BYTES_MIN, .all_services = true});
	for (unsigned file = 0; file < 16; file++)
		file_make(machine, pool_name(file).text, 0, 4 * MIB);
	plug_in(machine, 128 * MIB);
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	start_and_leave(balance_start(machine->fs));
	await_progress(machine);
	machine = after_cut(machine);
	machine_mount(machine);
	EXPECT(machine->fs->space.devices[1].used < BLOCKS_IN(16 * MIB));
	await_all(machine);
	EXPECT_BETWEEN(machine->fs->space.devices[1].used, BLOCKS_IN(24 * MIB), BLOCKS_IN(40 * MIB));
	EXPECT(!any_is_saved(machine));
	pool_stop(machine);
}

TEST_EACH(a_job_that_was_cancelled_or_refused_does_not_come_back, 2)
{
	struct machine *machine = start_loaded(0);
	struct job_watch watch = {0};
	EXPECT_OK(job_submit(removal_start(machine->fs, row ? 5 : 2, ANY_DEVICE), &watch));
	if (!row) {
		await_progress(machine);
		watch.job->cancelled = true;
	}
	EXPECT_EQUAL(await_end(&watch), row ? -ENODEV : -ECANCELED);
	machine = after_cut(machine);
	machine_mount(machine);
	EXPECT(!machine->fs->jobs.count && !any_is_saved(machine));
	pool_stop(machine);
}

TEST(a_saved_removal_does_not_take_another_disk_of_the_same_number)
{
	struct machine *machine = start_loaded(0);
	struct job_record record = {JOB_REMOVE, 2, {1}, ANY_DEVICE};
	struct txn txn = {0};
	TXN_PUT(&txn, item_key(ITEM_JOB, 0, job_offset(JOB_REMOVE, 2)), job, &record);
	store_commit(&machine->fs->store, &txn);
	machine_remount(machine);
	EXPECT(!machine->fs->jobs.count && !any_is_saved(machine));
	pool_stop(machine);
}

enum { COUNTED = 200000, COUNTED_PER_STEP = 1000 };

/* Its findings are the numbers up to COUNTED, and a step takes a second. */
static int count(struct job *job)
{
	runtime_pause(job->fs->runtime, SECOND);
	for (unsigned index = 0; index < COUNTED_PER_STEP; index++, job->done_blocks++)
		bytes_append(&job->findings, &job->done_blocks, sizeof(uint64_t));
	EXPECT(job->findings.length < 300 * KIB);
	return job->done_blocks < COUNTED ? JOB_MORE : 0;
}

static struct job *start_counting(struct machine *machine, uint32_t owner, uint64_t subject)
{
	static const struct job_type type = {"count", count};
	struct job *job = job_create(machine->fs, &type, sizeof(*job));
	job->owner = owner;
	job->subject = subject;
	return job;
}

TEST(a_slow_watcher_misses_no_finding_and_none_pile_up_without_one)
{
	struct machine *machine = machine_start((struct plan){0});
	struct job_watch watch = {0};
	start_and_leave(start_counting(machine, ANY_OWNER, 1));
	EXPECT_OK(job_submit(start_counting(machine, ANY_OWNER, 2), &watch));
	uint64_t next = 0;
	for (bool more = true; more;) {
		runtime_pause(machine->runtime, 70 * SECOND);
		for (; watch.seen < watch.job->findings.length; watch.seen += sizeof(uint64_t))
			EXPECT_EQUAL(*ARRAY_AT(uint64_t, &watch.job->findings, watch.seen / sizeof(uint64_t)), next++);
		more = watch.job->result == JOB_MORE;
	}
	EXPECT_EQUAL(next, COUNTED);
	EXPECT_EQUAL(unit_logged("job 1 (count) has ended: it is complete"), 1);
	job_unwatch(&watch);
	machine_stop(machine);
}

TEST(a_time_limit_holds_without_a_watcher_and_allows_one_step)
{
	struct machine *machine = machine_start((struct plan){0});
	struct job *job = start_counting(machine, ANY_OWNER, 0);
	job->deadline = runtime_now(machine->runtime);
	start_and_leave(job);
	runtime_pause(machine->runtime, 10 * SECOND);
	EXPECT(job->result == -ETIME && job->done_blocks == COUNTED_PER_STEP);
	machine_stop(machine);
}

TEST(ordinary_users_can_leave_only_so_many_jobs_running)
{
	struct machine *machine = machine_start((struct plan){0});
	unsigned started[20] = {0}, all = 0;
	for (unsigned attempt = 0; attempt < 10 * COUNT_OF(started); attempt++) {
		struct job_watch watch = {0};
		int result = job_submit(start_counting(machine, 1000 + attempt / 10, attempt), &watch);
		EXPECT(!result || result == -EAGAIN);
		started[attempt / 10] += !result;
		all += !result;
		job_unwatch(&watch);
	}
	EXPECT(started[0] == 4 && started[1] == 4 && all == 64);
	start_and_leave(start_counting(machine, ANY_OWNER, 0));
	runtime_pause(machine->runtime, 300 * SECOND);
	start_and_leave(start_counting(machine, 1000, 0));
	EXPECT_EQUAL(machine->fs->jobs.count, 1);
	machine_stop(machine);
}
