/* The emulated `datacenter` drive, against the measurements that bench/README.md names. */
#include "mechanism.h"
#include "unit.h"

static struct drive drive;
static struct dice dice;
static double now;

static void ignore_completion(struct command *command)
{
}

static void start(const char *name)
{
	drive_init(&drive, drive_spec_named(name), ignore_completion);
	dice = (struct dice){1};
	now = 0;
}

/* Runs one command at a random place, and returns how long it took. */
static double run(enum command_kind kind, uint64_t bytes)
{
	uint64_t offset = dice_below(&dice, drive.spec.capacity / MIB - 1) * MIB;
	struct command command = {.kind = kind, .start = offset, .end = offset + bytes};
	double began = now;
	drive_submit(&drive, &command, now);
	for (double next; (next = drive_advance(&drive, now)) > 0;)
		now = next;
	return now - began;
}

static double time_flush_after(unsigned writes, uint64_t bytes)
{
	while (writes--)
		run(COMMAND_WRITE, bytes);
	return run(COMMAND_FLUSH, 0);
}

TEST_EACH(a_flush_from_the_journal_takes_as_long_as_on_the_measured_drives, 3)
{
	static const unsigned writes[] = {1, 8, 64};
	static const double measured[] = {10.0e-3, 11.6e-3, 16.1e-3};
	start("datacenter");
	EXPECT_BETWEEN(time_flush_after(writes[row], 4 * KIB) / measured[row], 0.85, 1.15);
	EXPECT_EQUAL(drive.stats.seeks, 0);
}

TEST(journalled_writes_reach_their_places_when_the_drive_rests)
{
	start("datacenter");
	time_flush_after(64, 4 * KIB);
	drive_advance(&drive, now + 1);
	EXPECT_EQUAL(drive.stats.seeks, 64);
	EXPECT_EQUAL(drive.dirty_bytes, 0);
	EXPECT_EQUAL(drive.deferred_bytes, 0);
}

TEST_EACH(other_writes_reach_their_places_before_the_flush_returns, 2)
{
	start(row ? "nearline" : "datacenter");
	time_flush_after(64, row ? 4 * KIB : 128 * KIB);
	EXPECT_EQUAL(drive.stats.seeks, 64);
	EXPECT_EQUAL(drive.dirty_bytes, 0);
}

TEST(a_full_journal_holds_writes_to_the_pace_of_the_head)
{
	start("datacenter");
	time_flush_after(JOURNALLED_EXTENTS, 4 * KIB);
	double began = now;
	for (unsigned count = 0; count < 500; count++)
		run(COMMAND_WRITE, 4 * KIB);
	EXPECT_BETWEEN(500 / (now - began), 400, 700); /* measured: 520 */
}
