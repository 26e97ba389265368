/*
 * hddsim PROFILE IMAGE DIR: serves IMAGE as DIR/disk with the timing of a hard disk.
 * A loop device with direct I/O on DIR/disk is a block device that any filesystem can use.
 * Reading DIR/control gives counters as JSON; README.md lists the lines that can be written to it.
 */
#define FUSE_USE_VERSION 35

#include "base/base.h"
#include "mechanism.h"

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <jansson.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { DISK_INODE = 2, CONTROL_INODE = 3, MAX_TRANSFER = 1 << 20, SECTOR = 4096, UNDO_LIMIT = 256 << 20 };

enum { KEPT, LOST, TORN, FATES };

struct request {
	struct command command;
	fuse_req_t fuse;
};

/* What a write replaced, kept until a flush makes the write durable. */
struct undo {
	TAILQ_ENTRY(undo) link;
	uint64_t start;
	size_t length;
	char data[];
};

static struct drive drive;
static int image;
static char buffer[MAX_TRANSFER];
static bool timed = true, powered = true, keeps_undo, cut_at_flush;
static uint64_t bad_start, bad_end;
static TAILQ_HEAD(undo_list, undo) undo_log = TAILQ_HEAD_INITIALIZER(undo_log);
static size_t undo_bytes;
static FILE *trace;

static double now(void)
{
	static time_t epoch;
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	if (!epoch)
		epoch = time.tv_sec - 1;
	return (double)(time.tv_sec - epoch) + (double)time.tv_nsec * 1e-9;
}

static void need(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static void load(char *data, size_t length, uint64_t start)
{
	need(pread(image, data, length, (off_t)start) == (ssize_t)length, "hddsim: read image");
}

static void store(const char *data, size_t length, uint64_t start)
{
	need(pwrite(image, data, length, (off_t)start) == (ssize_t)length, "hddsim: write image");
}

/* Power cuts */

static void forget_undo(size_t keep_bytes)
{
	while (undo_bytes > keep_bytes) {
		struct undo *undo = TAILQ_FIRST(&undo_log);
		TAILQ_REMOVE(&undo_log, undo, link);
		undo_bytes -= undo->length;
		free(undo);
	}
}

static void remember_undo(uint64_t start, size_t length)
{
	struct undo *undo = allocate(sizeof *undo + length);
	undo->start = start;
	undo->length = length;
	load(undo->data, length, start);
	TAILQ_INSERT_TAIL(&undo_log, undo, link);
	undo_bytes += length;
	forget_undo(UNDO_LIMIT);
}

/* Each unflushed write is kept, lost, or torn along 4 KiB sectors. */
static void cut_power(void)
{
	struct undo *undo;
	TAILQ_FOREACH_REVERSE(undo, &undo_log, undo_list, link)
	{
		load(buffer, undo->length, undo->start);
		store(undo->data, undo->length, undo->start);
		memcpy(undo->data, buffer, undo->length);
	}
	TAILQ_FOREACH (undo, &undo_log, link) {
		long fate = random() % FATES;
		for (size_t done = 0, step; fate != LOST && done < undo->length; done += step) {
			step = SECTOR - (undo->start + done) % SECTOR;
			if (step > undo->length - done)
				step = undo->length - done;
			if (fate == KEPT || random() % 2)
				store(undo->data + done, step, undo->start + done);
		}
	}
	forget_undo(0);
	powered = cut_at_flush = false;
}

/* The disk */

static bool reachable(uint64_t start, uint64_t end)
{
	return powered && !(start < bad_end && bad_start < end);
}

static void complete(struct command *command)
{
	struct request *request = CONTAINER_OF(command, struct request, command);
	size_t length = command->end - command->start;
	if (trace)
		fprintf(trace, "%.6f %.6f %c %" PRIu64 " %zu\n", command->arrival, now(), "RWF"[command->kind],
			command -> start, length);
	if (!reachable(command->start, command->end)) {
		fuse_reply_err(request->fuse, EIO);
	} else if (command->kind == COMMAND_READ) {
		load(buffer, length, command->start);
		fuse_reply_buf(request->fuse, buffer, length);
	} else if (command->kind == COMMAND_WRITE) {
		fuse_reply_write(request->fuse, length);
	} else {
		fuse_reply_err(request->fuse, 0);
	}
	free(request);
}

static void submit(fuse_req_t fuse, enum command_kind kind, uint64_t start, size_t length)
{
	struct request *request = allocate(sizeof *request);
	*request = (struct request){{.kind = kind, .start = start, .end = start + length, .arrival = now()}, fuse};
	if (timed && powered)
		drive_submit(&drive, &request->command, request->command.arrival);
	else
		complete(&request->command);
}

static size_t within_disk(size_t length, off_t start)
{
	uint64_t left = (uint64_t)start < drive.spec.capacity ? drive.spec.capacity - (uint64_t)start : 0;
	return length < left ? length : left;
}

/* The control file */

static void reply_stats(fuse_req_t fuse, size_t size, off_t offset)
{
	drive_advance(&drive, now());
	const struct drive_stats *stats = &drive.stats;
	json_t *counters = json_pack("{sb sf sI sI sI sI sI sI sI sI sf sf sI sf}", "powered", powered, "outer_rate",
				     drive.spec.outer_rate, "reads", stats->reads, "writes", stats->writes, "flushes",
				     stats->flushes, "bytes_read", stats->bytes_read, "bytes_written",
				     stats->bytes_written, "cache_hits", stats->cache_hits, "seeks", stats->seeks,
				     "seek_bytes", stats->seek_bytes, "positioning_s", stats->positioning, "transfer_s",
				     stats->transfer, "spin_ups", stats->spin_ups, "asleep_s", stats->asleep);
	size_t length = json_dumpb(counters, buffer, sizeof buffer, 0);
	json_decref(counters);
	fuse_reply_buf(fuse, buffer, offset ? 0 : MIN(length, size));
}

static const char *after(const char *line, const char *prefix)
{
	return strncmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : NULL;
}

static bool read_numbers(const char *text, uint64_t *numbers, int count)
{
	for (int i = 0; text && i < count; i++) {
		char *end;
		numbers[i] = strtoull(text, &end, 10);
		text = end == text ? NULL : end;
	}
	return text && !*text;
}

static bool read_seconds(const char *text, double *seconds)
{
	char *end = NULL;
	*seconds = text ? strtod(text, &end) : 0;
	return text && end != text && !*end && *seconds >= 0;
}

static bool trace_to(const char *path)
{
	if (trace)
		fclose(trace);
	trace = NULL;
	if (strcmp(path, "off") == 0)
		return true;
	trace = fopen(path, "w");
	return trace != NULL;
}

static bool obey(const char *line)
{
	uint64_t numbers[2];
	double seconds;
	if (!strcmp(line, "timing on") || !strcmp(line, "timing off")) {
		timed = !strcmp(line, "timing on");
	} else if (!strcmp(line, "forget")) {
		drive_advance(&drive, now());
		drive_forget_reads(&drive);
	} else if (!strcmp(line, "reset")) {
		drive_advance(&drive, now());
		drive.stats = (struct drive_stats){0};
	} else if (read_seconds(after(line, "standby "), &seconds)) {
		drive_set_standby(&drive, seconds, now());
	} else if (read_numbers(after(line, "volatile "), numbers, 1)) {
		srandom((unsigned)numbers[0]);
		keeps_undo = true;
	} else if (!strcmp(line, "cut")) {
		cut_power();
	} else if (!strcmp(line, "cut at flush")) {
		cut_at_flush = true;
	} else if (!strcmp(line, "power on")) {
		powered = true;
	} else if (read_numbers(after(line, "bad "), numbers, 2)) {
		bad_start = numbers[0];
		bad_end = numbers[1] ? numbers[0] + numbers[1] : 0;
	} else {
		return after(line, "trace ") && trace_to(after(line, "trace "));
	}
	return true;
}

/* FUSE */

static struct stat attributes(fuse_ino_t inode)
{
	return (struct stat){.st_ino = inode,
			     .st_nlink = 1,
			     .st_mode = inode == FUSE_ROOT_ID ? S_IFDIR | 0700 : S_IFREG | 0600,
			     .st_size = inode == DISK_INODE ? (off_t)drive.spec.capacity : 0};
}

static void on_init(void *context, struct fuse_conn_info *connection)
{
	connection->max_write = MAX_TRANSFER;
	connection->max_background = connection->congestion_threshold = 1024;
}

static void on_lookup(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
	fuse_ino_t inode = !strcmp(name, "disk") ? DISK_INODE : !strcmp(name, "control") ? CONTROL_INODE : 0;
	fuse_reply_entry(fuse,
			 &(struct fuse_entry_param){
				 .ino = inode, .attr = attributes(inode), .attr_timeout = 1e6, .entry_timeout = 1e6});
}

static void on_getattr(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file)
{
	struct stat found = attributes(inode);
	fuse_reply_attr(fuse, &found, 1e6);
}

static void on_open(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file)
{
	file->direct_io = 1;
	fuse_reply_open(fuse, file);
}

static void on_read(fuse_req_t fuse, fuse_ino_t inode, size_t size, off_t offset, struct fuse_file_info *file)
{
	if (inode == CONTROL_INODE)
		reply_stats(fuse, size, offset);
	else
		submit(fuse, COMMAND_READ, (uint64_t)offset, within_disk(size, offset));
}

static void on_write(fuse_req_t fuse, fuse_ino_t inode, const char *data, size_t size, off_t offset,
		     struct fuse_file_info *file)
{
	if (inode == CONTROL_INODE) {
		char line[4096];
		snprintf(line, sizeof line, "%.*s", (int)size, data);
		line[strcspn(line, "\n")] = 0;
		if (obey(line))
			fuse_reply_write(fuse, size);
		else
			fuse_reply_err(fuse, EINVAL);
		return;
	}
	size = within_disk(size, offset);
	if (size && reachable((uint64_t)offset, (uint64_t)offset + size)) {
		if (keeps_undo)
			remember_undo((uint64_t)offset, size);
		store(data, size, (uint64_t)offset);
	}
	submit(fuse, COMMAND_WRITE, (uint64_t)offset, size);
}

static void on_fsync(fuse_req_t fuse, fuse_ino_t inode, int data_only, struct fuse_file_info *file)
{
	if (cut_at_flush)
		cut_power();
	forget_undo(0);
	submit(fuse, COMMAND_FLUSH, 0, 0);
}

static void serve(struct fuse_session *session)
{
	struct fuse_buf message = {0};
	struct pollfd kernel = {fuse_session_fd(session), POLLIN, 0};
	while (!fuse_session_exited(session)) {
		double start = now(), wake = drive_advance(&drive, start);
		double wait = wake > start ? wake - start : 0;
		struct timespec timeout = {(time_t)wait, (long)((wait - (double)(time_t)wait) * 1e9)};
		if (ppoll(&kernel, 1, wake ? &timeout : NULL, NULL) <= 0)
			continue;
		int received = fuse_session_receive_buf(session, &message);
		if (received > 0)
			fuse_session_process_buf(session, &message);
		else if (received != -EINTR && received != -EAGAIN)
			break;
	}
	free(message.mem);
}

int main(int argc, char **argv)
{
	const struct drive_spec *spec = argc == 4 ? drive_spec_named(argv[1]) : NULL;
	if (!spec) {
		fputs("usage: hddsim desktop|laptop|nearline|budget|datacenter|uncached|ssd IMAGE DIR\n", stderr);
		return 2;
	}
	drive_init(&drive, spec, complete);
	image = open(argv[2], O_RDWR | O_CREAT, 0600);
	need(image >= 0 && ftruncate(image, (off_t)spec->capacity) == 0, argv[2]);
	prctl(PR_SET_TIMERSLACK, 1000);

	static const struct fuse_lowlevel_ops operations = {.init = on_init,
							    .lookup = on_lookup,
							    .getattr = on_getattr,
							    .open = on_open,
							    .read = on_read,
							    .write = on_write,
							    .fsync = on_fsync};
	struct fuse_args args = FUSE_ARGS_INIT(1, argv);
	struct fuse_session *session = fuse_session_new(&args, &operations, sizeof operations, NULL);
	if (!session || fuse_set_signal_handlers(session) || fuse_session_mount(session, argv[3]))
		return 1;
	serve(session);
	fuse_session_unmount(session);
	fuse_remove_signal_handlers(session);
	fuse_session_destroy(session);
	fuse_opt_free_args(&args);
	return 0;
}
