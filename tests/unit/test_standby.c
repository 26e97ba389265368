/* What the daemon believes about a disk's sleep, and how it puts one to sleep. */
#include "disk/ata.h"
#include "machine.h"
#include "sched/standby.h"

struct bench {
	struct runtime *runtime;
	struct medium *medium;
	struct sched_settings settings;
	struct queue *queue;
	uint8_t *buffer;
	uint64_t next; /* far from the last block that was read */
};

static struct bench *bench_start(const char *drive, bool mute, nanos spindown)
{
	struct bench *bench = allocate(sizeof *bench);
	*bench =
		(struct bench){simulation_create(0), medium_create(100 * GIB, drive_spec_named(drive), 0),
			       SCHED_SETTINGS_DEFAULT, .buffer = memset(allocate_aligned(BLOCK_BYTES), 0, BLOCK_BYTES)};
	bench->settings.spindown = spindown;
	bench->medium->refuses_power_commands = mute;
	bench->queue = queue_start(bench->runtime, medium_open(bench->medium, bench->runtime), &bench->settings);
	return bench;
}

static void bench_stop(struct bench *bench)
{
	struct disk *disk = bench->queue->disk;
	queue_stop(bench->queue);
	disk->close(disk);
	medium_free(bench->medium);
	simulation_destroy(bench->runtime);
	free(bench->buffer);
	free(bench);
}

static void transfer(struct bench *bench, enum disk_op op)
{
	bench->next = (bench->next + BLOCKS_IN(37 * GIB)) % bench->medium->blocks;
	EXPECT_OK(queue_transfer(bench->queue, QUEUE_SHORT, op, bench->next, op != DISK_FLUSH, bench->buffer));
}

static bool asleep_after(struct bench *bench, nanos seconds)
{
	runtime_pause(bench->runtime, seconds * SECOND);
	return standby_asleep(bench->queue);
}

TEST_EACH(a_sleep_that_others_began_is_noticed_and_not_disturbed, 2)
{
	struct bench *bench = bench_start("desktop", false, 0);
	transfer(bench, DISK_READ);
	EXPECT(!asleep_after(bench, 3600));
	if (row)
		medium_spin_down(bench->medium);
	else
		medium_set_standby(bench->medium, 20 * SECOND);
	EXPECT(asleep_after(bench, 30));
	EXPECT(asleep_after(bench, 3600));
	EXPECT_EQUAL(bench->medium->counters.spin_ups, 0);
	transfer(bench, DISK_READ);
	EXPECT(!standby_asleep(bench->queue));
	EXPECT_EQUAL(bench->medium->counters.spin_ups, 1);
	EXPECT_EQUAL(bench->queue->stats.spin_ups, 1);
	nanos slept = medium_time_asleep(bench->medium);
	EXPECT_BETWEEN(slept, 3605 * SECOND, 3631 * SECOND);
	EXPECT_BETWEEN(bench->queue->stats.asleep_ns, slept - 6 * SECOND, slept);
	bench_stop(bench);
}

TEST(spindown_stops_an_idle_drive_each_time)
{
	struct bench *bench = bench_start("desktop", false, 60 * SECOND);
	for (unsigned round = 0; round < 3; round++) {
		transfer(bench, DISK_READ);
		EXPECT_EQUAL(bench->medium->counters.spin_ups, round);
		EXPECT(!asleep_after(bench, 59) && !medium_is_asleep(bench->medium));
		EXPECT(asleep_after(bench, 2) && medium_is_asleep(bench->medium));
	}
	bench_stop(bench);
}

TEST(a_drive_that_others_use_is_not_stopped)
{
	struct bench *bench = bench_start("desktop", false, 60 * SECOND);
	for (unsigned round = 0; round < 10; round++) {
		EXPECT(!asleep_after(bench, 31) && !medium_is_asleep(bench->medium));
		bench->medium->counters.reads++;
	}
	EXPECT(asleep_after(bench, 70) && medium_is_asleep(bench->medium));
	bench_stop(bench);
}

TEST(a_drive_that_refuses_is_logged_once_and_timed_by_the_clock)
{
	struct bench *bench = bench_start("desktop", true, 60 * SECOND);
	for (unsigned round = 0; round < 3; round++) {
		transfer(bench, DISK_READ);
		EXPECT(!asleep_after(bench, 59));
		EXPECT(asleep_after(bench, 2));
	}
	EXPECT_EQUAL(unit_logged("cannot be put to sleep"), 1);
	bench_stop(bench);
}

TEST(a_mute_drives_timer_is_learned_from_its_spin_ups_and_unlearned)
{
	struct bench *bench = bench_start("desktop", true, 0);
	medium_set_standby(bench->medium, 60 * SECOND);
	EXPECT(!asleep_after(bench, 100));
	transfer(bench, DISK_WRITE);
	runtime_pause(bench->runtime, 2 * SECOND);
	transfer(bench, DISK_FLUSH);
	EXPECT_EQUAL(bench->queue->stats.spin_ups, 1);
	EXPECT(!asleep_after(bench, 50));
	EXPECT(asleep_after(bench, 51));
	transfer(bench, DISK_READ);
	EXPECT_EQUAL(bench->queue->stats.spin_ups, 2);
	medium_set_standby(bench->medium, 0);
	EXPECT(asleep_after(bench, 200));
	transfer(bench, DISK_READ);
	EXPECT(!asleep_after(bench, 200));
	bench_stop(bench);
}

TEST_EACH(spin_ups_leave_the_drives_figures_alone, 2)
{
	struct bench *bench = bench_start("desktop", row, 0);
	const struct sched *sched = &bench->queue->sched;
	medium_set_standby(bench->medium, 20 * SECOND);
	for (unsigned round = 0; round < 200; round++) {
		runtime_pause(bench->runtime, round % 5 ? 0 : 60 * SECOND);
		for (unsigned write = 0; write < 4 && round % 2; write++)
			transfer(bench, DISK_WRITE);
		transfer(bench, round % 2 ? DISK_FLUSH : DISK_READ);
	}
	EXPECT_EQUAL(bench->medium->counters.spin_ups, 40);
	EXPECT_EQUAL(bench->queue->stats.spin_ups, 40);
	EXPECT_BETWEEN(sched->model.seek_factor, 0.6, 1.4);
	EXPECT_BETWEEN(sched->pacer.slowness, 0.3, 1.5);
	EXPECT_EQUAL(bench->queue->stats.errors, 0);
	bench_stop(bench);
}

TEST(the_simulated_ssd_neither_seeks_nor_sleeps)
{
	struct bench *bench = bench_start("ssd", true, 0);
	medium_set_standby(bench->medium, SECOND);
	runtime_pause(bench->runtime, 60 * SECOND);
	for (unsigned read = 0; read < 100; read++)
		transfer(bench, DISK_READ);
	EXPECT_BETWEEN(bench->queue->stats.busy_ns, 8 * MILLISECOND, 15 * MILLISECOND);
	EXPECT_EQUAL(bench->medium->counters.seeks + bench->medium->counters.spin_ups, 0);
	bench_stop(bench);
}

TEST(ata_commands_and_answers_are_as_in_the_standard)
{
	static const uint8_t check_power_mode[ATA_REQUEST_BYTES] = {0x85, 0x06, 0x20, [14] = 0xe5};
	static const struct {
		uint8_t sense[ATA_SENSE_BYTES];
		int count;
	} answers[] = {
		{{0x72, 1, 0, 0x1d, 0, 0, 0, 14, 9, 12, [13] = 0xff, [21] = 0x50}, 0xff},
		{{0x72, 1, 0, 0x1d, 0, 0, 0, 14, 9, 12, [13] = 0, [21] = 0x50}, 0},
		{{0x72, 4, 0, 0x1d, 0, 0, 0, 14, 9, 12, [13] = 0, [21] = 0x70}, -EIO},
		{{0xf0, 0, 1, 0, 0x50, 0x40, 0x80, 10, [13] = 0x1d}, 0x80},
		{{0x70, 0, 5, [7] = 10, [12] = 0x20}, -EOPNOTSUPP},
		{{0x70, 0, 2, [7] = 10, [12] = 4, 2}, -EIO},
		{{0}, -EOPNOTSUPP},
	};
	uint8_t request[ATA_REQUEST_BYTES];
	ata_encode(ATA_CHECK_POWER_MODE, request);
	EXPECT(memcmp(request, check_power_mode, sizeof request) == 0);
	for (size_t index = 0; index < COUNT_OF(answers); index++)
		EXPECT_EQUAL(ata_decode(answers[index].sense), answers[index].count);
	EXPECT(ata_is_standby(0) && !ata_is_standby(0x80) && !ata_is_standby(0xff));
}
