/* The simulation and its disk, on which every other test relies. */
#include "medium.h"
#include "unit.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

struct race {
	struct runtime *runtime;
	uint64_t order, runners;
};

static void take_turns(void *argument)
{
	struct race *race = argument;
	uint64_t runner = race->runners++;
	for (int i = 0; i < 8; i++) {
		race->order = race->order * 4 + runner;
		race->runtime->unlock(race->runtime);
		race->runtime->lock(race->runtime);
	}
}

static uint64_t order_of_tasks(uint64_t seed)
{
	struct race race = {simulation_create(seed)};
	simulation_shuffle(race.runtime, true);
	struct task *tasks[4];
	for (size_t i = 0; i < COUNT_OF(tasks); i++)
		tasks[i] = race.runtime->spawn(race.runtime, "runner", take_turns, &race);
	for (size_t i = 0; i < COUNT_OF(tasks); i++)
		race.runtime->join(race.runtime, tasks[i]);
	simulation_destroy(race.runtime);
	return race.order;
}

TEST(the_seed_decides_the_order_of_tasks)
{
	EXPECT(order_of_tasks(1) == order_of_tasks(1));
	EXPECT(order_of_tasks(1) != order_of_tasks(2));
}

TEST(the_clock_jumps_to_the_next_deadline)
{
	struct runtime *runtime = simulation_create(0);
	nanos start = runtime_now(runtime);
	runtime_pause(runtime, 86400 * SECOND);
	EXPECT_EQUAL(runtime_now(runtime) - start, 86400 * SECOND);
	simulation_destroy(runtime);
}

TEST(a_deadlock_aborts)
{
	pid_t child = fork();
	if (child == 0) {
		struct waitq nobody = {0};
		close(STDERR_FILENO);
		waitq_wait(simulation_create(0), &nobody, NEVER);
		_exit(0);
	}
	int status;
	EXPECT_EQUAL(waitpid(child, &status, 0), child);
	EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

/* One block, filled with `fill` if it is written. */
static int transfer(struct disk *disk, enum disk_op op, uint64_t block, uint8_t fill)
{
	struct iovec vector = {memset(allocate_aligned(BLOCK_BYTES), fill, BLOCK_BYTES), BLOCK_BYTES};
	struct disk_command command = {.op = op, .block = block, .blocks = 1, .vectors = &vector, .vector_count = 1};
	disk->submit(disk, &command);
	EXPECT(disk->collect(disk, NEVER) == &command);
	free(vector.iov_base);
	return command.result;
}

static unsigned bytes_equal_to(const struct medium *medium, uint64_t block, uint8_t value)
{
	uint8_t bytes[BLOCK_BYTES];
	medium_peek(medium, block, bytes);
	unsigned count = 0;
	for (size_t i = 0; i < sizeof bytes; i++)
		count += bytes[i] == value;
	return count;
}

TEST(a_power_cut_loses_reorders_and_tears_only_what_is_not_flushed)
{
	const uint64_t far = BLOCKS_IN(19000 * GIB);
	struct runtime *runtime = simulation_create(0);
	struct medium *medium = medium_create(20000 * GIB, NULL, 0);
	struct disk *disk = medium_open(medium, runtime);
	EXPECT_OK(transfer(disk, DISK_WRITE, 5, 1));
	EXPECT_OK(transfer(disk, DISK_FLUSH, 0, 0));
	EXPECT_OK(transfer(disk, DISK_WRITE, 9, 2));
	EXPECT_OK(transfer(disk, DISK_WRITE, far, 3));
	unsigned kept = 0;
	unsigned reordered = 0;
	unsigned torn = 0;
	for (uint64_t seed = 0; seed < 200; seed++) {
		struct medium *copy = medium_copy(medium, seed);
		EXPECT_EQUAL(bytes_equal_to(copy, 9, 2), BLOCK_BYTES);
		medium_cut_power(copy);
		EXPECT_EQUAL(bytes_equal_to(copy, 5, 1), BLOCK_BYTES);
		unsigned first = bytes_equal_to(copy, 9, 2);
		kept += first == BLOCK_BYTES;
		reordered += first == 0 && bytes_equal_to(copy, far, 3) == BLOCK_BYTES;
		torn += first % BLOCK_BYTES != 0;
		medium_free(copy);
	}
	EXPECT(kept && reordered && torn);
	EXPECT_EQUAL(bytes_equal_to(medium, far, 3), BLOCK_BYTES);
	disk->close(disk);
	medium_free(medium);
	simulation_destroy(runtime);
}

TEST(faults_fail_the_commands_that_meet_them)
{
	struct runtime *runtime = simulation_create(0);
	struct medium *medium = medium_create(GIB, drive_spec_named("desktop"), 0);
	struct disk *disk = medium_open(medium, runtime);
	medium_add_fault(medium, 10, 3, FAULT_UNREADABLE);
	medium_add_fault(medium, 20, 1, FAULT_BROKEN);
	EXPECT_OK(transfer(disk, DISK_WRITE, 11, 1));
	for (uint64_t block = 9; block <= 13; block++)
		EXPECT_EQUAL(transfer(disk, DISK_READ, block, 0), block % 2 ? 0 : -EIO);
	EXPECT_EQUAL(transfer(disk, DISK_WRITE, 20, 1), -EIO);
	medium->cut_at_flush = 2;
	EXPECT_OK(transfer(disk, DISK_FLUSH, 0, 0));
	EXPECT_EQUAL(transfer(disk, DISK_FLUSH, 0, 0), -EIO);
	EXPECT_EQUAL(transfer(disk, DISK_READ, 0, 0), -EIO);
	disk->close(disk);
	medium_free(medium);
	simulation_destroy(runtime);
}

TEST(a_random_read_takes_a_seek_and_half_a_turn)
{
	const struct drive_spec *drive = drive_spec_named("desktop");
	struct runtime *runtime = simulation_create(0);
	struct medium *medium = medium_create(drive->capacity, drive, 0);
	struct disk *disk = medium_open(medium, runtime);
	struct dice dice = {0};
	nanos start = runtime_now(runtime);
	for (int i = 0; i < 1000; i++)
		EXPECT_OK(transfer(disk, DISK_READ, dice_below(&dice, disk->blocks), 0));
	double mean = (double)(runtime_now(runtime) - start) / 1000 / (double)SECOND;
	EXPECT_BETWEEN(mean / (drive->seek_average + drive->revolution / 2), 0.95, 1.05);
	EXPECT_BETWEEN(medium->counters.seeks, 990, 1000);
	disk->close(disk);
	medium_free(medium);
	simulation_destroy(runtime);
}
