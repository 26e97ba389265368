#include "maint/mender.h"

#include "maint/devices.h"
#include "place/mirrors.h"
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
	uint32_t nodes_seen = 0;
	while (!mender->stopping) {
		bool outgrown = nodes_seen != store_node_count(&fs->store) && mirrors_are_cramped(&fs->placer);
		if ((seen == reasons_to_look(fs) && !outgrown) || store_refusal(&fs->store)) {
			waitq_wait(fs->runtime, &fs->store.progress, NEVER);
			continue;
		}
		seen = reasons_to_look(fs);
		nodes_seen = store_node_count(&fs->store);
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
