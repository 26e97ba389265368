/* The numbers of LIMITS in platterfs(5): each can be reached, and not passed. They are spelt out, as they are there. */
#include "ctl/ctl.h"
#include "pool.h"

static const uint64_t pebibyte = UINT64_C(1) << 50;

TEST(a_device_has_up_to_a_pebibyte)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = pebibyte});
	struct statvfs space;
	fs_statfs(machine->fs, &space);
	EXPECT_BETWEEN(space.f_bavail * BLOCK_BYTES, 0.95 * (double)pebibyte, pebibyte);
	struct inode *inode = file_open(machine, "file");
	inode->record.policy.tracks = TRACKS_INNER;
	pattern_write(machine, inode, 1, 0, 8 * MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_BETWEEN(address_block(file_address(machine, inode, 0)) * BLOCK_BYTES, pebibyte / 2, pebibyte);
	file_close(machine, inode);
	machine_remount(machine);
	file_expect(machine, "file", 1, 8 * MIB);
	plug_in(machine, pebibyte + MIB);
	EXPECT_EQUAL(add_disk(machine, 1), -EINVAL);
	machine_stop(machine);
}

/* Rows: the last bytes are synced inside the log, or written to their block. */
TEST_EACH(a_file_has_up_to_8_exbibytes_less_one_byte, 2)
{
	const uint64_t size = INT64_MAX;
	struct machine *machine = machine_start((struct plan){0});
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 1, size - 5000, 5000);
	EXPECT_EQUAL(file_write(machine, inode, size, 1, "x"), -EFBIG);
	EXPECT_EQUAL(fs_truncate(machine->fs, inode, size + 1), -EFBIG);
	EXPECT_EQUAL(fs_fallocate(machine->fs, inode, 0, size, 1), -EFBIG);
	EXPECT_OK(row ? fs_sync(machine->fs) : fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	machine_crash(machine);
	machine_mount(machine);
	inode = file_open(machine, "file");
	EXPECT_EQUAL(inode->size, size);
	pattern_expect(machine, inode, 1, size - 5000, 5000);
	file_close(machine, inode);
	pool_stop(machine);
}

/* Nobody has the time to make them all. */
static uint32_t swap_links(struct machine *machine, const char *path, uint32_t links)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	uint32_t old = inode->record.links;
	inode->record.links = links;
	inode_commit(&machine->fs->meta, &(struct txn){0}, inode);
	inode_put(&machine->fs->meta, inode);
	return old;
}

TEST(a_file_and_a_directory_have_up_to_2147483647_links)
{
	struct machine *machine = machine_start((struct plan){0});
	EXPECT_OK(path_create(machine, "file", S_IFREG));
	EXPECT_OK(path_create(machine, "full", S_IFDIR));
	EXPECT_OK(path_create(machine, "other", S_IFDIR));
	EXPECT_EQUAL(swap_links(machine, "file", 2147483646), 1);
	EXPECT_EQUAL(swap_links(machine, "full", 2147483646), 2);
	EXPECT_OK(path_link(machine, "file", "last"));
	EXPECT_OK(path_create(machine, "full/last", S_IFDIR));
	machine_remount(machine);
	EXPECT_EQUAL(path_link(machine, "file", "more"), -EMLINK);
	EXPECT_EQUAL(path_create(machine, "full/more", S_IFDIR), -EMLINK);
	EXPECT_EQUAL(path_rename(machine, "other", "full/more", 0), -EMLINK);
	EXPECT_OK(path_rename(machine, "full/last", "full/renamed", 0));
	EXPECT_EQUAL(swap_links(machine, "file", 2), 2147483647);
	EXPECT_EQUAL(swap_links(machine, "full", 3), 2147483647);
	pool_stop(machine);
}

struct crowd {
	struct ctl_host host;
	unsigned users, running, most_running;
};

/* Each request that would write asks this. */
static struct ctl_mount find_mount_slowly(struct ctl_host *host, const struct caller *caller, uint64_t inode)
{
	struct crowd *crowd = CONTAINER_OF(host, struct crowd, host);
	crowd->running++;
	crowd->most_running = MAX(crowd->most_running, crowd->running);
	runtime_pause(host->fs->runtime, SECOND);
	crowd->running--;
	return (struct ctl_mount){0};
}

static void send_request(struct machine *machine, unsigned index, void *context)
{
	struct crowd *crowd = context;
	struct ctl_session *session = NULL;
	struct ctl_message message = {.bytes = "{\"request\": \"defrag_start\"}"};
	struct inode *root;
	EXPECT_OK(path_find(machine, "/", &root));
	message.length = (uint32_t)strlen(message.bytes);
	struct caller user = {.uid = 1000 + index % crowd->users};
	EXPECT_OK(ctl_ioctl(&crowd->host, &session, &user, root, CTL_SEND, &message, sizeof message, NULL));
	ctl_session_close(&crowd->host, session);
	inode_put(&machine->fs->meta, root);
}

/* Rows: one user; two. */
TEST_EACH(an_ordinary_user_has_four_requests_running_at_a_time, 2)
{
	struct machine *machine = machine_start((struct plan){0});
	struct crowd crowd = {.host = {.fs = machine->fs, .find_mount = find_mount_slowly}, .users = row + 1};
	machine_run(machine, 12, send_request, &crowd);
	EXPECT_EQUAL(crowd.most_running, 4 * crowd.users);
	machine_stop(machine);
}
