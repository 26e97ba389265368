/* The file back end, on real image files. */
#include "disk/file.h"
#include "unit.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { IMAGE_BLOCKS = 256 };

struct bench {
	struct runtime *runtime;
	struct disk *disk;
	int image;
	char path[32];
	struct error error;
};

static void bench_open(struct bench *bench, enum file_access access)
{
	bench->runtime = runtime_create();
	bench->runtime->lock(bench->runtime);
	bench->image = memfd_create("image", 0);
	EXPECT_OK(ftruncate(bench->image, IMAGE_BLOCKS * BLOCK_BYTES));
	snprintf(bench->path, sizeof bench->path, "/proc/self/fd/%d", bench->image);
	EXPECT_OK(file_disk_open(bench->runtime, bench->path, access, &bench->disk, &bench->error));
}

static void bench_close(struct bench *bench)
{
	bench->disk->close(bench->disk);
	close(bench->image);
	bench->runtime->unlock(bench->runtime);
	runtime_destroy(bench->runtime);
}

/* As container runtimes do. It lasts for the test's process. */
static void refuse_io_uring(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	EXPECT_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EXPECT_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(filter), filter}));
}

static int run_one(struct disk *disk, enum disk_op op, uint64_t block, uint32_t blocks, void *buffer)
{
	struct iovec vector = {buffer, blocks * BLOCK_BYTES};
	struct disk_command command = {
		.op = op, .block = block, .blocks = blocks, .vectors = &vector, .vector_count = 1};
	disk->submit(disk, &command);
	EXPECT(disk->collect(disk, NEVER) == &command);
	return command.result;
}

/* Row 0 of these tests has io_uring, and row 1 has not. */
TEST_EACH(a_full_queue_of_writes_arrives, 2)
{
	if (row)
		refuse_io_uring();
	struct bench bench;
	bench_open(&bench, FILE_READ_WRITE);
	struct disk *disk = bench.disk;
	EXPECT_EQUAL(disk->blocks, IMAGE_BLOCKS);
	uint8_t *source = allocate_aligned(DISK_DEPTH * BLOCK_BYTES), *copy = allocate_aligned(2 * BLOCK_BYTES);
	struct iovec vectors[DISK_DEPTH][2];
	struct disk_command commands[DISK_DEPTH];
	for (unsigned index = 0; index < DISK_DEPTH; index++) {
		vectors[index][0] =
			(struct iovec){memset(source + index * BLOCK_BYTES, (int)index, BLOCK_BYTES), BLOCK_BYTES};
		vectors[index][1] = (struct iovec){source, BLOCK_BYTES};
		commands[index] = (struct disk_command){.op = DISK_WRITE,
							.block = 3 * index,
							.blocks = 2,
							.vectors = vectors[index],
							.vector_count = 2};
		disk->submit(disk, &commands[index]);
	}
	for (unsigned index = 0; index < DISK_DEPTH; index++)
		EXPECT_OK(disk->collect(disk, NEVER)->result);
	EXPECT_OK(run_one(disk, DISK_FLUSH, 0, 0, NULL));
	for (unsigned index = 0; index < DISK_DEPTH; index++) {
		EXPECT_OK(run_one(disk, DISK_READ, 3 * index, 2, copy));
		EXPECT(copy[BLOCK_BYTES - 1] == index && copy[BLOCK_BYTES] == 0);
	}
	EXPECT_EQUAL(run_one(disk, DISK_READ, IMAGE_BLOCKS - 1, 2, copy), -EIO);
	free(source);
	free(copy);
	bench_close(&bench);
}

static void interrupt_later(void *argument)
{
	struct bench *bench = argument;
	runtime_pause(bench->runtime, 5 * MILLISECOND);
	bench->disk->interrupt(bench->disk);
}

TEST_EACH(collecting_ends_at_the_deadline_or_on_request, 2)
{
	if (row)
		refuse_io_uring();
	struct bench bench;
	bench_open(&bench, FILE_READ_ONLY);
	struct disk *disk = bench.disk;
	disk->interrupt(disk);
	EXPECT(!disk->collect(disk, NEVER));
	struct task *task = bench.runtime->spawn(bench.runtime, "interrupter", interrupt_later, &bench);
	EXPECT(!disk->collect(disk, NEVER));
	bench.runtime->join(bench.runtime, task);
	nanos deadline = runtime_now(bench.runtime) + 5 * MILLISECOND;
	EXPECT(!disk->collect(disk, deadline));
	EXPECT(runtime_now(bench.runtime) >= deadline);
	bench_close(&bench);
}

TEST(a_read_only_disk_can_be_made_writable)
{
	struct bench bench;
	bench_open(&bench, FILE_READ_ONLY);
	void *block = memset(allocate_aligned(BLOCK_BYTES), 1, BLOCK_BYTES);
	EXPECT_EQUAL(run_one(bench.disk, DISK_WRITE, 0, 1, block), -EBADF);
	EXPECT_OK(file_disk_make_writable(bench.disk, &bench.error));
	EXPECT_OK(run_one(bench.disk, DISK_WRITE, 0, 1, block));
	free(block);
	bench_close(&bench);
}

static void close_later(void *argument)
{
	struct disk *disk = argument;
	sleep(2);
	disk->close(disk);
}

TEST(opening_refuses_an_owner_that_stays_and_waits_for_one_that_finishes)
{
	struct bench bench;
	struct disk *second;
	bench_open(&bench, FILE_READ_ONLY);
	EXPECT_EQUAL(file_disk_open(bench.runtime, bench.path, FILE_READ_ONLY, &second, &bench.error), -EBUSY);
	EXPECT_OK(file_disk_open(bench.runtime, bench.path, FILE_PEEK, &second, &bench.error));
	second->close(second);

	file_disk_announce_closing(bench.disk);
	struct task *task = bench.runtime->spawn(bench.runtime, "closer", close_later, bench.disk);
	bench.runtime->unlock(bench.runtime);
	EXPECT_OK(file_disk_open(bench.runtime, bench.path, FILE_READ_WRITE, &bench.disk, &bench.error));
	bench.runtime->lock(bench.runtime);
	bench.runtime->join(bench.runtime, task);
	bench_close(&bench);
}
