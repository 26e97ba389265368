/* What synced writes cost, and what they cost others, on the emulated drives. All times are simulated. */
#include "jobs.h"

enum { PAGE = 8 * KIB };

static struct machine *start(const char *drive, uint64_t cache_bytes)
{
	return machine_start((struct plan){.disk_bytes = 1800 * GIB, .drive = drive, .cache_bytes = cache_bytes});
}

static struct inode *cold_file(struct machine *machine, const char *path, uint64_t bytes)
{
	file_make(machine, path, 0, bytes);
	machine_remount(machine);
	return file_open(machine, path);
}

static struct sched *sched_of(struct machine *machine)
{
	return &pool_queue(machine->fs->pool, 0)->sched;
}

static void forget_calibration(struct machine *machine)
{
	model_init(&sched_of(machine)->model, &(struct calibration){0}, machine->media[0]->blocks);
}

static double seconds_since(struct machine *machine, nanos start)
{
	return to_seconds(runtime_now(machine->runtime) - start);
}

/* A write of zeros that takes as long as one through FUSE does. */
static void write_at(struct machine *machine, struct inode *inode, uint64_t offset, uint64_t bytes)
{
	runtime_pause(machine->runtime, 40 * MICROSECOND + (nanos)bytes * 3 / 2);
	pattern_write(machine, inode, 0, offset, bytes);
}

static void write_pages(struct machine *machine, struct inode *inode, unsigned pages)
{
	while (pages--)
		write_at(machine, inode, dice_below(&machine->dice, inode->size / PAGE) * PAGE, PAGE);
}

/* Writing the pages in place, with one flush, would give 80 commits and 6,200 pages a second. */
TEST_EACH(the_log_keeps_up_with_a_drive_that_journals, 2)
{
	struct machine *machine = start("datacenter", GIB);
	struct inode *inode = cold_file(machine, "file", 256 * MIB);
	if (row)
		forget_calibration(machine);
	uint64_t flushes = machine_counters(machine).flushes;
	nanos began = runtime_now(machine->runtime);
	for (unsigned commit = 0; commit < 60; commit++) {
		write_pages(machine, inode, 16);
		EXPECT_OK(fs_fsync(machine->fs, inode));
	}
	EXPECT_BETWEEN(60 / seconds_since(machine, began), 80, 100);
	EXPECT_EQUAL(machine_counters(machine).flushes - flushes, 60);
	began = runtime_now(machine->runtime);
	write_pages(machine, inode, 3000);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_BETWEEN(3000 / seconds_since(machine, began), 6200, 20000);
	/* A periodic commit that comes between two syncs starts no sweep for the second to wait for. */
	write_pages(machine, inode, 100);
	runtime_pause(machine->runtime, 3 * SECOND);
	EXPECT_EQUAL(inode->file->unlogged, 0);
	EXPECT(inode->file->dirty > 3000);
	file_close(machine, inode);
	machine_stop(machine);
}

/* The first frame cannot know that another will follow, so the second waits for the platter. */
TEST(the_first_run_of_syncs_loses_one_revolution)
{
	struct machine *machine = start("desktop", GIB);
	struct inode *inode = cold_file(machine, "file", 64 * MIB);
	runtime_pause(machine->runtime, SECOND);
	unsigned slow = 0;
	for (unsigned commit = 0; commit < 20; commit++) {
		write_pages(machine, inode, 16);
		nanos began = runtime_now(machine->runtime);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		slow += commit &&
			runtime_now(machine->runtime) - began > model_revolution(&sched_of(machine)->model) / 2;
	}
	EXPECT_EQUAL(slow, 1);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(frames_lie_close_together_if_the_head_leaves_the_log_between_them)
{
	struct machine *machine = start("desktop", 64 * MIB);
	struct inode *inode = cold_file(machine, "file", 64 * MIB);
	struct log *log = &machine->fs->store.log;
	log->gap = 2 * MILLISECOND;
	uint64_t used = log->used_blocks;
	for (uint64_t turn = 0; turn < 50; turn++) {
		write_at(machine, inode, 0, BLOCK_BYTES);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		pattern_expect(machine, inode, 0, (50 - turn) * MIB, BLOCK_BYTES);
	}
	EXPECT_BETWEEN(log->used_blocks - used, 50, 100);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Large syncs through the log */

enum { SPARSE_PAGES = 200, SPARSE_STRIDE = MIB };

/* Returns how many of the pages a power cut would leave now. They are the first ones, and the file ends with them. */
static uint64_t count_surviving_pages(struct machine *left)
{
	medium_lose_cache(left->media[0]);
	machine_mount(left);
	struct inode *inode = file_open(left, "file");
	uint64_t pages = divide_up(inode->size, SPARSE_STRIDE);
	for (uint64_t page = 0; page < pages; page++)
		pattern_expect(left, inode, 1, page * SPARSE_STRIDE, MIN(PAGE, inode->size - page * SPARSE_STRIDE));
	file_close(left, inode);
	machine_stop(left);
	return pages;
}

struct snapshots {
	struct machine *machine, *copies[8];
	unsigned count;
};

static void copy_at_flush(void *context, struct medium *medium, const struct disk_command *command)
{
	struct snapshots *snapshots = context;
	if (command->op == DISK_FLUSH && snapshots->count < COUNT_OF(snapshots->copies))
		snapshots->copies[snapshots->count++] = machine_copy(snapshots->machine);
}

TEST(a_sync_that_takes_several_frames_leaves_no_gap_at_a_power_cut)
{
	struct machine *machine = machine_start(
		(struct plan){.disk_bytes = 400 * GIB, .drive = "desktop", .cache_bytes = GIB, .table_bytes = 2 * MIB});
	struct inode *inode = cold_file(machine, "file", 0);
	EXPECT_OK(fs_sync(machine->fs));
	runtime_pause(machine->runtime, SECOND); /* until the mount's reads are forgotten */
	for (uint64_t page = 0; page < SPARSE_PAGES; page++)
		pattern_write(machine, inode, 1, page * SPARSE_STRIDE, PAGE);
	struct snapshots snapshots = {machine};
	machine->media[0]->observer = copy_at_flush;
	machine->media[0]->observer_context = &snapshots;
	EXPECT_OK(fs_fsync(machine->fs, inode));
	machine->media[0]->observer = NULL;
	EXPECT_EQUAL(machine->fs->writer.stats.inline_syncs, 1);
	unsigned partial = 0;
	for (unsigned index = 0; index < snapshots.count; index++)
		partial += count_surviving_pages(snapshots.copies[index]) % SPARSE_PAGES > 0;
	EXPECT(partial);
	EXPECT_EQUAL(count_surviving_pages(machine_copy(machine)), SPARSE_PAGES);
	file_close(machine, inode);
	machine_stop(machine);
}

/* The file has pages all over `old_size`, then one past a hole, and past another hole a long run. */
TEST(a_sync_of_pages_and_a_long_run_leaves_no_gap_at_a_power_cut)
{
	const uint64_t old_size = 64 * MIB, lone_page = old_size + MIB, run = old_size + 2 * MIB, run_bytes = 3 * MIB;
	struct machine *machine = start("desktop", GIB);
	struct inode *inode = cold_file(machine, "file", old_size);
	EXPECT_OK(fs_sync(machine->fs));
	runtime_pause(machine->runtime, SECOND);
	for (uint64_t offset = 0; offset < old_size; offset += 2 * MIB)
		pattern_write(machine, inode, 1, offset, PAGE);
	pattern_write(machine, inode, 1, lone_page, PAGE);
	pattern_write(machine, inode, 1, run, run_bytes);
	struct snapshots snapshots = {machine};
	machine->media[0]->observer = copy_at_flush;
	machine->media[0]->observer_context = &snapshots;
	EXPECT_OK(fs_fsync(machine->fs, inode));
	machine->media[0]->observer = NULL;
	EXPECT_EQUAL(machine->fs->cache.inlined_pages, old_size / (2 * MIB) * BLOCKS_IN(PAGE));
	EXPECT_BETWEEN(snapshots.count, 2, COUNT_OF(snapshots.copies) - 1);
	snapshots.copies[snapshots.count++] = machine_copy(machine);
	for (unsigned index = 0; index < snapshots.count; index++) {
		struct machine *left = snapshots.copies[index];
		bool synced = index == snapshots.count - 1;
		medium_tear_cache(left->media[0]);
		machine_mount(left);
		struct inode *found = file_open(left, "file");
		if (synced || found->size > old_size)
			pattern_expect(left, found, 1, lone_page, PAGE);
		if (synced || found->size > run)
			pattern_expect(left, found, 1, run, run_bytes);
		for (uint64_t offset = 0; synced && offset < old_size; offset += 2 * MIB)
			pattern_expect(left, found, 1, offset, PAGE);
		file_close(left, found);
		machine_unmount(left);
		machine_expect_sound(left);
		machine_stop(left);
	}
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(a_program_that_reads_too_has_a_large_sync_written_in_place)
{
	struct machine *machine = start("desktop", GIB);
	struct inode *inode = cold_file(machine, "file", 128 * MIB);
	for (uint64_t turn = 5; turn; turn--) {
		runtime_pause(machine->runtime, 200 * MILLISECOND);
		pattern_expect(machine, inode, 0, turn * 20 * MIB, PAGE);
	}
	write_pages(machine, inode, 400);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_EQUAL(cache_unwritten_pages(&machine->fs->cache), 0);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(beside_a_reader_scattered_pages_are_committed_to_the_log_and_written_when_it_has_gone)
{
	struct machine *machine = start("desktop", GIB);
	struct inode *other = cold_file(machine, "other", 64 * MIB), *inode = file_open(machine, "file");
	for (uint64_t page = 0; page < SPARSE_PAGES; page++)
		pattern_write(machine, inode, 1, page * SPARSE_STRIDE, PAGE);
	for (nanos end = runtime_now(machine->runtime) + 5 * SECOND; runtime_now(machine->runtime) < end;) {
		pattern_expect(machine, other, 0, dice_below(&machine->dice, other->size / PAGE) * PAGE, PAGE);
		runtime_pause(machine->runtime, 50 * MILLISECOND);
	}
	EXPECT_EQUAL(machine->fs->cache.inlined_pages, SPARSE_PAGES * BLOCKS_IN(PAGE));
	EXPECT_EQUAL(count_surviving_pages(machine_copy(machine)), SPARSE_PAGES);
	runtime_pause(machine->runtime, 12 * SECOND);
	EXPECT_EQUAL(cache_unwritten_pages(&machine->fs->cache), 0);
	file_close(machine, inode);
	file_close(machine, other);
	machine_stop(machine);
}

/* Learning the drive */

TEST_EACH(flushes_show_their_fixed_cost_and_whether_the_drive_journals, 4)
{
	struct machine *machine = start((const char *[]){"datacenter", "nearline", "budget", "uncached"}[row], GIB);
	struct inode *inode = file_open(machine, "file");
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, 4 * GIB));
	EXPECT_OK(fs_truncate(machine->fs, inode, 4 * GIB));
	for (unsigned sync = 0; sync < 20; sync++) {
		write_at(machine, inode, 0, 100);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 20 * MILLISECOND));
	}
	runtime_pause(machine->runtime, 3 * SECOND);
	write_pages(machine, inode, 300);
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_BETWEEN(to_seconds(sched_of(machine)->pacer.flush) - machine->media[0]->drive->flush, 0, 0.003);
	EXPECT_EQUAL(sched_of(machine)->pacer.journals, row == 0);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(a_drive_that_journals_takes_scattered_writes_quickly_and_a_sync_beside_them_stays_quick)
{
	struct machine *machine = start("datacenter", GIB);
	struct inode *inode = file_open(machine, "0");
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, 4 * GIB));
	write_pages(machine, inode, 100);
	EXPECT_OK(fs_sync(machine->fs));
	struct load *jobs = jobs_create(2, 4 * GIB);
	jobs[0].writes = jobs[1].writes = jobs[1].syncs = true;
	jobs[0].request_bytes = jobs[0].piece_bytes = PAGE;
	jobs[1].request_bytes = 1000;
	jobs[1].period = 100 * MILLISECOND;
	jobs_run(machine, jobs, 2, 10 * SECOND);
	EXPECT_BETWEEN(job_rate(&jobs[0]) / PAGE, 800, 2000);
	EXPECT_BETWEEN(job_wait(&jobs[1], 0.9), 0, 50 * MILLISECOND);
	free(jobs);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Batch writers */

enum { WRITERS = 4, WRITER_BYTES = 160 * MIB };

struct scene {
	unsigned writers_left, syncs;
	nanos waited, ended;
};

static void sync_ten_times_a_second(struct machine *machine, struct scene *scene, struct inode *inode)
{
	for (nanos due = runtime_now(machine->runtime); scene->writers_left; scene->syncs++) {
		due += (nanos)dice_below(&machine->dice, 200 * MILLISECOND);
		runtime_pause(machine->runtime, MAX(0, due - runtime_now(machine->runtime)));
		nanos began = runtime_now(machine->runtime);
		write_at(machine, inode, inode->size, 1000);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		scene->waited += runtime_now(machine->runtime) - began;
	}
}

static void write_or_sync(struct machine *machine, unsigned index, void *context)
{
	struct scene *scene = context;
	struct inode *inode = file_open(machine, (char[]){(char)('a' + index), 0});
	if (index == WRITERS) {
		sync_ten_times_a_second(machine, scene, inode);
	} else {
		while (inode->size < WRITER_BYTES)
			write_at(machine, inode, inode->size, MIB);
		EXPECT_OK(fs_fsync(machine->fs, inode));
		scene->writers_left--;
		scene->ended = runtime_now(machine->runtime);
	}
	file_close(machine, inode);
}

/* Each sync takes the head away for two seeks and a flush, some 22 ms. One writer alone gets 97% of the platter. */
TEST_EACH(ten_syncs_a_second_cost_batch_writers_under_a_quarter_on_a_drive_with_slow_flushes, 2)
{
	struct machine *machine = start("budget", GIB);
	if (row)
		forget_calibration(machine);
	struct scene scene = {WRITERS};
	nanos began = runtime_now(machine->runtime);
	machine_run(machine, WRITERS + 1, write_or_sync, &scene);
	double rate = WRITERS * WRITER_BYTES / to_seconds(scene.ended - began);
	EXPECT_BETWEEN(rate / (0.97 * platter_rate(machine)), 0.75, 1);
	EXPECT_BETWEEN(scene.waited / scene.syncs, 0, 29 * MILLISECOND);
	machine_stop(machine);
}

/* As a qcow2 image grows: each sync has some new clusters, and some of the tables that lie among the older ones. */
TEST(data_that_passes_through_the_log_seldom_passes_through_the_tree)
{
	const uint64_t cluster = 64 * KIB;
	struct machine *machine = start("desktop", GIB);
	struct inode *inode = cold_file(machine, "image", 64 * MIB);
	uint64_t nodes = machine->fs->store.stats.node_writes, bytes = 0;
	for (unsigned sync = 0; sync < 100; sync++) {
		for (unsigned piece = 0; piece < 24; piece++, bytes += 2 * cluster) {
			write_at(machine, inode, inode->size, cluster);
			write_at(machine, inode, dice_below(&machine->dice, 64 * MIB / cluster) * cluster, cluster);
		}
		EXPECT_OK(fs_fsync(machine->fs, inode));
	}
	EXPECT_BETWEEN(machine->fs->writer.stats.inline_syncs, 80, 100);
	nodes = machine->fs->store.stats.node_writes - nodes;
	EXPECT_BETWEEN(nodes * store_node_bytes(&machine->fs->store), 1, bytes / 20);
	file_close(machine, inode);
	machine_stop(machine);
}

/* The same with few tables, which every sync changes again. */
TEST(a_sync_logs_its_scattered_pages_and_writes_a_long_run_in_place)
{
	enum { SYNCS = 30, TABLES = 48 };
	const uint64_t cluster = 64 * KIB;
	struct machine *machine = start("desktop", GIB);
	struct inode *inode = cold_file(machine, "image", TABLES * 2 * MIB);
	struct medium_counters before = machine_counters(machine);
	uint64_t bytes = 0;
	for (unsigned sync = 0; sync < SYNCS; sync++) {
		for (uint64_t table = 0; table < TABLES; table++, bytes += 3 * cluster) {
			write_at(machine, inode, inode->size, 2 * cluster);
			write_at(machine, inode, table * 2 * MIB, cluster);
		}
		EXPECT_OK(fs_fsync(machine->fs, inode));
	}
	struct medium_counters after = machine_counters(machine);
	EXPECT_BETWEEN((after.blocks_written - before.blocks_written) * BLOCK_BYTES, bytes, bytes * 6 / 5);
	EXPECT_BETWEEN(after.seeks - before.seeks, SYNCS, SYNCS * TABLES / 6);
	file_close(machine, inode);
	machine_stop(machine);
}

/* As a thin raw image fills. Writeback starts on the first pieces before the sync, which has to wait for that sweep. */
TEST(a_sync_that_finds_a_sweep_under_way_adds_its_pages_to_it)
{
	enum { SYNCS = 10, PIECES = 100, PIECE = 64 * KIB };
	struct machine *machine = start("desktop", GIB);
	struct inode *inode = cold_file(machine, "image", 0);
	EXPECT_OK(fs_truncate(machine->fs, inode, 64 * GIB));
	runtime_pause(machine->runtime, SECOND);
	uint64_t before = machine_counters(machine).blocks_written, blocks = SYNCS * PIECES * BLOCKS_IN(PIECE);
	for (unsigned sync = 0; sync < SYNCS; sync++) {
		for (unsigned piece = 0; piece < PIECES; piece++)
			write_at(machine, inode, dice_below(&machine->dice, inode->size / PIECE) * PIECE, PIECE);
		EXPECT_OK(fs_fsync(machine->fs, inode));
	}
	EXPECT_BETWEEN(machine_counters(machine).blocks_written - before, blocks, blocks * 21 / 20);
	file_close(machine, inode);
	machine_stop(machine);
}

/* A database server: each transaction changes a page of an index and one of a table, and syncs a shared journal. */

enum { CLIENTS = 8, BUFFERS = 4096, SEGMENT = 16 * MIB, TABLE_BYTES = 640 * MIB };

struct server {
	struct inode *files[2], *journal;
	struct buffer {
		struct inode *file;
		uint64_t offset;
	} buffers[BUFFERS];
	bool seen[2][TABLE_BYTES / PAGE]; /* the kernel has the page */
	uint64_t changes, appended, synced, transactions;
	unsigned segments;
	bool syncing;
	struct waitq done;
	nanos end, waited;
};

static void change_page(struct machine *machine, struct server *server, unsigned which)
{
	struct inode *file = server->files[which];
	struct buffer *slot = &server->buffers[server->changes++ % BUFFERS], evicted = *slot;
	*slot = (struct buffer){file, dice_below(&machine->dice, file->size / PAGE) * PAGE};
	uint64_t offset = slot->offset;
	if (evicted.file)
		write_at(machine, evicted.file, evicted.offset, PAGE);
	runtime_pause(machine->runtime, 100 * MICROSECOND);
	if (!server->seen[which][offset / PAGE])
		pattern_expect(machine, file, 0, offset, PAGE);
	server->seen[which][offset / PAGE] = true;
}

static void next_segment(struct machine *machine, struct server *server)
{
	if (server->journal)
		file_close(machine, server->journal);
	server->journal = file_open(machine, (char[]){(char)('a' + server->segments++), 0});
	while (server->journal->size < SEGMENT)
		write_at(machine, server->journal, server->journal->size, MIB);
	EXPECT_OK(fs_fsync(machine->fs, server->journal));
}

static void commit_transaction(struct machine *machine, struct server *server)
{
	uint64_t needed = server->appended += 2 * PAGE;
	while (server->syncing && server->synced < needed)
		waitq_wait(machine->runtime, &server->done, NEVER);
	if (server->synced >= needed)
		return;
	server->syncing = true;
	uint64_t end = server->appended;
	for (uint64_t at = server->synced; at < end; at += 2 * PAGE) {
		if (at == server->segments * SEGMENT)
			next_segment(machine, server);
		write_at(machine, server->journal, at % SEGMENT, 2 * PAGE);
	}
	EXPECT_OK(fs_fsync(machine->fs, server->journal));
	server->synced = end;
	server->syncing = false;
	waitq_wake(machine->runtime, &server->done);
}

static void run_client(struct machine *machine, unsigned index, void *context)
{
	struct server *server = context;
	while (runtime_now(machine->runtime) < server->end) {
		change_page(machine, server, 0);
		change_page(machine, server, 1);
		nanos began = runtime_now(machine->runtime);
		commit_transaction(machine, server);
		server->waited += runtime_now(machine->runtime) - began;
		server->transactions++;
	}
}

/* After 17 s the server's buffers are full, and each page that it reads makes it write another. */
TEST(a_database_server_keeps_most_of_its_rate_when_it_has_to_write_its_pages)
{
	struct machine *machine = start("desktop", 64 * MIB);
	struct server *server = allocate(sizeof *server);
	file_make(machine, "table", 0, TABLE_BYTES);
	server->files[0] = cold_file(machine, "index", TABLE_BYTES / 6);
	server->files[1] = file_open(machine, "table");
	server->end = runtime_now(machine->runtime) + 45 * SECOND;
	machine_run(machine, CLIENTS, run_client, server);
	EXPECT_BETWEEN(server->transactions / 45, 100, 140);
	EXPECT_BETWEEN(server->waited / (nanos)server->transactions, 0, 50 * MILLISECOND);
	EXPECT_BETWEEN((double)machine_counters(machine).flushes / (double)server->transactions, 0, 0.4);
	file_close(machine, server->files[0]);
	file_close(machine, server->files[1]);
	file_close(machine, server->journal);
	free(server);
	machine_stop(machine);
}
