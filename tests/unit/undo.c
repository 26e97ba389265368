#include "undo.h"

#include "base/text.h"
#include "fs/keep.h"
#include "fs/layout.h"

uint64_t moment_now(struct machine *machine)
{
	runtime_pause(machine->runtime, MILLISECOND);
	uint64_t moment = past_now(&machine->fs->meta);
	runtime_pause(machine->runtime, MILLISECOND);
	return moment;
}

struct undo_outcome undo_run(struct machine *machine, struct job *(*start)(struct fs *, const struct undo_request *),
			     const char *path, struct undo_request request)
{
	struct job_watch watch = {0};
	request.top = ROOT_INODE;
	request.path = text_copy(path);
	request.privileged = !request.who.uid;
	EXPECT_OK(job_submit(start(machine->fs, &request), &watch));
	while (watch.job->result == JOB_MORE) {
		job_await(&watch, NEVER);
		watch.seen = watch.job->findings.length;
	}
	struct undo_outcome outcome = {watch.job->result, *undo_totals_of(watch.job)};
	for (unsigned event = UNDO_DAMAGED; event < UNDO_EVENTS; event++)
		outcome.problems += outcome.totals.events[event];
	job_unwatch(&watch);
	return outcome;
}

void undo_to(struct machine *machine, const char *path, uint64_t moment)
{
	struct undo_outcome outcome =
		undo_run(machine, undo_restore_start, path, (struct undo_request){.moment = moment});
	EXPECT_OK(outcome.result);
	EXPECT_EQUAL(outcome.problems, 0);
}

void keep_set(struct machine *machine, const char *path, const char *assignment)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_OK(layout_set(machine->fs, inode, &assignment, 1, &machine->error));
	inode_put(&machine->fs->meta, inode);
}

int path_truncate(struct machine *machine, const char *path, uint64_t size)
{
	struct inode *inode;
	int result = path_find(machine, path, &inode);
	if (result)
		return result;
	result = fs_truncate(machine->fs, inode, size);
	inode_put(&machine->fs->meta, inode);
	return result;
}

void let_age(struct machine *machine)
{
	EXPECT_OK(fs_sync(machine->fs));
	runtime_pause(machine->runtime, (BRIEF_LIFE_SECONDS + 1) * SECOND);
}

uint64_t kept_files(struct machine *machine)
{
	EXPECT_OK(fs_sync(machine->fs));
	return machine->fs->meta.past.totals.inodes;
}

struct statvfs df(struct machine *machine)
{
	struct statvfs room;
	fs_statfs(machine->fs, &room);
	return room;
}

uint64_t free_bytes(struct machine *machine)
{
	return df(machine).f_bavail * BLOCK_BYTES;
}
