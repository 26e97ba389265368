/* The parts of the kernel's protocol that libfuse 3.10 to 3.14 lack: some INIT flags, SYNCFS, TMPFILE and STATX. */
#include "fuse/server.h"

#include <sys/sysmacros.h>
#include <unistd.h>

/* Newer than some of the kernel headers that we build with. */
enum { OPCODE_TMPFILE = 51, OPCODE_STATX = 52 };

struct statx_answer {
	uint64_t valid_seconds;
	uint32_t valid_nanoseconds, flags;
	uint64_t spare[2];
	struct statx attributes;
};

/* Readahead, writeback and asynchronous direct I/O that the kernel may have outstanding. */
enum { BACKGROUND_REQUESTS = 512 };

/*
 * Left out on purpose. WRITEBACK_CACHE: a write must reserve its space. AUTO_INVAL_DATA: it drops a file's pages after
 * every write. ATOMIC_O_TRUNC: one path truncates. Locks: the kernel keeps them.
 */
#define WANTED_FLAGS                                                                                            \
	(FUSE_ASYNC_READ | FUSE_EXPORT_SUPPORT | FUSE_BIG_WRITES | FUSE_DONT_MASK | FUSE_HAS_IOCTL_DIR |        \
	 FUSE_DO_READDIRPLUS | FUSE_READDIRPLUS_AUTO | FUSE_ASYNC_DIO | FUSE_PARALLEL_DIROPS | FUSE_POSIX_ACL | \
	 FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS | FUSE_HANDLE_KILLPRIV_V2)

void protocol_reply(struct server *server, uint64_t unique, int result, const void *body, size_t length)
{
	struct fuse_out_header header = {.error = -errno_for_kernel(result), .unique = unique};
	struct iovec parts[] = {{&header, sizeof header}, {(void *)body, result < 0 ? 0 : length}};
	header.len = (uint32_t)(parts[0].iov_len + parts[1].iov_len);
	if (writev(server->channel, parts, COUNT_OF(parts)) < 0 && errno != ENOENT)
		log_line("cannot answer the kernel: %s", strerror(errno));
}

static void pass_to_libfuse(struct server *server, struct fuse_in_header *request)
{
	fuse_session_process_buf(server->session, &(struct fuse_buf){.size = request->len, .mem = request});
}

int protocol_greet(struct server *server, struct fuse_in_header *request)
{
	const struct fuse_init_in *offer = (const void *)(request + 1);
	if (request->opcode != FUSE_INIT || offer->major != FUSE_KERNEL_VERSION)
		return -EPROTO;
	/* Only root can set the kernel's readahead later; anybody can lower it here. */
	server->readahead_bytes = MIN(server->host.fs->options.kernel_readahead_bytes, offer->max_readahead);
	struct fuse_init_out answer = {
		.major = FUSE_KERNEL_VERSION,
		.minor = FUSE_KERNEL_MINOR_VERSION,
		.max_readahead = (uint32_t)server->readahead_bytes,
		.flags = offer->flags & WANTED_FLAGS,
		.max_background = BACKGROUND_REQUESTS,
		.congestion_threshold = BACKGROUND_REQUESTS,
		.max_write = TRANSFER_BYTES_MAX,
		.time_gran = 1,
		.max_pages = (uint16_t)(TRANSFER_BYTES_MAX / (uint64_t)getpagesize()),
	};
	protocol_reply(server, request->unique, 0, &answer, sizeof answer);
	/* libfuse serves nothing before it has seen INIT. The kernel has its answer, and discards this second one. */
	pass_to_libfuse(server, request);
	return 0;
}

static void serve_syncfs(struct server *server, const struct fuse_in_header *request)
{
	server->runtime->lock(server->runtime);
	int result = fs_syncfs(server->host.fs);
	server->runtime->unlock(server->runtime);
	protocol_reply(server, request->unique, result, NULL, 0);
}

static struct statx_timestamp timestamp_of(struct timespec time)
{
	return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec};
}

static struct statx statx_of(struct fs *fs, const struct inode *inode)
{
	struct stat basic;
	fs_stat(fs, inode, &basic);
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
	struct statx_answer answer = {.valid_seconds = VALID_SECONDS};
	struct inode *inode;
	server->runtime->lock(server->runtime);
	int result = server_get_inode(server, request->nodeid, &inode);
	if (result == 0) {
		answer.attributes = statx_of(server->host.fs, inode);
		inode_put(&server->host.fs->meta, inode);
	}
	server->runtime->unlock(server->runtime);
	protocol_reply(server, request->unique, result, &answer, sizeof answer);
}

void protocol_serve(struct server *server, struct fuse_in_header *request)
{
	switch (request->opcode) {
	case FUSE_SYNCFS:
		serve_syncfs(server, request);
		break;
	case OPCODE_STATX:
		serve_statx(server, request);
		break;
	case OPCODE_TMPFILE:
		/* It has the form of a CREATE, whose name is "/". */
		request->opcode = FUSE_CREATE;
		pass_to_libfuse(server, request);
		break;
	default:
		pass_to_libfuse(server, request);
	}
}
