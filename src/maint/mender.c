#include "maint/mender.h"

#include "maint/devices.h"

struct mender {
	struct fs *fs;
	struct task *task;
	bool stopping;
};

/* A change of the members ends in a checkpoint, and so does the start of writing. Each wakes `progress`. */
static void run_mender(void *argument)
{
	struct mender *mender = argument;
	struct fs *fs = mender->fs;
	uint64_t seen = UINT64_MAX;
	while (!mender->stopping) {
		if (seen == fs->pool->recorded_changes || store_refusal(&fs->store)) {
			waitq_wait(fs->runtime, &fs->store.progress, NEVER);
			continue;
		}
		seen = fs->pool->recorded_changes;
		struct error error;
		if (device_restore_mirror(fs, &error))
			log_line("%s", error.text);
	}
}

struct mender *mender_start(struct fs *fs)
{
	struct mender *mender = allocate(sizeof *mender);
	mender->fs = fs;
	mender->task = fs->runtime->spawn(fs->runtime, "mender", run_mender, mender);
	return mender;
}

void mender_stop(struct mender *mender)
{
	struct runtime *runtime = mender->fs->runtime;
	mender->stopping = true;
	waitq_wake(runtime, &mender->fs->store.progress);
	runtime->join(runtime, mender->task);
	free(mender);
}
