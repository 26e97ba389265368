/*
 * Makes sync(2) wait for a commit where the kernel would not send us SYNCFS. The sentinel is a second, tiny FUSE
 * filesystem that is attached nowhere. sync(2) visits it like any other, and we answer only after committing the
 * volume. Mounting it takes root.
 *
 * From Linux 6.18 any fuseblk mount gets SYNCFS, so the sentinel is one, on an empty loop device.
 *
 * Earlier kernels send no SYNCFS, but sync(2) waits for the SETATTR that writes a dirty inode. Inodes get dirty only
 * under WRITEBACK_CACHE, which the volume cannot use. So a client thread keeps one file of the sentinel dirty. It
 * dirties a new file before each commit, for the next sync(2) to find, and also every few seconds, because the kernel
 * writes an old dirty inode of its own accord.
 */
#include "fuse/server.h"

#include <linux/fuse.h>
#include <linux/loop.h>
#include <linux/mount.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RENEW_SECONDS = 5, LOOP_TRIES = 16 };

static struct {
	struct server *server;
	int connection;
	pid_t client;		/* the client thread */
	int result;		/* of its last step */
	sem_t step_done, renew; /* posted by the client thread; for it */
	pthread_mutex_t mutex;	/* held while committing */
	uint64_t last_node;	/* each lookup finds a new file */
	uint64_t dirty_node;
	uint64_t waiting_id, waiting_node; /* a SETATTR that is answered once a later file is dirty */
} sentinel = {.mutex = PTHREAD_MUTEX_INITIALIZER, .last_node = FUSE_ROOT_ID};

/* The client thread */

/* The device goes away when the process ends. Some kernels mount none that is open for writing. */
static int make_loop_device(char *path, size_t room)
{
	int control = open("/dev/loop-control", O_RDWR), empty = memfd_create("platterfs-sync", 0);
	if (control < 0 || empty < 0)
		return -errno;
	struct loop_config config = {.fd = (unsigned)empty, .info.lo_flags = LO_FLAGS_AUTOCLEAR};
	for (int tries = 0; tries < LOOP_TRIES; tries++) {
		snprintf(path, room, "/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE));
		int device = open(path, O_RDWR);
		if (device < 0)
			return -errno;
		bool made = ioctl(device, LOOP_CONFIGURE, &config) == 0 && open(path, O_RDONLY) >= 0;
		close(device);
		if (made)
			return 0;
	}
	return -EBUSY;
}

/* Returns a descriptor of the new filesystem's root. */
static int mount_nowhere(bool as_fuseblk)
{
	char source[32] = "platterfs-sync", connection[16];
	int result = as_fuseblk ? make_loop_device(source, sizeof source) : 0;
	if (result < 0)
		return result;
	snprintf(connection, sizeof connection, "%d", sentinel.connection);
	const char *settings[][2] = {
		{"source", source}, {"fd", connection}, {"rootmode", "40700"}, {"user_id", "0"}, {"group_id", "0"}};
	long context = syscall(SYS_fsopen, as_fuseblk ? "fuseblk" : "fuse", 0), status = context;
	for (size_t index = 0; index < COUNT_OF(settings) && status >= 0; index++)
		status = syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, settings[index][0], settings[index][1], 0);
	status = status < 0 ? status : syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
	status = status < 0 ? status : syscall(SYS_fsmount, context, 0, 0);
	return status < 0 ? -errno : (int)status;
}

/* A direct write dirties the inode's times and no page. Closing the file cleans the inode. */
static int dirty_new_file(int root)
{
	int file = openat(root, "file", O_WRONLY | O_DIRECT);
	int result = file < 0 || write(file, "", 1) < 0 ? -errno : file;
	if (result < 0 && file >= 0)
		close(file);
	return result;
}

static int report_step(int result)
{
	sentinel.result = MIN(result, 0);
	sem_post(&sentinel.step_done);
	return result;
}

/* Returns only if the first attempt fails. */
static void *keep_a_file_dirty(int root)
{
	for (int file = report_step(dirty_new_file(root)); file >= 0;) {
		struct timespec end;
		clock_gettime(CLOCK_MONOTONIC, &end);
		end.tv_sec += RENEW_SECONDS;
		sem_clockwait(&sentinel.renew, CLOCK_MONOTONIC, &end);
		int next;
		/* A sync may be waiting for this. Only a lack of memory can make it fail now. */
		while ((next = dirty_new_file(root)) < 0)
			sleep(1);
		close(file);
		file = next;
	}
	return NULL;
}

/* The mount lasts as long as this thread's descriptors. */
static void *run_client(void *unused)
{
	sentinel.client = gettid();
	bool as_fuseblk = sentinel.server->kernel_minor >= MINOR_THAT_SENDS_SYNCFS;
	int root = client_drop_descriptors(sentinel.connection);
	if (root == 0) {
		root = mount_nowhere(as_fuseblk);
		close(sentinel.connection);
	}
	if (report_step(root) < 0)
		return NULL;
	if (!as_fuseblk)
		return keep_a_file_dirty(root);
	for (;;)
		pause();
}

/* The serving thread */

static void reply(uint64_t id, int result, const void *body, size_t length)
{
	protocol_reply(sentinel.connection, id, result, body, length);
}

static void commit(void)
{
	struct server *server = sentinel.server;
	pthread_mutex_lock(&sentinel.mutex);
	server->runtime->lock(server->runtime);
	flush_mapped_pages(server, NULL);
	int result = fs_sync(server->host.fs);
	if (result < 0)
		log_line("sync could not write the last changes: %s", strerror(-result));
	server->runtime->unlock(server->runtime);
	pthread_mutex_unlock(&sentinel.mutex);
}

/* While the machine has many dirty pages, the kernel writes each dirty inode at once, and we would commit nonstop. */
static bool kernel_is_writing_back(void)
{
	char *counters = proc_read("/proc/vmstat");
	uint64_t dirty = proc_field(counters, "\nnr_dirty ", 10, 0);
	uint64_t threshold = proc_field(counters, "\nnr_dirty_background_threshold ", 10, UINT64_MAX);
	free(counters);
	return dirty > threshold;
}

static struct fuse_attr attributes_of(uint64_t node)
{
	return (struct fuse_attr){.ino = node, .mode = node == FUSE_ROOT_ID ? S_IFDIR : S_IFREG, .nlink = 1};
}

static void reply_attributes(uint64_t id, uint64_t node)
{
	reply(id, 0, &(struct fuse_attr_out){.attr = attributes_of(node)}, sizeof(struct fuse_attr_out));
}

static void serve_waiting_sync(void)
{
	if (!sentinel.waiting_id || sentinel.dirty_node <= sentinel.waiting_node)
		return;
	if (kernel_is_writing_back())
		sleep(1);
	commit();
	reply_attributes(sentinel.waiting_id, sentinel.waiting_node);
	sentinel.waiting_id = 0;
}

static void serve(const struct fuse_in_header *request)
{
	uint64_t id = request->unique;
	switch (request->opcode) {
	case FUSE_INIT: {
		struct fuse_init_out answer = {FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION,
					       .flags = FUSE_WRITEBACK_CACHE};
		return reply(id, 0, &answer, sizeof answer);
	}
	case FUSE_SYNCFS:
		commit();
		return reply(id, 0, NULL, 0);
	case FUSE_LOOKUP: {
		uint64_t node = ++sentinel.last_node;
		struct fuse_entry_out answer = {.nodeid = node, .attr = attributes_of(node)};
		return reply(id, 0, &answer, sizeof answer);
	}
	case FUSE_WRITE:
		sentinel.dirty_node = request->nodeid;
		return reply(id, 0, &(struct fuse_write_out){.size = 1}, sizeof(struct fuse_write_out));
	case FUSE_GETATTR:
		return reply_attributes(id, request->nodeid);
	case FUSE_SETATTR:
		if (request->pid == (uint32_t)sentinel.client)
			return reply_attributes(id, request->nodeid);
		/* The kernel has one flusher for the sentinel, so no second such request comes meanwhile. */
		sentinel.waiting_id = id;
		sentinel.waiting_node = request->nodeid;
		if (sentinel.dirty_node <= request->nodeid)
			sem_post(&sentinel.renew);
		return;
	default:
		return reply(id, -ENOSYS, NULL, 0);
	}
}

static void *run_server(void *unused)
{
	static union {
		struct fuse_in_header header;
		char bytes[2 * FUSE_MIN_READ_BUFFER];
	} request;
	while (read(sentinel.connection, &request, sizeof request) > 0) {
		serve(&request.header);
		serve_waiting_sync();
	}
	close(sentinel.connection); /* or sync(2) would wait for ever */
	return NULL;
}

static int await_step(void)
{
	sem_wait(&sentinel.step_done);
	return sentinel.result;
}

int sentinel_start(struct server *server)
{
	sentinel.server = server;
	sentinel.connection = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	if (sentinel.connection < 0)
		return -errno;
	sem_init(&sentinel.step_done, 0, 0);
	sem_init(&sentinel.renew, 0, 0);
	int result = client_spawn(run_client, NULL);
	result = result ? result : await_step();
	result = result ? result : client_spawn(run_server, NULL);
	if (result < 0)
		close(sentinel.connection);
	return result < 0 || server->kernel_minor >= MINOR_THAT_SENDS_SYNCFS ? result : await_step();
}

void sentinel_stop(void)
{
	pthread_mutex_lock(&sentinel.mutex);
}
