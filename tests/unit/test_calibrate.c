#include "medium.h"
#include "sched/calibrate.h"
#include "unit.h"

static const char *const drives[] = {"desktop", "laptop", "nearline", "datacenter"};

static int calibrate_medium(struct medium *medium, uint64_t seed, struct calibration *figures, nanos *took)
{
	const struct sched_settings settings = SCHED_SETTINGS_DEFAULT;
	struct runtime *runtime = simulation_create(seed);
	struct disk *disk = medium_open(medium, runtime);
	struct queue *queue = queue_start(runtime, disk, &settings);
	nanos start = runtime_now(runtime);
	int result = calibrate(queue, figures);
	*took = runtime_now(runtime) - start;
	queue_stop(queue);
	disk->close(disk);
	simulation_destroy(runtime);
	EXPECT_EQUAL(medium->counters.writes + medium->counters.flushes, 0);
	medium_free(medium);
	return result;
}

static double milliseconds_off(uint32_t measured_ns, double seconds)
{
	return measured_ns / 1e6 - seconds * 1e3;
}

static void expect_figures(const struct drive_spec *drive, uint64_t start, uint64_t bytes, uint64_t seed)
{
	struct medium *medium = medium_create(bytes, drive, seed);
	medium->partition_start_bytes = start;
	struct calibration figures;
	nanos took;
	EXPECT_OK(calibrate_medium(medium, seed, &figures, &took));
	EXPECT_BETWEEN(took, 0, 3 * SECOND);
	EXPECT_BETWEEN((double)figures.outer_rate / drive_rate_at(drive, start), 0.97, 1.03);
	EXPECT_BETWEEN((double)figures.inner_rate / drive_rate_at(drive, start + bytes), 0.97, 1.03);
	EXPECT_BETWEEN(milliseconds_off(figures.revolution_ns, drive->revolution), -0.1, 0.1);
	EXPECT_BETWEEN(milliseconds_off(figures.seek_track_ns, drive->seek_track), -1, 2.5);
	EXPECT_BETWEEN(milliseconds_off(figures.seek_full_ns, drive_seek_time(drive, start, start + bytes)), -1, 2.5);

	struct dice dice = {seed};
	double average = 0;
	for (int i = 0; i < 1000; i++) {
		uint64_t from = start + dice_below(&dice, bytes);
		average += drive_seek_time(drive, from, start + dice_below(&dice, bytes)) / 1000;
	}
	EXPECT_BETWEEN(milliseconds_off(figures.seek_average_ns, average), -1, 2.5);
}

TEST_EACH(a_whole_drive_is_measured, 4 * COUNT_OF(drives))
{
	const struct drive_spec *drive = drive_spec_named(drives[row % COUNT_OF(drives)]);
	expect_figures(drive, 0, drive->capacity, row);
}

TEST_EACH(a_partition_is_measured_over_its_own_range, 4 * COUNT_OF(drives))
{
	const struct drive_spec *drive = drive_spec_named(drives[row % COUNT_OF(drives)]);
	expect_figures(drive, round_down(drive->capacity / 2, MIB), 100 * GIB, row);
	expect_figures(drive, GIB, DEVICE_BYTES_MIN, row);
}

TEST(a_device_without_seek_time_gives_no_figures_quickly)
{
	struct calibration figures;
	nanos took;
	EXPECT_OK(calibrate_medium(medium_create(100 * GIB, NULL, 0), 0, &figures, &took));
	EXPECT(!figures.outer_rate && !figures.inner_rate && !figures.revolution_ns && !figures.seek_full_ns);
	EXPECT_BETWEEN(took, 0, 5 * MILLISECOND);
}

TEST(a_dead_disk_gives_an_error)
{
	struct medium *medium = medium_create(100 * GIB, drive_spec_named("desktop"), 0);
	medium->dead = true;
	struct calibration figures;
	nanos took;
	EXPECT_EQUAL(calibrate_medium(medium, 0, &figures, &took), -EIO);
	EXPECT_EQUAL(figures.outer_rate, 0);
}

TEST_EACH(figures_that_no_drive_could_give_are_discarded, 4)
{
	struct drive_spec drive = *drive_spec_named("desktop");
	if (row == 0)
		drive.outer_rate = drive.inner_rate = 3e9;
	if (row == 1)
		drive.outer_rate = 10 * drive.inner_rate;
	if (row == 2)
		drive.outer_rate = drive.inner_rate / 2;
	if (row == 3)
		drive.overhead = 20e-3;
	struct calibration figures;
	nanos took;
	EXPECT_OK(calibrate_medium(medium_create(drive.capacity, &drive, 0), 0, &figures, &took));
	EXPECT(took > SECOND && !figures.outer_rate && !figures.revolution_ns);
}

TEST_EACH(measured_seeks_overrule_the_flag_of_an_ssd, COUNT_OF(drives) + 1)
{
	bool spins = row < COUNT_OF(drives);
	struct runtime *runtime = simulation_create(row);
	struct medium *medium = medium_create(100 * GIB, drive_spec_named(spins ? drives[row] : "ssd"), row);
	medium->solid_state = true;
	struct disk *disk = medium_open(medium, runtime);
	EXPECT_EQUAL(calibrate_correct_class(runtime, disk), spins);
	EXPECT_EQUAL(disk->solid_state, !spins);
	EXPECT_EQUAL(medium->counters.writes, 0);
	disk->close(disk);
	simulation_destroy(runtime);
	medium_free(medium);
}
