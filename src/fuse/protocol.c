/*
 * The parts of the FUSE protocol that we handle without libfuse. libfuse 3.10 to 3.14 lack some INIT flags, SYNCFS,
 * TMPFILE and STATX, hide some request flags, and do not align the data of a write. So we read each request ourselves,
 * and pass on what libfuse can serve.
 */
#include "fuse/server.h"
#include "mount/mount.h"

#include <linux/fuse.h>
#include <poll.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Newer than some of the kernel headers that we build with. */
enum { INIT_EXTENDED = 1 << 30, INIT2_ALLOW_IDMAP = 1 << 8 };

struct statx_reply {
	uint64_t valid_seconds;
	uint32_t valid_nanoseconds, flags;
	uint64_t spare[2];
	struct statx attributes;
};

enum {
	/* Puts the data of a write at the start of a block. */
	REQUEST_OFFSET = BLOCK_BYTES - sizeof(struct fuse_in_header) - sizeof(struct fuse_write_in),
	/* Copying more than this takes longer than waking another thread. */
	LONG_COPY_BYTES = 256 * KIB,
};

/*
 * Left out on purpose: WRITEBACK_CACHE, because write(2) must reserve its space to report ENOSPC; AUTO_INVAL_DATA,
 * which drops a file's pages after every write; ATOMIC_O_TRUNC, so that SETATTR is the only way to truncate; and the
 * lock flags, so that the kernel handles file locks itself.
 */
#define WANTED_FLAGS                                                                                            \
	(FUSE_ASYNC_READ | FUSE_EXPORT_SUPPORT | FUSE_BIG_WRITES | FUSE_DONT_MASK | FUSE_HAS_IOCTL_DIR |        \
	 FUSE_DO_READDIRPLUS | FUSE_READDIRPLUS_AUTO | FUSE_ASYNC_DIO | FUSE_PARALLEL_DIROPS | FUSE_POSIX_ACL | \
	 FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS | FUSE_HANDLE_KILLPRIV_V2)

/* The request that this thread serves. */
static _Thread_local const struct fuse_in_header *current_request;

static struct fuse_in_header *header_of(const struct message *message)
{
	return (struct fuse_in_header *)(void *)(message->buffer + REQUEST_OFFSET);
}

static const void *body_of(const struct fuse_in_header *request)
{
	return request + 1;
}

static enum message_kind kind_of(const struct fuse_in_header *request)
{
	bool slow;
	switch (request->opcode) {
	case FUSE_DESTROY:
		return MESSAGE_DESTROY;
	case FUSE_READ:
		slow = ((const struct fuse_read_in *)body_of(request))->size > LONG_COPY_BYTES;
		break;
	case FUSE_IOCTL:
		slow = control_is_ours(((const struct fuse_ioctl_in *)body_of(request))->cmd);
		break;
	default:
		slow = request->len > LONG_COPY_BYTES + BLOCK_BYTES;
	}
	return slow ? MESSAGE_SLOW : MESSAGE_QUICK;
}

static size_t writeback_bytes_of(const struct fuse_in_header *request)
{
	const struct fuse_write_in *write = body_of(request);
	return request->opcode == FUSE_WRITE && write->write_flags & FUSE_WRITE_CACHE ? write->size : 0;
}

bool protocol_has_request(struct server *server)
{
	return poll(&(struct pollfd){.fd = server->connection, .events = POLLIN}, 1, 0) > 0;
}

int protocol_receive(struct server *server, struct message *message)
{
	struct fuse_in_header *request = header_of(message);
	ssize_t length = read(server->connection, request, MESSAGE_BUFFER_BYTES - REQUEST_OFFSET);
	if (length < 0)
		return errno == EINTR || errno == EAGAIN || errno == ENOENT ? 0 : -errno;
	if (length < (ssize_t)sizeof *request)
		return -EPROTO;
	message->bytes = request->len;
	message->writeback_bytes = writeback_bytes_of(request);
	server->writeback_received += message->writeback_bytes;
	message->kind = kind_of(request);
	message->id = request->unique;
	return 1;
}

void protocol_reply(int connection, uint64_t id, int result, const void *body, size_t length)
{
	struct fuse_out_header header = {.error = -errno_for_kernel(result), .unique = id};
	struct iovec parts[] = {{&header, sizeof header}, {(void *)body, result < 0 ? 0 : length}};
	header.len = (uint32_t)(parts[0].iov_len + parts[1].iov_len);
	if (writev(connection, parts, COUNT_OF(parts)) < 0 && errno != ENOENT)
		log_line("cannot answer the kernel: %s", strerror(errno));
}

static void pass_to_libfuse(struct server *server, struct fuse_in_header *request)
{
	fuse_session_process_buf(server->session, &(struct fuse_buf){.size = request->len, .mem = request});
}

/*
 * libfuse serves nothing before it has seen INIT, but its reply would lack flags that we need. So we let it reply into
 * a pipe, and answer the kernel ourselves. Returns 0 if libfuse accepted the request.
 */
static int init_libfuse(struct server *server, struct fuse_in_header *request)
{
	int session = server->connection, ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -errno;
	int kernel = fcntl(session, F_DUPFD_CLOEXEC, 0);
	int result = kernel < 0 ? -errno : 0;
	if (result == 0) {
		ASSERT(dup3(ends[1], session, O_CLOEXEC) == session);
		pass_to_libfuse(server, request);
		ASSERT(dup3(kernel, session, O_CLOEXEC) == session);
		close(kernel);
		struct fuse_out_header header;
		result = read(ends[0], &header, sizeof header) == sizeof header ? header.error : -EPROTO;
	}
	close(ends[0]);
	close(ends[1]);
	return result;
}

static struct fuse_init_out init_reply(struct server *server, const struct fuse_init_in *offer)
{
	/* Any mount can lower the kernel's readahead here. Raising it goes through sysfs, and takes root. */
	server->readahead_bytes = MIN(server->host.fs->options.kernel_readahead_bytes, offer->max_readahead);
	return (struct fuse_init_out){
		.major = FUSE_KERNEL_VERSION,
		.minor = FUSE_KERNEL_MINOR_VERSION,
		.max_readahead = (uint32_t)server->readahead_bytes,
		.flags = offer->flags & WANTED_FLAGS,
		.max_background = KERNEL_BACKGROUND_REQUESTS,
		.congestion_threshold = KERNEL_BACKGROUND_REQUESTS,
		.max_write = TRANSFER_BYTES_MAX,
		.time_gran = 1,
		.max_pages = (uint16_t)(TRANSFER_BYTES_MAX / (uint64_t)getpagesize()),
	};
}

/* Older kernel headers lack the field flags2. In the request it follows `flags`, and in the reply `map_alignment`. */
static void ask_for_idmap(const struct fuse_init_in *offer, struct fuse_init_out *answer)
{
	uint32_t offered = 0, wanted = INIT2_ALLOW_IDMAP;
	if (offer->flags & INIT_EXTENDED)
		memcpy(&offered, (const char *)offer + offsetof(struct fuse_init_in, flags) + sizeof offer->flags,
		       sizeof offered);
	if (!(offered & wanted)) {
		log_line("allow_idmap has no effect: it needs Linux 6.12");
		return;
	}
	answer->flags |= INIT_EXTENDED;
	memcpy((char *)answer + offsetof(struct fuse_init_out, map_alignment) + sizeof answer->map_alignment, &wanted,
	       sizeof wanted);
}

int protocol_serve_init(struct server *server, struct message *message)
{
	struct fuse_in_header *request = header_of(message);
	const struct fuse_init_in *offer = body_of(request);
	if (request->opcode != FUSE_INIT || offer->major != FUSE_KERNEL_VERSION)
		return -EPROTO;
	server->kernel_minor = offer->minor;
	/* A fuseblk umount sends DESTROY and waits, which gives us time to drain the queue. */
	server->umount_drops_writeback = !server->is_fuseblk && offer->minor < MINOR_WHOSE_MUNMAP_WAITS;
	server->runtime->lock(server->runtime);
	server->host.fs->sync_is_unheard = offer->minor < MINOR_THAT_SENDS_SYNCFS || !server->is_fuseblk;
	server->runtime->unlock(server->runtime);
	int result = init_libfuse(server, request);
	struct fuse_init_out answer = init_reply(server, offer);
	if (server->allow_idmap)
		ask_for_idmap(offer, &answer);
	protocol_reply(server->connection, request->unique, result, &answer, sizeof answer);
	return result;
}

bool protocol_asks_to_clear_setid(void)
{
	const void *body = body_of(current_request);
	if (current_request->opcode == FUSE_WRITE)
		return ((const struct fuse_write_in *)body)->write_flags & FUSE_WRITE_KILL_SUIDGID;
	ASSERT(current_request->opcode == FUSE_SETATTR);
	return ((const struct fuse_setattr_in *)body)->valid & FATTR_KILL_SUIDGID;
}

static void serve_syncfs(struct server *server, const struct fuse_in_header *request)
{
	server->runtime->lock(server->runtime);
	causes_identify(server->runtime);
	/* sync(2) may only have started the writeback of mapped pages. */
	flush_mapped_pages(server, NULL);
	int result = fs_syncfs(server->host.fs);
	server->runtime->unlock(server->runtime);
	protocol_reply(server->connection, request->unique, result, NULL, 0);
}

static struct statx_timestamp timestamp_of(struct timespec time)
{
	return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec};
}

static struct statx statx_of(struct server *server, const struct inode *inode)
{
	struct stat basic;
	holes_stat(server, inode, &basic);
	return (struct statx){
		.stx_mask = STATX_BASIC_STATS | STATX_BTIME,
		.stx_blksize = (uint32_t)basic.st_blksize,
		.stx_nlink = (uint32_t)basic.st_nlink,
		.stx_uid = basic.st_uid,
		.stx_gid = basic.st_gid,
		.stx_mode = (uint16_t)basic.st_mode,
		.stx_ino = basic.st_ino,
		.stx_size = (uint64_t)basic.st_size,
		.stx_blocks = (uint64_t)basic.st_blocks,
		.stx_atime = timestamp_of(basic.st_atim),
		.stx_btime = timestamp_of(inode->record.btime),
		.stx_ctime = timestamp_of(basic.st_ctim),
		.stx_mtime = timestamp_of(basic.st_mtim),
		.stx_rdev_major = major(basic.st_rdev),
		.stx_rdev_minor = minor(basic.st_rdev),
	};
}

static void serve_statx(struct server *server, const struct fuse_in_header *request)
{
	struct statx_reply answer = {0};
	struct inode *inode;
	server->runtime->lock(server->runtime);
	causes_identify(server->runtime);
	int result = inode_get(&server->host.fs->meta, request->nodeid, &inode);
	if (result == 0) {
		answer.attributes = statx_of(server, inode);
		answer.valid_seconds = attributes_valid_seconds(server, inode);
		inode_put(&server->host.fs->meta, inode);
	}
	server->runtime->unlock(server->runtime);
	protocol_reply(server->connection, request->unique, result, &answer, sizeof answer);
}

static bool asks_for_change(const struct fuse_in_header *request)
{
	switch (request->opcode) {
	case FUSE_CREATE:
	case FUSE_FALLOCATE:
	case FUSE_LINK:
	case FUSE_MKDIR:
	case FUSE_MKNOD:
	case FUSE_REMOVEXATTR:
	case FUSE_RENAME:
	case FUSE_RENAME2:
	case FUSE_RMDIR:
	case FUSE_SETATTR:
	case FUSE_SETXATTR:
	case FUSE_SYMLINK:
	case FUSE_UNLINK:
		return true;
	case FUSE_OPEN:
		return (((const struct fuse_open_in *)body_of(request))->flags & O_ACCMODE) != O_RDONLY;
	case FUSE_IOCTL:
		return flags_is_change(((const struct fuse_ioctl_in *)body_of(request))->cmd);
	default:
		return false;
	}
}

/* If this fails the volume is read-only, and refuses the request. */
static void awaken(struct server *server)
{
	server->runtime->lock(server->runtime);
	fs_awaken(server->host.fs, &(struct error){0});
	server->dormant = false;
	server->runtime->unlock(server->runtime);
}

void protocol_serve(struct server *server, struct message *message)
{
	struct fuse_in_header *request = header_of(message);
	current_request = request;
	/* TMPFILE has the layout of a CREATE, with the name "/". */
	if (request->opcode == OPCODE_TMPFILE)
		request->opcode = FUSE_CREATE;
	if (server->dormant && asks_for_change(request))
		awaken(server);
	this_task(server->runtime)->cause = (struct cause){.operation = causes_operation(request->opcode),
							   .inode = request->nodeid,
							   .process = request->pid,
							   .uid = request->uid};
	if (request->opcode == FUSE_SYNCFS)
		serve_syncfs(server, request);
	else if (request->opcode == OPCODE_STATX)
		serve_statx(server, request);
	else
		pass_to_libfuse(server, request);
	server->writeback_served += message->writeback_bytes;
}
