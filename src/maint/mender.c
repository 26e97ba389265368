#include "maint/mender.h"

#include "maint/devices.h"
#include "pool/mirrors.h"
#include "store/zones.h"

struct mender {
	struct fs *fs;
	struct task *task;
	bool stopping;
};

/* It rises with each change of the members, and of the number of mirrors that is wanted. */
static uint64_t reasons_to_look(const struct fs *fs)
{
	return fs->pool->recorded_changes + pool_mirrors_wanted(fs->pool);
}

/* Each of those ends in a checkpoint, and so does the start of writing. That wakes `progress`. */
static void run_mender(void *argument)
{
	struct mender *mender = argument;
	struct fs *fs = mender->fs;
	uint64_t seen = UINT64_MAX;
	while (!mender->stopping) {
		if ((seen == reasons_to_look(fs) && !fs_awaits_mender(fs)) || store_refusal(&fs->store)) {
			waitq_wait(fs->runtime, &fs->store.progress, NEVER);
			continue;
		}
		seen = reasons_to_look(fs);
		uint32_t nodes = store_node_count(&fs->store);
		struct error error;
		if (device_restore_mirror(fs, &error))
			log_line("%s", error.text);
		fs->mended_nodes = nodes;
		waitq_wake(fs->runtime, &fs->store.progress);
	}
}

struct mender *mender_start(struct fs *fs)
{
	struct mender *mender = allocate(sizeof *mender);
	mender->fs = fs;
	fs->has_mender = true;
	mender->task = fs->runtime->spawn(fs->runtime, "mender", run_mender, mender);
	return mender;
}

void mender_stop(struct mender *mender)
{
	struct runtime *runtime = mender->fs->runtime;
	mender->stopping = true;
	mender->fs->has_mender = false;
	waitq_wake(runtime, &mender->fs->store.progress);
	runtime->join(runtime, mender->task);
	free(mender);
}
