/* What `usage` and the share with one copy cost on a volume of many files. */
#include "machine.h"
#include "populate.h"

#include "ctl/ctl.h"
#include "repair/exposure.h"

#include <jansson.h>
#include <stdio.h>

enum { FILE_BLOCKS = 2 };

static struct machine *start_with(uint64_t files)
{
	struct machine *machine = machine_start(
		(struct plan){.drive = "desktop", .disks = 3, .disk_bytes = 100 * GIB, .cache_bytes = 4 * MIB});
	EXPECT_OK(populate(machine->fs, files, FILE_BLOCKS));
	machine_remount(machine);
	return machine;
}

static json_t *ask(struct ctl_host *host, struct inode *inode, json_int_t next)
{
	static struct ctl_message message;
	struct ctl_session *session = NULL;
	struct bytes text = {0};
	message.more = 0;
	message.length = (uint32_t)sprintf(message.bytes, "{\"request\":\"usage\",\"next\":%lld}", next);
	EXPECT_OK(ctl_ioctl(host, &session, &(struct caller){0}, inode, CTL_SEND, &message, sizeof(message), NULL));
	do {
		EXPECT_OK(ctl_ioctl(host, &session, &(struct caller){0}, inode, CTL_RECEIVE, NULL, 0, &message));
		bytes_append(&text, message.bytes, message.length);
	} while (message.more);
	ctl_session_close(host, session);
	json_t *reply = json_loadb((const char *)text.data, text.length, 0, NULL);
	bytes_free(&text);
	return reply;
}

/* As the command walks. Returns the blocks with one copy. */
static uint64_t walk(struct ctl_host *host, uint64_t number)
{
	struct inode *directory;
	EXPECT_OK(inode_get(&host->fs->meta, number, &directory));
	uint64_t blocks = 0;
	json_int_t next = 0;
	for (bool more = true; more;) {
		json_t *reply = ask(host, directory, next), *entry;
		size_t index;
		blocks += (uint64_t)json_integer_value(json_array_get(json_object_get(reply, "usage"), 2));
		json_array_foreach (json_object_get(reply, "directories"), index, entry)
			blocks += walk(host, (uint64_t)json_integer_value(json_object_get(entry, "inode")));
		next = json_integer_value(json_object_get(reply, "next"));
		more = json_is_true(json_object_get(reply, "more"));
		json_decref(reply);
	}
	inode_put(&host->fs->meta, directory);
	return blocks;
}

/* Each further seed has ten times the files. */
TEST_SEEDS(a_walk_reads_one_disk_and_little_of_it, 1)
{
	uint64_t files = 10000;
	for (unsigned power = 0; power < MIN(seed, 2); power++)
		files *= 10;
	struct machine *machine = start_with(files);
	uint64_t before[3];
	for (unsigned disk = 0; disk < 3; disk++)
		before[disk] = machine->media[disk]->counters.reads + machine->media[disk]->counters.writes;
	nanos start = runtime_now(machine->runtime);
	EXPECT_EQUAL(walk(&(struct ctl_host){.fs = machine->fs}, ROOT_INODE), files * FILE_BLOCKS);
	EXPECT_BETWEEN((runtime_now(machine->runtime) - start) / (nanos)files, 0, 40 * MICROSECOND);
	EXPECT_BETWEEN(machine->fs->meta.inodes.count, 0, 4);
	runtime_pause(machine->runtime, 100 * SECOND);
	for (unsigned disk = 1; disk < 3; disk++)
		EXPECT_EQUAL(machine->media[disk]->counters.reads + machine->media[disk]->counters.writes,
			     before[disk]);
	machine_stop(machine);
}

TEST(the_share_with_one_copy_is_counted_only_while_the_disk_is_in_use)
{
	struct machine *machine = start_with(3000);
	struct fs *fs = machine->fs;
	runtime_pause(machine->runtime, 100 * SECOND);
	fs_drop_cache(fs);
	uint64_t reads = machine_counters(machine).reads;
	EXPECT_EQUAL(exposure_get(fs, true).time, 0);
	runtime_pause(machine->runtime, 100 * SECOND);
	EXPECT_EQUAL(machine_counters(machine).reads, reads);

	EXPECT_OK(path_create(machine, "new", S_IFDIR | 0755));
	EXPECT_OK(fs_sync(fs));
	runtime_pause(machine->runtime, 10 * SECOND);
	EXPECT_EQUAL(exposure_get(fs, false).one_copy_blocks, 3000 * FILE_BLOCKS);

	file_make(machine, "more", 1, 10 * BLOCK_BYTES);
	EXPECT_OK(fs_sync(fs));
	EXPECT_EQUAL(exposure_get(fs, true).data_blocks, 3000 * FILE_BLOCKS + 10);
	machine_stop(machine);
}
