/* Reads that are known beforehand: declared to a prefetch, or sent in a burst. All times are simulated. */
#include "jobs.h"
#include "kernel.h"

#include "maint/prefetch_job.h"

#include <fcntl.h>
#include <stdio.h>

static const char *const drives[] = {"desktop", "budget"};

struct wish {
	uint64_t inode, offset, bytes;
};

/* A list, the program that reads it, and the command that feeds it to a prefetch. */
struct run {
	struct machine *machine;
	struct wish *wishes;
	unsigned count;
	unsigned workers;  /* 0: one */
	unsigned batch;	   /* each takes so many in a row; 0: one */
	unsigned first;	   /* the program begins here, */
	unsigned left_out; /* and of every ten, finds so many in the kernel's cache */
	nanos thinking;	   /* after each read */
	unsigned next, reading;
	struct job_watch watch;
	uint64_t most_held;
	nanos longest_wait;
};

static struct machine *start_on(const char *drive, uint64_t cache_bytes)
{
	return machine_start((struct plan){.drive = drive, .disk_bytes = 2000 * GIB, .cache_bytes = cache_bytes});
}

static void shuffle(struct run *run)
{
	struct dice dice = {run->count};
	for (unsigned index = run->count; index > 1; index--) {
		struct wish *other = &run->wishes[dice_below(&dice, index)], last = run->wishes[index - 1];
		run->wishes[index - 1] = *other;
		*other = last;
	}
}

/* Files in a shuffled order, with the room of `others` such files between them on average. */
static struct run scattered_files(struct machine *machine, unsigned count, uint64_t bytes, unsigned others)
{
	struct run run = {machine, allocate(count * sizeof(struct wish)), count};
	struct dice dice = {others};
	for (unsigned index = 0; index < count; index++) {
		char path[32];
		snprintf(path, sizeof path, "%u", index / 100);
		if (index % 100 == 0)
			EXPECT_OK(path_create(machine, path, S_IFDIR | 0755));
		snprintf(path, sizeof path, "%u/%u", index / 100, index);
		struct inode *inode = file_open(machine, path);
		EXPECT_OK(fs_fallocate(machine->fs, inode, FALLOC_FL_KEEP_SIZE, 0,
				       bytes + dice_below(&dice, 1 + 2 * bytes * others)));
		pattern_write(machine, inode, 0, 0, bytes);
		run.wishes[index] = (struct wish){inode->number, 0, bytes};
		file_close(machine, inode);
	}
	shuffle(&run);
	return run;
}

static struct run random_pages(struct machine *machine, unsigned count, uint64_t file_bytes)
{
	struct run run = {machine, allocate(count * sizeof(struct wish)), count};
	struct inode *inode = file_open(machine, "table");
	struct dice dice = {count};
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, file_bytes));
	uint64_t pages = file_bytes / (8 * KIB);
	for (uint64_t page = 0, left = count; left; page++)
		if (dice_below(&dice, pages - page) < left)
			run.wishes[--left] = (struct wish){inode->number, page * 8 * KIB, 8 * KIB};
	pattern_write(machine, inode, 0, 0, file_bytes);
	file_close(machine, inode);
	shuffle(&run);
	return run;
}

static struct inode *open_wish(struct machine *machine, const struct wish *wish)
{
	struct inode *inode;
	EXPECT_OK(inode_get(&machine->fs->meta, wish->inode, &inode));
	fs_open(machine->fs, inode, false);
	return inode;
}

static void close_wish(struct machine *machine, struct inode *inode)
{
	fs_close(machine->fs, inode, false);
	inode_put(&machine->fs->meta, inode);
}

static void read_wish(struct run *run, const struct wish *wish, uint32_t thread)
{
	struct machine *machine = run->machine;
	nanos start = runtime_now(machine->runtime);
	struct read_place place = {machine, open_wish(machine, wish), thread};
	kernel_read(&place, wish->offset, wish->bytes);
	close_wish(machine, place.inode);
	run->longest_wait = MAX(run->longest_wait, runtime_now(machine->runtime) - start);
	run->most_held = MAX(run->most_held, machine->fs->cache.held_pages[1]);
	runtime_pause(machine->runtime, run->thinking);
}

static void work(struct run *run, uint32_t thread)
{
	while (run->next < run->count) {
		unsigned first = run->next, end = run->next = MIN(first + MAX(run->batch, 1), run->count);
		for (unsigned index = first; index < end; index++)
			if (index % 10 >= run->left_out)
				read_wish(run, &run->wishes[index], thread);
	}
	run->reading--;
}

static struct prefetch *start_prefetch(struct run *run, uint32_t owner)
{
	struct job *job = prefetch_job_start(run->machine->fs, owner, QUEUE_LONG);
	EXPECT_OK(job_submit(job, &run->watch));
	return prefetch_of(job);
}

static void await_job(struct run *run)
{
	job_await(&run->watch, runtime_now(run->machine->runtime) + 100 * MILLISECOND);
}

/* As the command does it, with the time of its system calls. Returns how many there was room for. */
static unsigned feed(struct run *run, struct prefetch *prefetch, unsigned next)
{
	for (; next < run->count && prefetch_has_room(prefetch); next++) {
		const struct wish *wish = &run->wishes[next];
		struct inode *inode = open_wish(run->machine, wish);
		prefetch_add(prefetch, inode, wish->offset, wish->bytes);
		close_wish(run->machine, inode);
		if (!next || wish[-1].inode != wish->inode)
			runtime_pause(run->machine->runtime, 150 * MICROSECOND);
	}
	prefetch_offer(prefetch, next == run->count);
	return next;
}

static void take_part(struct machine *machine, unsigned index, void *context)
{
	struct run *run = context;
	if (index < MAX(run->workers, 1)) {
		work(run, 100 + index);
		return;
	}
	struct prefetch *prefetch = start_prefetch(run, ANY_OWNER);
	for (unsigned next = 0; run->reading && prefetch_of(run->watch.job); await_job(run))
		next = feed(run, prefetch, next);
	job_unwatch(&run->watch);
}

/* Seconds from a cold start. The program and the command start together. */
static double time_run(struct run *run, bool prefetches)
{
	machine_remount(run->machine);
	nanos start = runtime_now(run->machine->runtime);
	run->next = run->first;
	run->reading = MAX(run->workers, 1);
	run->longest_wait = 0;
	machine_run(run->machine, run->reading + prefetches, take_part, run);
	return to_seconds(runtime_now(run->machine->runtime) - start);
}

static double gain(struct run *run)
{
	double plain = time_run(run, false), prefetched = time_run(run, true);
	log_line("%.1f s in the list's order, %.1f s with prefetch: %.2f times", plain, prefetched, plain / prefetched);
	return plain / prefetched;
}

static void stop(struct run *run)
{
	free(run->wishes);
	machine_stop(run->machine);
}

/* Prefetches what fits, with no program. */
static struct prefetch *fill_window(struct run *run, uint32_t owner)
{
	struct prefetch *prefetch = start_prefetch(run, owner);
	feed(run, prefetch, 0);
	while (prefetch_of(run->watch.job) && !prefetch_idle_time(prefetch))
		await_job(run);
	return prefetch;
}

/* The first two seeds take a part of the sizes. PLATTERFS_TEST_SCALE=2 adds the whole. */
static unsigned share_for(unsigned seed)
{
	return seed < 2 ? 8 : 1;
}

/* They lie all over the first half of the disk. */
TEST_SEEDS(scattered_files_are_read_three_times_as_fast, 2)
{
	unsigned count = 5000 / MIN(share_for(seed), 4);
	struct run run = scattered_files(start_on(drives[seed % 2], GIB), count, 100000, 10000000 / count);
	/* The budget drive sorts only six commands, and takes 3 ms for its shortest seek. */
	EXPECT_BETWEEN(gain(&run), seed % 2 ? 2 : 3, 100);
	stop(&run);
}

TEST_SEEDS(random_pages_are_read_five_times_as_fast, 2)
{
	struct run run =
		random_pages(start_on(drives[seed % 2], GIB), 20000 / share_for(seed), 2 * GIB / share_for(seed));
	EXPECT_BETWEEN(gain(&run), 5, 100);
	stop(&run);
}

/* The list is four times the cache. */
TEST_EACH(a_window_keeps_ahead_of_the_program, 4)
{
	struct run run = scattered_files(start_on("desktop", 16 * MIB), 4000, 16 * KIB, 10);
	run.workers = row == 1 ? 4 : 1;
	run.batch = row == 1 ? 32 : 1;
	run.left_out = row == 2 ? 3 : 0;
	run.first = row == 3 ? 1500 : 0;
	double gained = gain(&run);
	const struct fs *fs = run.machine->fs;
	EXPECT_BETWEEN(run.most_held * BLOCK_BYTES, 8 * MIB, 16 * MIB * 2 / 3);
	EXPECT_BETWEEN(fs->reader.stats.cache_misses, 0, 4000 * 4 / 20);
	EXPECT_BETWEEN(fs->cache.stats.detectors[DETECTOR_prefetch].readahead_fetched, 0, 4000 * 4);
	EXPECT_BETWEEN(run.longest_wait, 0, 2200 * MILLISECOND);
	EXPECT_BETWEEN(gained, 1.5, 100);
	stop(&run);
}

TEST(a_slow_program_finds_everything_in_the_cache)
{
	struct run run = scattered_files(start_on("desktop", 8 * MIB), 1000, 16 * KIB, 10);
	run.thinking = 300 * MILLISECOND; /* so a page waits for longer than other readahead may */
	machine_remount(run.machine);
	struct prefetch *prefetch = fill_window(&run, ANY_OWNER);
	file_make(run.machine, "other", 0, 32 * MIB);
	file_expect(run.machine, "other", 0, 32 * MIB);
	run.machine->fs->reader.stats.cache_misses = 0;
	for (unsigned index = 0, next = (unsigned)prefetch->agenda.by_position.count; index < run.count; index++) {
		read_wish(&run, &run.wishes[index], 1);
		next = prefetch_of(run.watch.job) ? feed(&run, prefetch, next) : next;
	}
	EXPECT_EQUAL(run.machine->fs->reader.stats.cache_misses, 0);
	EXPECT_OK(run.watch.job->result);
	job_unwatch(&run.watch);
	stop(&run);
}

TEST(what_fits_stays_as_ordinary_cached_data)
{
	struct run run = scattered_files(start_on("desktop", 16 * MIB), 500, 16 * KIB, 10);
	machine_remount(run.machine);
	const struct cache *cache = &run.machine->fs->cache;
	fill_window(&run, ANY_OWNER);
	while (run.watch.job->result == JOB_MORE)
		await_job(&run);
	job_unwatch(&run.watch);
	EXPECT_EQUAL(cache->held_pages[1] + cache->ahead_pages, 0);
	runtime_pause(run.machine->runtime, 100 * SECOND);
	uint64_t reads = machine_counters(run.machine).reads;
	shuffle(&run);
	work(&run, 1);
	EXPECT_EQUAL(machine_counters(run.machine).reads, reads);
	stop(&run);
}

TEST(prefetches_share_the_window_and_follow_the_size_of_the_cache)
{
	struct run run = scattered_files(start_on("desktop", 16 * MIB), 2000, 16 * KIB, 0), other = run;
	run.count = other.count = 1000;
	other.wishes += run.count;
	machine_remount(run.machine);
	struct fs *fs = run.machine->fs;
	fill_window(&run, 1000);
	EXPECT_BETWEEN(fs->cache.held_pages[1] * BLOCK_BYTES, 10 * MIB, 11 * MIB);
	fill_window(&other, 1001);
	runtime_pause(run.machine->runtime, 10 * SECOND);
	EXPECT_BETWEEN(fs->cache.held_pages[1] * BLOCK_BYTES, 4.5 * MIB, 5.5 * MIB);
	EXPECT_BETWEEN(fs->cache.held_pages[2] * BLOCK_BYTES, 2.5 * MIB, 5.5 * MIB);
	fs->options.cache.bytes = 4 * MIB;
	cache_retune(&fs->cache);
	runtime_pause(run.machine->runtime, SECOND);
	EXPECT_BETWEEN((fs->cache.held_pages[1] + fs->cache.held_pages[2]) * BLOCK_BYTES, 0, 3 * MIB);
	job_unwatch(&run.watch);
	job_unwatch(&other.watch);
	stop(&run);
}

/* A database that is being warmed up must go on answering. */
TEST(reads_in_another_order_do_not_wait_for_the_sweep)
{
	struct run run = scattered_files(start_on("desktop", 64 * MIB), 2000, 16 * KIB, 300);
	machine_remount(run.machine);
	struct prefetch *prefetch = start_prefetch(&run, ANY_OWNER);
	feed(&run, prefetch, 0);
	runtime_pause(run.machine->runtime, SECOND);
	struct dice dice = {1};
	run.thinking = 50 * MILLISECOND;
	for (unsigned count = 0; count < 20; count++)
		read_wish(&run, &run.wishes[dice_below(&dice, run.count)], 1);
	EXPECT(prefetch_of(run.watch.job));
	EXPECT_BETWEEN(run.longest_wait, 0, 150 * MILLISECOND);
	EXPECT_EQUAL(prefetch->tail, 0);
	job_unwatch(&run.watch);
	stop(&run);
}

struct meddling {
	struct run run;
	uint64_t tags[8];
	struct dice dice;
};

enum { MEDDLED_BYTES = MIB };

static void meddle(struct machine *machine, struct meddling *state)
{
	unsigned number = (unsigned)dice_below(&state->dice, COUNT_OF(state->tags));
	char path[] = {(char)('0' + number), 0};
	switch (dice_below(&state->dice, 5)) {
	case 0:
		EXPECT_OK(path_remove(machine, path));
		/* fall through */
	case 1:
		file_make(machine, path, state->tags[number] += 100, MEDDLED_BYTES);
		break;
	case 2:
		EXPECT_OK(fs_sync(machine->fs));
		fs_drop_cache(machine->fs);
		break;
	default:
		file_expect(machine, path, state->tags[number], MEDDLED_BYTES);
	}
}

TEST_SEEDS(files_may_change_under_a_prefetch, 6)
{
	struct machine *machine = machine_start((struct plan){
		.seed = seed, .disks = 2, .copies = 1 + seed % 2, .cache_bytes = 4 * MIB, .shuffle = true});
	struct meddling state = {{machine, allocate(400 * sizeof(struct wish)), 400}, .dice = {seed}};
	struct run *run = &state.run;
	for (unsigned number = 0; number < COUNT_OF(state.tags); number++)
		file_make(machine, (char[]){(char)('0' + number), 0}, state.tags[number] = number + 1, MEDDLED_BYTES);
	machine_remount(machine);
	for (struct wish *wish = run->wishes; wish < run->wishes + run->count; wish++)
		*wish = (struct wish){number_of(machine, (char[]){(char)('0' + dice_below(&state.dice, 8)), 0}),
				      dice_below(&state.dice, 20) * 60000, dice_below(&state.dice, 4) * 30000};
	struct prefetch *prefetch = start_prefetch(run, ANY_OWNER);
	feed(run, prefetch, 0);
	for (unsigned step = 0; step < 20; step++)
		meddle(machine, &state);
	run->watch.job->cancelled = true;
	while (run->watch.job->result == JOB_MORE)
		await_job(run);
	job_unwatch(&run->watch);
	EXPECT_EQUAL(machine->fs->cache.held_pages[1] + machine->fs->cache.held.count, 0);
	machine_unmount(machine);
	machine_expect_sound(machine);
	stop(run);
}

/* Bursts */

/* One thread advises the kernel of pages, which keeps `depth` reads of them under way. */
struct advice {
	struct run run;
	struct inode *inode;
	unsigned depth;
	bool unsorted;	/* the reads come as direct ones would */
	uint32_t rival; /* the thread that reads a page of another file now and then, or 0 */
	nanos waits[JOB_WAITS_MAX];
	unsigned wait_count;
};

enum { ADVISER = 7 };
static const nanos advice_delay = 500 * MILLISECOND; /* after the rival has begun */

static void discard(void *context, struct iovec *vectors, int count)
{
}

static void read_page(struct advice *advice, struct inode *inode, uint32_t thread, uint64_t offset)
{
	struct caller caller = {.io = {.thread = thread, .buffered = !advice->unsorted}, .keeps_atime = true};
	EXPECT_EQUAL(fs_read(advice->run.machine->fs, &caller, inode, offset, 8 * KIB, discard, NULL), 8 * KIB);
}

static void advise(struct machine *machine, unsigned index, void *context)
{
	struct advice *advice = context;
	struct run *run = &advice->run;
	runtime_pause(machine->runtime, index < advice->depth ? advice_delay + index * 20 * MICROSECOND : 0);
	while (index < advice->depth && run->next < run->count)
		read_page(advice, advice->inode, ADVISER, run->wishes[run->next++].offset);
	run->reading -= index < advice->depth;
	if (index < advice->depth)
		return;
	struct inode *other = file_open(machine, "other");
	struct dice dice = {1};
	runtime_pause(machine->runtime, advice->rival == ADVISER ? advice_delay + 50 * MILLISECOND : 0);
	while (run->reading > DISK_DEPTH) {
		nanos start = runtime_now(machine->runtime);
		read_page(advice, other, advice->rival, dice_below(&dice, 16 * MIB / (8 * KIB)) * 8 * KIB);
		if (run->next)
			advice->waits[advice->wait_count++] = runtime_now(machine->runtime) - start;
		runtime_pause(machine->runtime, 100 * MILLISECOND);
	}
	file_close(machine, other);
}

static int by_length(const void *one, const void *other)
{
	return COMPARE(*(const nanos *)one, *(const nanos *)other);
}

static double time_advice(struct advice *advice, unsigned count, unsigned depth, uint32_t rival, bool unsorted)
{
	struct machine *machine = advice->run.machine;
	machine_remount(machine);
	*advice = (struct advice){{machine, advice->run.wishes, count, .reading = depth},
				  file_open(machine, "table"),
				  depth,
				  unsorted,
				  rival};
	runtime_pause(machine->runtime, 5 * SECOND);
	nanos start = runtime_now(machine->runtime) + advice_delay;
	machine_run(machine, depth + (rival != 0), advise, advice);
	file_close(machine, advice->inode);
	qsort(advice->waits, advice->wait_count, sizeof(nanos), by_length);
	double seconds = to_seconds(runtime_now(machine->runtime) - start);
	log_line("%u pages, %u at a time, %s: %.2f s; %u reads beside them: median %.1f ms, 90%% %.1f, longest %.1f",
		 count, depth, unsorted ? "as short work" : "sorted", seconds, advice->wait_count,
		 to_seconds(advice->waits[advice->wait_count / 2]) * 1000,
		 to_seconds(advice->waits[advice->wait_count * 9 / 10]) * 1000,
		 to_seconds(advice->waits[MAX(advice->wait_count, 1) - 1]) * 1000);
	return seconds;
}

TEST_SEEDS(a_burst_is_sorted_and_lets_short_reads_pass, 1)
{
	struct machine *machine = start_on(drives[seed % 2], 256 * MIB);
	static struct advice advice;
	advice.run = random_pages(machine, 1000, 512 * MIB);
	file_make(machine, "other", 0, 16 * MIB);
	const unsigned most = KERNEL_BACKGROUND_REQUESTS;
	double unsorted = time_advice(&advice, 1000, most, 0, true);
	EXPECT_BETWEEN(unsorted / time_advice(&advice, 1000, most, 0, false), 1.2, 100);
	time_advice(&advice, 1000, most, ADVISER + 1, true);
	EXPECT_BETWEEN(advice.waits[advice.wait_count / 2], 200 * MILLISECOND, 10 * SECOND);
	time_advice(&advice, 1000, most, ADVISER + 1, false);
	EXPECT_BETWEEN(advice.waits[advice.wait_count * 95 / 100], 0, 25 * MILLISECOND);
	/* The thread that gave the advice may need something else first. That waits only for the drive's queue. */
	time_advice(&advice, 400, 400, ADVISER, false);
	EXPECT_BETWEEN(advice.waits[advice.wait_count / 2], 0, 100 * MILLISECOND);
	/* A database keeps a few pages under way. */
	for (unsigned depth = 8; depth <= 128; depth *= 4) {
		unsorted = time_advice(&advice, 500, depth, 0, true);
		EXPECT_BETWEEN(unsorted / time_advice(&advice, 500, depth, 0, false), 0.95, 100);
	}
	stop(&advice.run);
}
