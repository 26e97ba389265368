/* Random ways to read, each with readahead and with none. All times are simulated. */
#include "kernel.h"

#include <math.h>
#include <stdio.h>

enum { FILES_MAX = 64, THREADS_MAX = 4, STREAMS_MAX = 8, WARM_ROUNDS = 4, COLD_ROUNDS = 4, SEED_STRIDE = 1000 };

static const uint64_t all_bytes = 512 * MIB;

/* Each thread reads `streams` runs in turn, a step of each, and then as many others. That is a round. */
struct pattern {
	const char *drive;
	uint64_t seed;
	unsigned files, threads, streams, rounds;
	uint64_t step_bytes, buffer_bytes, gap_bytes;
	unsigned steps; /* of a run */
	bool varied;	/* runs have up to twice as many steps, or fewer */
	bool backward, from_start;
	nanos thinking; /* after each step */
};

static uint64_t draw_between(struct dice *dice, uint64_t least, uint64_t most)
{
	return (uint64_t)((double)least * pow((double)most / (double)least, (double)dice_below(dice, 1001) / 1000));
}

static struct pattern draw_pattern(uint64_t seed)
{
	static const char *const drives[] = {"desktop", "budget", "laptop", "nearline"};
	struct dice dice = {seed};
	struct pattern pattern = {.drive = drives[dice_below(&dice, COUNT_OF(drives))], .seed = seed};
	pattern.from_start = dice_one_in(&dice, 4);
	pattern.files = pattern.from_start ? FILES_MAX : 1U << dice_below(&dice, 5);
	pattern.threads = dice_one_in(&dice, 3) ? 2 + (unsigned)dice_below(&dice, THREADS_MAX - 1) : 1;
	pattern.streams =
		dice_one_in(&dice, 3) ? 2 + (unsigned)dice_below(&dice, STREAMS_MAX / pattern.threads - 1) : 1;
	pattern.step_bytes = round_up(draw_between(&dice, 4 * KIB, 2 * MIB), dice_one_in(&dice, 4) ? 1 : BLOCK_BYTES);
	pattern.buffer_bytes = dice_one_in(&dice, 4) ? draw_between(&dice, 4 * KIB, 128 * KIB) : pattern.step_bytes;
	pattern.gap_bytes = dice_one_in(&dice, 3) ? draw_between(&dice, 4 * KIB, 4 * MIB) : 0;
	pattern.backward = !pattern.from_start && dice_one_in(&dice, 4);
	pattern.varied = dice_one_in(&dice, 2);
	pattern.thinking = dice_one_in(&dice, 4) ? (nanos)draw_between(&dice, 100 * MICROSECOND, 5 * MILLISECOND) : 0;
	uint64_t span = MIN(all_bytes / pattern.files / 2, 32 * MIB) / (pattern.step_bytes + pattern.gap_bytes);
	uint64_t at_once = (uint64_t)pattern.threads * pattern.streams;
	uint64_t most = CLAMP(MIN(span, 12 * MIB / at_once / pattern.step_bytes), 1, 256);
	pattern.steps = (unsigned)draw_between(&dice, 1, most);
	pattern.rounds =
		(unsigned)CLAMP(128 * MIB / at_once / pattern.steps / pattern.step_bytes, 16, 100 / at_once + 16);
	return pattern;
}

struct run {
	struct read_place place;
	uint64_t start;
	unsigned steps;
};

static struct run begin_run(struct machine *machine, const struct pattern *pattern, struct dice *dice, uint32_t thread)
{
	char path[16];
	snprintf(path, sizeof path, "%u", (unsigned)dice_below(dice, pattern->files));
	struct run run = {.place = {machine, file_open(machine, path), 100 + thread}, .steps = pattern->steps};
	if (pattern->varied)
		run.steps = 1 + (unsigned)dice_below(dice, 2 * pattern->steps - 1);
	uint64_t room = run.place.inode->size - run.steps * (pattern->step_bytes + pattern->gap_bytes);
	run.start = pattern->from_start ? 0 : round_down(dice_below(dice, room + 1), BLOCK_BYTES);
	return run;
}

static void run_thread(struct machine *machine, unsigned thread, void *context)
{
	const struct pattern *pattern = context;
	struct dice dice = {pattern->seed * THREADS_MAX + thread};
	for (unsigned round = 0; round < pattern->rounds; round++) {
		struct run runs[STREAMS_MAX];
		for (unsigned index = 0; index < pattern->streams; index++)
			runs[index] = begin_run(machine, pattern, &dice, thread);
		for (unsigned step = 0; step < 2 * pattern->steps; step++) {
			for (struct run *run = runs; run < runs + pattern->streams; run++) {
				if (step >= run->steps)
					continue;
				uint64_t place = pattern->backward ? run->steps - 1 - step : step;
				kernel_read_run(&run->place,
						run->start + place * (pattern->step_bytes + pattern->gap_bytes),
						pattern->step_bytes, pattern->buffer_bytes);
				runtime_pause(machine->runtime, pattern->thinking);
			}
		}
		for (unsigned index = 0; index < pattern->streams; index++)
			file_close(machine, runs[index].place.inode);
	}
}

/* The heads of the files may fit in the cache, and a few chance misses would then decide the time. */
static void run_pattern(struct machine *machine, struct pattern pattern)
{
	unsigned passes = pattern.from_start ? pattern.rounds / COLD_ROUNDS : 1;
	pattern.rounds /= passes;
	for (unsigned pass = 0; pass < passes; pass++, pattern.seed += SEED_STRIDE) {
		machine_run(machine, pattern.threads, run_thread, &pattern);
		if (pattern.from_start)
			cache_drop_clean(&machine->fs->cache);
	}
}

/* Until the disk has done all that it was asked. The first rounds, from which readahead learns, do not count. */
static double time_pattern(struct machine *machine, struct pattern pattern, uint64_t window_bytes)
{
	machine->options.readahead.window_bytes = window_bytes;
	machine_remount(machine);
	/* A program that reads all over some files keeps them open. */
	struct inode *kept[FILES_MAX];
	unsigned kept_count = pattern.from_start ? 0 : pattern.files;
	for (unsigned file = 0; file < kept_count; file++) {
		char path[16];
		snprintf(path, sizeof path, "%u", file);
		kept[file] = file_open(machine, path);
	}
	struct pattern warm = pattern;
	warm.rounds = WARM_ROUNDS;
	warm.seed = ~pattern.seed;
	run_pattern(machine, warm);
	nanos start = runtime_now(machine->runtime);
	run_pattern(machine, pattern);
	for (unsigned file = 0; file < kept_count; file++)
		file_close(machine, kept[file]);
	while (pool_queue(machine->fs->pool, 0)->in_flight)
		runtime_pause(machine->runtime, MILLISECOND);
	return (double)(runtime_now(machine->runtime) - start) / SECOND;
}

TEST_SEEDS(readahead_never_costs_much_more_than_none, 40)
{
	struct pattern pattern = draw_pattern(seed);
	/* So small that what is fetched in vain seldom helps a later run by chance. */
	struct machine *machine =
		machine_start((struct plan){.drive = pattern.drive, .disk_bytes = 400 * GIB, .cache_bytes = 64 * MIB});
	for (unsigned file = 0; file < pattern.files; file++) {
		char path[16];
		snprintf(path, sizeof path, "%u", file);
		file_make(machine, path, 0, all_bytes / pattern.files);
	}
	double with_none = time_pattern(machine, pattern, 0),
	       with_auto = time_pattern(machine, pattern, READAHEAD_AUTO);
	/*
	 * Rival threads that read heads of varied length are the worst case. Each that outgrows the first guess pays a
	 * seek for the rest, while without readahead the drive stays with one reader, whose next request is always the
	 * nearest.
	 */
	EXPECT_BETWEEN(with_auto / with_none, 0,
		       pattern.from_start && pattern.varied && pattern.threads > 1 ? 1.25 : 1.15);
	machine_stop(machine);
}
