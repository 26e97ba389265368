/* Transfers, through io_uring or else by worker tasks. Every system call that may block runs without the lock. */
#include "disk/file_private.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int64_t command_bytes(const struct disk_command *command)
{
	return command->op == DISK_FLUSH ? 0 : (int64_t)(command->blocks * BLOCK_BYTES);
}

/* Completes a short transfer, one vector at a time. */
static int transfer_rest(int descriptor, const struct disk_command *command, size_t done)
{
	off_t offset = (off_t)(command->block * BLOCK_BYTES + done);
	for (int index = 0; index < command->vector_count; index++) {
		const struct iovec *vector = &command->vectors[index];
		while (done < vector->iov_len) {
			char *memory = (char *)vector->iov_base + done;
			ssize_t moved = command->op == DISK_READ
						? pread(descriptor, memory, vector->iov_len - done, offset)
						: pwrite(descriptor, memory, vector->iov_len - done, offset);
			if (moved <= 0)
				return moved < 0 ? -errno : -EIO;
			done += (size_t)moved;
			offset += moved;
		}
		done -= vector->iov_len;
	}
	return 0;
}

static int run_blocking(struct file_disk *file, const struct disk_command *command)
{
	int result;
	file->runtime->unlock(file->runtime);
	if (command->op == DISK_FLUSH) {
		result = fdatasync(file->descriptor) < 0 ? -errno : file_flush_hidden_caches(file);
	} else {
		off_t offset = (off_t)(command->block * BLOCK_BYTES);
		ssize_t moved = command->op == DISK_READ
					? preadv(file->descriptor, command->vectors, command->vector_count, offset)
					: pwritev(file->descriptor, command->vectors, command->vector_count, offset);
		result = moved < 0 ? -errno : transfer_rest(file->descriptor, command, (size_t)moved);
	}
	file->runtime->lock(file->runtime);
	return result;
}

/* The block layer reports the medium as ENODATA or EILSEQ, and as EIO whatever it cannot tell apart. */
static void finish(struct file_disk *file, struct disk_command *command, int result)
{
	if ((result == -ENOSPC || result == -EDQUOT) && !file->logged_full) {
		log_line("%s: the storage that holds it is full, so writes fail until there is room there",
			 file->disk.name);
		file->logged_full = true;
	}
	command->result = result == -ENODATA || result == -EILSEQ ? -EIO : MIN(result, 0);
	list_append(&file->finished, &command->link);
}

static struct disk_command *pop(struct list *commands)
{
	return HOLDER(list_pop(commands), struct disk_command, link);
}

static void ring_submit(struct disk *disk, struct disk_command *command)
{
	struct file_disk *file = file_of(disk);
	struct io_uring_sqe *entry = io_uring_get_sqe(&file->ring);
	ASSERT(entry);
	uint64_t offset = command->block * BLOCK_BYTES;
	if (command->op == DISK_READ)
		io_uring_prep_readv(entry, file->descriptor, command->vectors, (unsigned)command->vector_count, offset);
	else if (command->op == DISK_WRITE)
		io_uring_prep_writev(entry, file->descriptor, command->vectors, (unsigned)command->vector_count,
				     offset);
	else
		io_uring_prep_fsync(entry, file->descriptor, IORING_FSYNC_DATASYNC);
	io_uring_sqe_set_data(entry, command);
}

static void ring_reap(struct file_disk *file)
{
	struct io_uring_cqe *event;
	while (io_uring_peek_cqe(&file->ring, &event) == 0) {
		struct disk_command *command = io_uring_cqe_get_data(event);
		int result = event->res;
		io_uring_cqe_seen(&file->ring, event);
		bool cut_short = result >= 0 && result < command_bytes(command);
		if (cut_short || result == -EAGAIN || result == -EINTR || result == -ECANCELED)
			result = run_blocking(file, command);
		finish(file, command, result);
	}
}

/* Submits new commands to the kernel, and waits up to `span` for a completion or an interrupt. */
static void ring_wait(struct file_disk *file, nanos span)
{
	struct pollfd watched[] = {{.fd = file->ring.ring_fd, .events = POLLIN},
				   {.fd = file->wakeup, .events = POLLIN}};
	file->polling = true;
	file->runtime->unlock(file->runtime);
	io_uring_submit(&file->ring);
	/* Short of memory, the kernel leaves commands in the ring. */
	if (io_uring_sq_ready(&file->ring))
		span = MIN(span, MILLISECOND);
	if (span > 0 && !io_uring_cq_ready(&file->ring))
		ppoll(watched, COUNT_OF(watched), &(struct timespec){span / SECOND, span % SECOND}, NULL);
	eventfd_t wakeups;
	if (watched[1].revents)
		eventfd_read(file->wakeup, &wakeups);
	file->runtime->lock(file->runtime);
	file->polling = false;
}

/* How long `collect` may still sleep. */
static nanos time_to_wait(struct file_disk *file, nanos deadline)
{
	nanos now = runtime_now(file->runtime);
	return file->finished.count || file->interrupted || deadline <= now ? 0 : deadline - now;
}

static struct disk_command *end_collect(struct file_disk *file)
{
	file->interrupted = false;
	return pop(&file->finished);
}

static struct disk_command *ring_collect(struct disk *disk, nanos deadline)
{
	struct file_disk *file = file_of(disk);
	ring_reap(file);
	do {
		nanos span = time_to_wait(file, deadline);
		if (span > 0 || io_uring_sq_ready(&file->ring))
			ring_wait(file, span);
		ring_reap(file);
	} while (time_to_wait(file, deadline) > 0);
	return end_collect(file);
}

static void work(void *argument)
{
	struct file_disk *file = argument;
	while (!file->closing) {
		struct disk_command *command = pop(&file->waiting);
		if (!command) {
			waitq_wait(file->runtime, &file->work, NEVER);
			continue;
		}
		finish(file, command, run_blocking(file, command));
		file->in_flight--;
		waitq_wake(file->runtime, &file->progress);
	}
}

static void tasks_submit(struct disk *disk, struct disk_command *command)
{
	struct file_disk *file = file_of(disk);
	list_append(&file->waiting, &command->link);
	if (++file->in_flight > file->worker_count && file->worker_count < DISK_DEPTH)
		file->workers[file->worker_count++] = file->runtime->spawn(file->runtime, "transfer", work, file);
	waitq_wake(file->runtime, &file->work);
}

static struct disk_command *tasks_collect(struct disk *disk, nanos deadline)
{
	struct file_disk *file = file_of(disk);
	while (time_to_wait(file, deadline) > 0)
		waitq_wait(file->runtime, &file->progress, deadline);
	return end_collect(file);
}

static void interrupt(struct disk *disk)
{
	struct file_disk *file = file_of(disk);
	if (file->polling && !file->interrupted)
		eventfd_write(file->wakeup, 1);
	file->interrupted = true;
	waitq_wake(file->runtime, &file->progress);
}

void file_io_start(struct file_disk *file)
{
	file->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	/* io_uring cannot issue the SG_IO commands that flush a hidden cache. */
	file->has_ring = !file->hidden_cache_count && file->wakeup >= 0 &&
			 io_uring_queue_init(2 * DISK_DEPTH, &file->ring, 0) == 0;
	file->disk.submit = file->has_ring ? ring_submit : tasks_submit;
	file->disk.collect = file->has_ring ? ring_collect : tasks_collect;
	file->disk.interrupt = interrupt;
}

void file_io_stop(struct file_disk *file)
{
	file->closing = true;
	waitq_wake(file->runtime, &file->work);
	for (unsigned index = 0; index < file->worker_count; index++)
		file->runtime->join(file->runtime, file->workers[index]);
	if (file->has_ring)
		io_uring_queue_exit(&file->ring);
	if (file->wakeup >= 0)
		close(file->wakeup);
}
