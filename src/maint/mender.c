#include "maint/mender.h"

#include "maint/devices.h"
#include "pool/mirrors.h"
#include "store/zones.h"

struct mender {
	struct service service;
	struct fs *fs;
	uint64_t seen; /* reasons_to_look, at its last look */
};

/* It rises with each change of the members, and of the number of mirrors that is wanted. */
static uint64_t reasons_to_look(const struct fs *fs)
{
	return fs->pool->recorded_changes + pool_mirrors_wanted(fs->pool);
}

/* Each of those ends in a checkpoint, and so does the start of writing. That wakes `progress`. */
static nanos mender_step(struct service *service)
{
	struct mender *mender = CONTAINER_OF(service, struct mender, service);
	struct fs *fs = mender->fs;
	if ((mender->seen == reasons_to_look(fs) && !fs_awaits_mender(fs)) || store_refusal(&fs->store))
		return NEVER;
	mender->seen = reasons_to_look(fs);
	uint32_t nodes = store_node_count(&fs->store);
	struct error error;
	if (device_restore_mirror(fs, &error))
		log_line("%s", error.text);
	fs->mended_nodes = nodes;
	waitq_wake(fs->runtime, &fs->store.progress);
	return AGAIN;
}

struct mender *mender_start(struct fs *fs)
{
	struct mender *mender = allocate(sizeof *mender);
	*mender = (struct mender){.fs = fs, .seen = UINT64_MAX};
	fs->has_mender = true;
	service_start(&mender->service, fs->runtime, "mender", mender_step, &fs->store.progress);
	return mender;
}

void mender_stop(struct mender *mender)
{
	mender->fs->has_mender = false;
	service_stop(&mender->service);
	free(mender);
}
