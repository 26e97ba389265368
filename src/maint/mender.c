#include "maint/mender.h"

#include "maint/devices.h"
#include "maint/job.h"
#include "place/mirrors.h"
#include "pool/members.h"
#include "pool/mirrors.h"
#include "store/members.h"
#include "store/zones.h"

enum { INODES_PER_STEP = 1024 };

/* `copies=3` asks for the third mirror a moment before the inode gets the setting. */
static const nanos search_delay = 3 * SECOND;
/* Nothing tells the mender when room is freed. */
static const nanos room_poll = 10 * SECOND;

struct mender {
	struct service service;
	struct fs *fs;
	/* As of its last look at the mirrors. */
	uint64_t changes, mirror_changes, available;
	unsigned wanted;
	/* The search for an inode that wants a third mirror. `next` is 0 while there is no need for one. */
	uint64_t next, witnesses_gone;
	nanos search_at;
};

static bool has_reason_to_look(struct mender *mender)
{
	struct fs *fs = mender->fs;
	if (mender->changes != fs->pool->recorded_changes || mender->wanted != pool_mirrors_wanted(fs->pool) ||
	    mender->mirror_changes != fs->pool->mirror_changes || fs_awaits_mender(fs))
		return true;
	return mirrors_are_too_few(&fs->placer) &&
	       space_available(&fs->space) > mender->available + store_mirror_blocks(&fs->store) / 4;
}

static void look_at_mirrors(struct mender *mender)
{
	struct fs *fs = mender->fs;
	uint32_t nodes = store_node_count(&fs->store);
	struct error error;
	mender->changes = fs->pool->recorded_changes;
	mender->wanted = pool_mirrors_wanted(fs->pool);
	if (device_restore_mirror(fs, &error) && !mender->service.stopping)
		log_line("%s", error.text);
	mender->mirror_changes = fs->pool->mirror_changes;
	mender->available = space_available(&fs->space);
	fs->mended_nodes = nodes;
	waitq_wake(fs->runtime, &fs->store.progress);
}

static void want_two_mirrors(struct mender *mender)
{
	struct fs *fs = mender->fs;
	gate_enter(fs->runtime, &fs->store.checkpointing);
	if (!fs->meta.witness && mender->witnesses_gone == fs->meta.witnesses_gone && !store_refusal(&fs->store)) {
		pool_want_mirrors(fs->pool, MIRRORS_DEFAULT);
		(void)!store_checkpoint_held(&fs->store, NO_REWRITE); /* a failure sticks to the store */
	}
	gate_leave(fs->runtime, &fs->store.checkpointing);
}

/* A directory comes before its files, so where there is a witness it is mostly found early. */
static void search_witness(struct mender *mender)
{
	struct meta *meta = &mender->fs->meta;
	for (unsigned count = 0; count < INODES_PER_STEP && !meta->witness; count++) {
		struct inode_record record;
		struct item item;
		int result = store_next(meta->store, item_key(ITEM_INODE, mender->next, 0),
					item_key(ITEM_INODE, ID_MAX, 0), &item);
		if (result == -ENOENT) {
			want_two_mirrors(mender);
			return;
		}
		/* An inode that cannot be read may be a witness, so the third mirror stays. */
		if (result || key_type(item.key) != ITEM_INODE || inode_decode(&record, &item))
			meta->witness = UINT64_MAX;
		else if (inode_wants_third_mirror(&record))
			meta->witness = key_id(item.key);
		else
			mender->next = key_id(item.key) + 1;
	}
}

static nanos follow_inodes(struct mender *mender)
{
	struct fs *fs = mender->fs;
	bool three = pool_mirrors_wanted(fs->pool) == MIRRORS_MAX;
	if (fs->meta.witness || !three) {
		mender->next = 0;
		return fs->meta.witness && !three && !store_want_mirrors(&fs->store, MIRRORS_MAX) ? AGAIN : NEVER;
	}
	nanos now = runtime_now(fs->runtime);
	if (!mender->next || mender->witnesses_gone != fs->meta.witnesses_gone) {
		mender->next = ROOT_INODE;
		mender->witnesses_gone = fs->meta.witnesses_gone;
		mender->search_at = now + search_delay;
	}
	if (now < mender->search_at)
		return mender->search_at;
	search_witness(mender);
	return AGAIN;
}

/* Each change of the members ends in a checkpoint, and so does the start of writing. That wakes `progress`. */
static nanos mender_step(struct service *service)
{
	struct mender *mender = CONTAINER_OF(service, struct mender, service);
	struct fs *fs = mender->fs;
	if (store_refusal(&fs->store))
		return NEVER;
	if (has_reason_to_look(mender)) {
		look_at_mirrors(mender);
		return AGAIN;
	}
	nanos next = follow_inodes(mender);
	return mirrors_are_too_few(&fs->placer) ? MIN(next, runtime_now(fs->runtime) + room_poll) : next;
}

void mender_start(struct fs *fs)
{
	fs->mender = allocate(sizeof *fs->mender);
	fs->mender->fs = fs;
	service_start(&fs->mender->service, fs->runtime, "mender", mender_step, &fs->store.progress);
}

void mender_stop(struct fs *fs)
{
	struct mender *mender = fs->mender;
	fs->mender = NULL;
	/* Either the mender or a job may be copying the tree, with the other waiting for `maintaining`. */
	if (mender)
		mender->service.stopping = true;
	jobs_stop(fs);
	if (mender)
		service_stop(&mender->service);
	free(mender);
}
