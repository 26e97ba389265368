/* Study 4: what five habits of reading and writing cost in time and in energy. */
#include "workload.h"

#include "disk/energy.h"

#include <fcntl.h>
#include <math.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#define PROCESSOR_COLUMN                                                       \
	{                                                                      \
		"processor_joules_per_gb", "of that, processor", .decimals = 1 \
	}
#define COST_COLUMNS \
	{"mb_per_s", "MB/s", ROLE_Y, 1}, {"joules_per_gb", "estimated J per GB", ROLE_Y, 1}, PROCESSOR_COLUMN

static const struct table block_sizes = {
	"blocks",
	"Study 4: one file read in order, by request size",
	.columns = {{"request_bytes", "request", ROLE_X, AS_SIZE}, COST_COLUMNS},
};

static const struct table appends = {
	"fragments",
	"Study 4: a file that was appended in turn with another, read back",
	.columns = {{"file", "file", ROLE_SERIES}, {"fragments", "fragments"}, COST_COLUMNS},
};

static const struct table queuing = {
	"queuing",
	"Study 4: random 64 KiB reads",
	.columns = {{"reads", "reads", ROLE_SERIES}, COST_COLUMNS},
};

static const struct table threads = {
	"threads",
	"Study 4: a job on two files that is 59% computation",
	.columns = {{"threads", "threads", ROLE_SERIES}, {"seeks", "seeks"}, COST_COLUMNS},
};

static const struct table player = {
	"player",
	"Study 4: a player that reads 40 KB a second (the pauses between reads are skipped, and counted)",
	.columns = {{"player", "player", ROLE_SERIES},
		    {"playing_s", "playing s"},
		    {"bursts", "bursts of I/O", ROLE_Y},
		    {"resting_percent", "resting %"},
		    {"spin_ups", "spin-ups"},
		    {"processor_s", "processor s", .decimals = 1},
		    {"watts", "estimated W", ROLE_Y, 2}},
};

static const struct table logger = {
	"logger",
	"Study 4: a small write every 15 s that is not synced, on a disk that may sleep after 5 s",
	.columns = {{"options", "options", ROLE_SERIES},
		    {"spin_ups", "spin-ups"},
		    {"asleep_percent", "asleep %", ROLE_Y},
		    {"watts", "estimated W", ROLE_Y, 2}},
};

static double joules_of(const struct meter *meter)
{
	struct drive_use use = {meter->seconds * meter->disks, meter->busy_seconds, meter->asleep_seconds,
				meter->spin_ups};
	return energy_of_drive(use) + energy_of_processor(meter->processor_seconds);
}

static void report_cost(const struct table *table, json_t *row, struct outcome outcome)
{
	double gigabytes = (double)outcome.bytes / 1e9;
	json_object_update_new(row, json_pack("{so so so so}", "mb_per_s", rate_of(outcome), "joules_per_gb",
					      figure(joules_of(&outcome.meter) / gigabytes), "processor_joules_per_gb",
					      figure(energy_of_processor(outcome.meter.processor_seconds) / gigabytes),
					      "seeks", figure(outcome.meter.seeks)));
	report_row(table, row);
}

/* Returns the rate of the largest requests. */
static double vary_block_size(const struct files *files)
{
	static const uint64_t sizes[] = {1, 16, 256, 2 * KIB, 8 * KIB, 64 * KIB, MIB};
	struct outcome outcome;
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		progress("reading", (double)i / COUNT_OF(sizes));
		outcome = measure_cold(read_in_turn,
				       &(struct reading){files, 0, 1, sizes[i], .limit_seconds = scaled_seconds(1)});
		report_cost(&block_sizes, json_pack("{sI}", "request_bytes", sizes[i]), outcome);
	}
	report_table(&block_sizes);
	return (double)outcome.bytes / outcome.meter.seconds;
}

/* Fragments */

static void read_back(const struct files *files, const char *name)
{
	struct outcome outcome = measure_cold(read_in_turn, &(struct reading){files, 0, 1, 128 * KIB});
	report_cost(&appends,
		    json_pack("{ss so}", "file", name, "fragments", figure(daemon_fragments(files->paths[0]))),
		    outcome);
}

static void append_and_read(const char *name, bool reserved, bool speculation_off)
{
	struct files files = files_name("appended", 2, scaled(128 * MIB));
	files_reserve(&files, reserved ? files.size : 4 * KIB, FALLOC_FL_KEEP_SIZE);
	for (unsigned i = 0; speculation_off && i < files.count; i++)
		daemon_limit_preallocation(files.paths[i]);
	files_append_in_turn(&files);
	read_back(&files, name);
	if (speculation_off) {
		daemon_defragment(files.paths[0]);
		read_back(&files, "the same, defragmented");
	}
	files_discard(&files);
}

static void vary_preallocation(void)
{
	if (target.platterfs)
		append_and_read("no preallocation", false, true);
	append_and_read("the filesystem's default", false, false);
	append_and_read("with fallocate", true, false);
	report_table(&appends);
}

/* Queuing */

struct scatter {
	const struct reading *reading;
	uint64_t total;
	_Atomic uint64_t taken;
};

static void read_scattered(void *context, unsigned thread)
{
	struct scatter *scatter = context;
	const struct files *files = scatter->reading->files;
	uint64_t bytes = MIN(scatter->reading->request_bytes, files->size);
	void *buffer = allocate(bytes);
	for (uint64_t random; (random = scatter->taken++) < scatter->total;) {
		struct handle handle = handle_open(files, (unsigned)random_below(&random, files->count), O_RDONLY);
		posix_fadvise(handle.descriptor, 0, 0, POSIX_FADV_RANDOM);
		handle_read(&handle, buffer, random_below(&random, files->size / bytes) * bytes, bytes);
		handle_close(&handle);
	}
	free(buffer);
}

/* The same reads at any depth, which is `count` here. */
static uint64_t read_queued(const struct reading *reading)
{
	struct scatter scatter = {reading, scaled_count(200)};
	in_threads(reading->count, read_scattered, &scatter);
	return scatter.total * MIN(reading->request_bytes, reading->files->size);
}

static void vary_depth(const struct files *files)
{
	progress("reading at random", 0);
	report_cost(&queuing, json_pack("{ss}", "reads", "one at a time"),
		    measure_cold(read_queued, &(struct reading){files, 0, 1, 64 * KIB}));
	report_cost(&queuing, json_pack("{ss}", "reads", "32 queued"),
		    measure_cold(read_queued, &(struct reading){files, 0, 32, 64 * KIB}));
	report_table(&queuing);
}

/* Threads */

struct pipeline {
	const struct reading *reading;
	sem_t fetched;
	uint64_t pieces;
	_Atomic uint64_t taken;
};

static void fetch_all(struct pipeline *pipeline)
{
	const struct reading *reading = pipeline->reading;
	void *buffer = allocate(reading->request_bytes);
	for (unsigned i = 0; i < reading->files->count; i++) {
		struct handle handle = handle_open(reading->files, i, O_RDONLY);
		for (uint64_t offset = 0; offset < reading->files->size; offset += reading->request_bytes) {
			handle_read(&handle, buffer, offset,
				    MIN(reading->request_bytes, reading->files->size - offset));
			sem_post(&pipeline->fetched);
		}
		handle_close(&handle);
	}
	free(buffer);
}

static void work_in_pipeline(void *context, unsigned thread)
{
	struct pipeline *pipeline = context;
	if (thread == 0)
		fetch_all(pipeline);
	while (thread > 0 && pipeline->taken++ < pipeline->pieces) {
		while (sem_wait(&pipeline->fetched))
			continue;
		compute(pipeline->reading->compute_seconds);
	}
}

static uint64_t read_for_two_workers(const struct reading *reading)
{
	const struct files *files = reading->files;
	struct pipeline pipeline = {reading, .pieces = files->count * divide_up(files->size, reading->request_bytes)};
	sem_init(&pipeline.fetched, false, 0);
	in_threads(3, work_in_pipeline, &pipeline);
	sem_destroy(&pipeline.fetched);
	return files->count * files->size;
}

static void vary_threads(const struct files *files, double rate)
{
	static const double computing_share = 0.59;
	static const struct {
		const char *name;
		uint64_t (*read)(const struct reading *);
	} designs[] = {{"one", read_one_by_one},
		       {"two, each reads", read_at_once},
		       {"two, a third reads", read_for_two_workers}};
	struct reading reading = {files, .request_bytes = 64 * KIB};
	reading.compute_seconds = (double)reading.request_bytes / rate * computing_share / (1 - computing_share);
	for (size_t i = 0; i < COUNT_OF(designs); i++) {
		progress("reading and computing", (double)i / COUNT_OF(designs));
		report_cost(&threads, json_pack("{ss}", "threads", designs[i].name),
			    measure_cold(designs[i].read, &reading));
	}
	report_table(&threads);
}

/* The player. Its file lasts 25 minutes, so it plays a second's worth, lets the disk finish, and skips the pause. */

enum { PLAYED_BYTES_PER_SECOND = 40000, PLAYER_REQUEST_BYTES = 2000, PLAYER_SPINDOWN_SECONDS = 10 };

static struct meter meter_when_quiet(const struct meter *before)
{
	static const double quiet_seconds = 0.002, patience_seconds = 2;
	struct meter last = *before, now = meter_read();
	double deadline = now.seconds + patience_seconds;
	while ((now.in_flight > 0 || now.commands > last.commands) && now.seconds < deadline) {
		sleep_until(now.seconds + quiet_seconds);
		last = now;
		now = meter_read();
	}
	return now;
}

static void play(const struct files *files, const char *name, bool buffered)
{
	target_go_cold();
	struct meter start = meter_read(), last = start;
	if (buffered)
		read_in_turn(&(struct reading){files, .request_bytes = MIB});
	struct handle handle = handle_open(files, 0, O_RDONLY);
	char buffer[PLAYER_REQUEST_BYTES];
	double playing = 0, idle = 0, resting = 0, bursts = 0, spin_ups = 0;
	for (uint64_t offset = 0; offset < files->size;) {
		progress(NULL, (double)offset / (double)files->size);
		for (uint64_t end = MIN(offset + PLAYED_BYTES_PER_SECOND, files->size); offset < end;
		     offset += sizeof buffer)
			handle_read(&handle, buffer, offset, MIN(sizeof buffer, end - offset));
		struct meter now = meter_when_quiet(&last);
		bursts += now.commands > last.commands;
		spin_ups += now.commands > last.commands && idle >= PLAYER_SPINDOWN_SECONDS;
		idle = now.commands > last.commands ? 0 : idle + 1;
		resting += idle >= PLAYER_SPINDOWN_SECONDS;
		playing++;
		last = now;
	}
	handle_close(&handle);
	struct meter used = meter_since(&start);
	bool known = !isnan(used.busy_seconds);
	used.seconds = playing;
	used.spin_ups = spin_ups;
	used.busy_seconds += spin_ups * SPIN_UP_SECONDS;
	used.asleep_seconds = MAX(resting - spin_ups * SPIN_UP_SECONDS, 0) + playing * (used.disks - 1);
	report_row(&player, json_pack("{ss sf so so so so so}", "player", name, "playing_s", playing, "bursts",
				      figure(known ? bursts : NAN), "resting_percent",
				      figure(known ? 100 * resting / playing : NAN), "spin_ups",
				      figure(known ? spin_ups : NAN), "processor_s", figure(used.processor_seconds),
				      "watts", figure(joules_of(&used) / playing)));
}

static void vary_player(void)
{
	struct files files = files_make(1, scaled(60000000), 0);
	progress("playing", 0);
	play(&files, "reads 2 KB at a time", false);
	play(&files, "buffers the file", true);
	if (target.platterfs) {
		daemon_tune("power", "save");
		play(&files, "2 KB, with power=save", false);
		daemon_untune();
		daemon_tune("readahead", "128K");
		play(&files, "2 KB, with readahead=128K", false);
		daemon_untune();
	}
	report_table(&player);
	files_discard(&files);
}

/* The logger runs by the clock, and the disk really spins down. */

enum { LOGGER_WRITES = 4, LOGGER_PERIOD_SECONDS = 15, LOGGER_SPINDOWN_SECONDS = 5 };

static void log_slowly(const char *name, const char *power, unsigned spindown_seconds)
{
	static const char line[] = "nothing has happened\n";
	char *path = text_of("%s/log", target.workspace), *spindown = text_of("%u", spindown_seconds);
	int log = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (log < 0)
		fail_system("create", path);
	target_go_cold();
	daemon_tune("power", power);
	daemon_tune("spindown", spindown);
	target_standby(spindown_seconds);
	struct meter start = meter_read();
	for (unsigned count = 1; count <= LOGGER_WRITES; count++) {
		progress(NULL, (double)(count - 1) / LOGGER_WRITES);
		if (write(log, line, strlen(line)) < 0)
			fail_system("write to", path);
		sleep_until(start.seconds + count * scaled_seconds(LOGGER_PERIOD_SECONDS));
	}
	/* What has gathered costs its spin-up too. */
	target_sync();
	struct meter used = meter_since(&start);
	target_standby(0);
	daemon_untune();
	report_row(&logger, json_pack("{ss so so so}", "options", name, "spin_ups", figure(used.spin_ups),
				      "asleep_percent", figure(100 * used.asleep_seconds / (used.seconds * used.disks)),
				      "watts", figure(joules_of(&used) / used.seconds)));
	close(log);
	free(spindown);
	free(path);
}

static void vary_logger(void)
{
	progress("logging", 0);
	log_slowly("spindown=off", "normal", 0);
	log_slowly("spindown=5", "normal", LOGGER_SPINDOWN_SECONDS);
	log_slowly("spindown=5,power=save", "save", LOGGER_SPINDOWN_SECONDS);
	report_table(&logger);
}

void experiment_power(void)
{
	target_open();
	struct files files = files_make(2, scaled(128 * MIB), 0);
	double rate = vary_block_size(&files);
	vary_threads(&files, rate);
	files_discard(&files);

	files = files_make(16, scaled(16 * MIB), 0);
	vary_depth(&files);
	files_discard(&files);
	vary_preallocation();
	vary_player();
	if (target.platterfs)
		vary_logger();
}
