/* Many readers at once: of scattered chunks, of slow streams, and of mapped files. All times are simulated. */
#include "jobs.h"
#include "kernel.h"

#include <fcntl.h>
#include <stdio.h>

static struct inode *open_number(struct machine *machine, unsigned number)
{
	char path[16];
	snprintf(path, sizeof path, "%u", number);
	return file_open(machine, path);
}

static double seconds_since(struct machine *machine, nanos start)
{
	return to_seconds(runtime_now(machine->runtime) - start);
}

static double times_read(struct machine *machine, const struct medium_counters *before, uint64_t bytes)
{
	return (double)((machine_counters(machine).blocks_read - before->blocks_read) * BLOCK_BYTES) / (double)bytes;
}

/* Chunks */

enum { CHUNKS = 200, SHARDS = 20, SHORT_READS_MAX = 64 };

struct fetching {
	const char *drive;
	unsigned workers;
	uint64_t chunk_bytes, disk_bytes;
	double positioning_max; /* for each chunk, as a share of an average seek and half a revolution */
	nanos short_period;	/* if not 0, one more task reads a block this often */

	struct chunk {
		unsigned shard;
		uint64_t offset;
	} chunks[CHUNKS + SHORT_READS_MAX];
	unsigned taken, short_reads;
	nanos longest_wait, short_waits[SHORT_READS_MAX];
};

static nanos read_chunk(struct machine *machine, unsigned thread, struct chunk chunk, uint64_t bytes)
{
	nanos start = runtime_now(machine->runtime);
	struct read_place place = {machine, open_number(machine, chunk.shard), 1 + thread,
				   .limit_bytes = chunk.offset + bytes};
	kernel_read(&place, chunk.offset, bytes);
	file_close(machine, place.inode);
	return runtime_now(machine->runtime) - start;
}

static void fetch_chunks(struct machine *machine, unsigned thread, void *context)
{
	struct fetching *job = context;
	while (thread < job->workers && job->taken < CHUNKS) {
		nanos wait = read_chunk(machine, thread, job->chunks[job->taken++], job->chunk_bytes);
		job->longest_wait = MAX(job->longest_wait, wait);
	}
	for (; thread == job->workers && job->taken < CHUNKS && job->short_reads < SHORT_READS_MAX;
	     job->short_reads++) {
		runtime_pause(machine->runtime, job->short_period);
		job->short_waits[job->short_reads] =
			read_chunk(machine, thread, job->chunks[CHUNKS + job->short_reads], BLOCK_BYTES);
	}
}

/* The shards cover four fifths of the disk. Only the chunks that will be read are written. */
static struct machine *make_shards(struct fetching *job)
{
	struct machine *machine = machine_start(
		(struct plan){.drive = job->drive, .disk_bytes = job->disk_bytes, .cache_bytes = 64 * MIB});
	uint64_t slots = job->disk_bytes * 4 / 5 / SHARDS / job->chunk_bytes;
	struct inode *shards[SHARDS];
	for (unsigned shard = 0; shard < SHARDS; shard++) {
		shards[shard] = open_number(machine, shard);
		EXPECT_OK(fs_fallocate(machine->fs, shards[shard], 0, 0, slots * job->chunk_bytes));
	}
	for (unsigned index = 0; index < COUNT_OF(job->chunks); index++) {
		struct chunk *chunk = &job->chunks[index];
		chunk->shard = (unsigned)dice_below(&machine->dice, SHARDS);
		chunk->offset = dice_below(&machine->dice, slots) * job->chunk_bytes;
		pattern_write(machine, shards[chunk->shard], 0, chunk->offset,
			      index < CHUNKS ? job->chunk_bytes : BLOCK_BYTES);
	}
	for (unsigned shard = 0; shard < SHARDS; shard++)
		file_close(machine, shards[shard]);
	machine_remount(machine);
	return machine;
}

static double average_access(const struct machine *machine)
{
	const struct drive_spec *drive = machine->media[0]->drive;
	return drive->seek_average + drive->overhead + drive->revolution / 2;
}

static const struct fetching fetchings[] = {
	{"desktop", 16, MIB, 1800 * GIB, 0.54},	  {"budget", 16, MIB, 1800 * GIB, 0.6},
	{"nearline", 16, MIB, 1800 * GIB, 0.38},  {"desktop", 4, 512 * KIB, 1800 * GIB, 0.7},
	{"desktop", 8, 960 * KIB, 8 * GIB, 0.33},
};

TEST_EACH(independent_chunks_are_sorted_and_queued, COUNT_OF(fetchings))
{
	struct fetching job = fetchings[row];
	struct machine *machine = make_shards(&job);
	struct medium_counters before = machine_counters(machine);
	nanos start = runtime_now(machine->runtime);
	machine_run(machine, job.workers, fetch_chunks, &job);
	double each = seconds_since(machine, start) / CHUNKS;
	double transfer = (double)job.chunk_bytes / drive_rate_at(machine->media[0]->drive, job.disk_bytes * 2 / 5);
	EXPECT_BETWEEN((each - transfer) / average_access(machine), 0, job.positioning_max);
	EXPECT_BETWEEN(machine_counters(machine).seeks - before.seeks, 0, CHUNKS + 5);
	EXPECT_BETWEEN(times_read(machine, &before, CHUNKS * job.chunk_bytes), 0.98, 1.02);
	EXPECT_BETWEEN(to_seconds(job.longest_wait) / (job.workers * each), 0, 3);
	machine_stop(machine);
}

TEST_EACH(short_reads_wait_about_one_seek_beside_chunks, 3)
{
	struct fetching job = fetchings[row];
	job.short_period = (1 + 2 * row) * 50 * MILLISECOND;
	struct machine *machine = make_shards(&job);
	machine_run(machine, job.workers + 1, fetch_chunks, &job);
	/* The first two show how often they come. */
	nanos total = 0;
	for (unsigned index = 2; index < job.short_reads; index++)
		total += job.short_waits[index];
	EXPECT_BETWEEN(to_seconds(total) / (job.short_reads - 2) / average_access(machine), 0, 1.5);
	machine_stop(machine);
}

/* Columns */

enum { GROUPS = 30, GROUP_COLUMNS = 12, COLUMN_BYTES = 700000 };

static const uint64_t wanted_columns[] = {1, 4, 9};

static void read_columns(struct machine *machine, unsigned thread, void *context)
{
	for (unsigned *taken = context; *taken < GROUPS * COUNT_OF(wanted_columns);) {
		uint64_t index = (*taken)++;
		uint64_t column = index / COUNT_OF(wanted_columns) * GROUP_COLUMNS +
				  wanted_columns[index % COUNT_OF(wanted_columns)];
		read_chunk(machine, thread, (struct chunk){0, column * COLUMN_BYTES}, COLUMN_BYTES);
	}
}

TEST_EACH(some_columns_of_a_table_are_foreseen_whichever_threads_read_them, 3)
{
	const uint64_t wanted = GROUPS * COUNT_OF(wanted_columns) * COLUMN_BYTES;
	struct machine *machine =
		machine_start((struct plan){.drive = "desktop", .disk_bytes = 400 * GIB, .cache_bytes = 128 * MIB});
	file_make(machine, "0", 0, (uint64_t)GROUPS * GROUP_COLUMNS * COLUMN_BYTES);
	machine_remount(machine);
	struct inode *kept_open = open_number(machine, 0);
	struct medium_counters before = machine_counters(machine);
	nanos start = runtime_now(machine->runtime);
	machine_run(machine, 1 + 3 * row, read_columns, &(unsigned){0});
	const struct detector_stats *strides = &machine->fs->cache.stats.detectors[DETECTOR_stride];
	EXPECT_BETWEEN((double)(strides->readahead_used * BLOCK_BYTES) / (double)wanted, 0.7, 1);
	EXPECT_BETWEEN(times_read(machine, &before, wanted), 1, 1.1);
	EXPECT_BETWEEN(machine_counters(machine).reads - before.reads, 1, GROUPS * COUNT_OF(wanted_columns) + 10);
	EXPECT_BETWEEN((double)wanted / seconds_since(machine, start) / platter_rate(machine), 0.4, 1);
	file_close(machine, kept_open);
	machine_stop(machine);
}

/* Slow streams */

struct crowd {
	const char *drive;
	unsigned readers, seconds;
	uint64_t rate, cache_bytes;
	nanos arriving;
	bool shuffled; /* they come in no order, and each opens its file only then */

	nanos start, worst_lag;
};

static void play(struct machine *machine, unsigned index, void *context)
{
	const uint64_t piece = 128 * KIB;
	struct crowd *crowd = context;
	nanos due = crowd->start + crowd->arriving * index / crowd->readers;
	runtime_pause(machine->runtime, crowd->shuffled ? due - crowd->start : 0);
	struct read_place place = {machine, open_number(machine, crowd->shuffled ? index * 37 % crowd->readers : index),
				   1 + index};
	for (uint64_t offset = 0; offset < crowd->rate * crowd->seconds; offset += piece) {
		runtime_pause(machine->runtime, MAX(due - runtime_now(machine->runtime), 0));
		kernel_read(&place, offset, piece);
		crowd->worst_lag = MAX(crowd->worst_lag, runtime_now(machine->runtime) - due);
		due += (nanos)(piece * SECOND / crowd->rate);
	}
	file_close(machine, place.inode);
}

static const struct crowd crowds[] = {
	{"desktop", 200, 7, 384 * KIB, GIB, 5 * SECOND},
	{"budget", 50, 12, 384 * KIB, 256 * MIB, 2 * SECOND, true},
	{"nearline", 40, 5, 1500 * KIB, GIB, SECOND, true},
};

TEST_EACH(slow_readers_who_arrive_in_a_crowd_are_not_late, COUNT_OF(crowds))
{
	struct crowd crowd = crowds[row];
	struct machine *machine = machine_start(
		(struct plan){.drive = crowd.drive, .disk_bytes = 1000 * GIB, .cache_bytes = crowd.cache_bytes});
	for (unsigned file = 0; file < crowd.readers; file++) {
		struct inode *inode = open_number(machine, file);
		EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, 4 * GIB));
		pattern_write(machine, inode, 0, 0, crowd.rate * crowd.seconds * 5 / 3);
		file_close(machine, inode);
	}
	machine_remount(machine);
	struct medium_counters before = machine_counters(machine);
	crowd.start = runtime_now(machine->runtime);
	machine_run(machine, crowd.readers, play, &crowd);
	EXPECT_BETWEEN(to_seconds(crowd.worst_lag), 0, 1);
	EXPECT_BETWEEN(machine_counters(machine).seeks - before.seeks, 0, 5 * crowd.readers);
	machine_stop(machine);
}

/* Mapped files */

enum { FILES_MAX = 32 };

struct mining {
	const char *drive;
	unsigned files, records;
	uint64_t record_bytes, cache_bytes;
	double share_min; /* of the platter's rate */
	unsigned seeks_max;
	bool backward;
};

static const struct mining minings[] = {
	{"desktop", 32, 12, 937 * KIB, 128 * MIB, 0.72, 95},
	{"budget", 32, 12, 937 * KIB, 128 * MIB, 0.72, 95},
	{"nearline", 8, 8, 3000 * KIB, 128 * MIB, 0.8, 16},
	{"desktop", 16, 40, 300 * KIB, 32 * MIB, 0.6, 100},
	{"desktop", 1, 30, 4 * MIB, 64 * MIB, 0.85, 10},
	{"desktop", 32, 12, 937 * KIB, 128 * MIB, 0.72, 95, true},
	{"nearline", 8, 8, 3000 * KIB, 128 * MIB, 0.8, 16, true},
	{"desktop", 1, 30, 4 * MIB, 64 * MIB, 0.85, 10, true},
};

TEST_EACH(records_copied_from_mapped_files_in_turn_keep_the_disk_streaming, COUNT_OF(minings))
{
	struct mining job = minings[row];
	uint64_t size = job.records * job.record_bytes;
	struct machine *machine = machine_start(
		(struct plan){.drive = job.drive, .disk_bytes = 400 * GIB, .cache_bytes = job.cache_bytes});
	for (unsigned file = 0; file < job.files; file++) {
		struct inode *inode = open_number(machine, file);
		pattern_write(machine, inode, 0, 0, size);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		file_close(machine, inode);
	}
	machine_remount(machine);
	struct mapping mappings[FILES_MAX];
	for (unsigned file = 0; file < job.files; file++)
		mappings[file] = (struct mapping){{machine, open_number(machine, file), 1}};
	struct medium_counters before = machine_counters(machine);
	nanos start = runtime_now(machine->runtime);
	for (uint64_t offset = 0; offset < size; offset += job.record_bytes)
		for (unsigned file = 0; file < job.files; file++)
			kernel_copy_mapped(&mappings[file], offset, job.record_bytes, job.backward);
	EXPECT_BETWEEN((double)(job.files * size) / seconds_since(machine, start) / platter_rate(machine),
		       job.share_min, 1);
	EXPECT_BETWEEN(machine_counters(machine).seeks - before.seeks, 0, job.seeks_max);
	EXPECT_BETWEEN(times_read(machine, &before, job.files * size), 1, 1.02);
	for (unsigned file = 0; file < job.files; file++) {
		file_close(machine, mappings[file].place.inode);
		free(mappings[file].pages);
	}
	machine_stop(machine);
}
