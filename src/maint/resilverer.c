#include "maint/resilverer.h"

#include "maint/backups.h"
#include "maint/devices.h"
#include "maint/job.h"
#include "place/mirrors.h"
#include "place/zones.h"
#include "pool/members.h"
#include "pool/mirrors.h"
#include "repair/holdings.h"
#include "store/members.h"
#include "store/zones.h"

enum { INODES_PER_STEP = 1024 };

/* `copies=3` asks for the third mirror a moment before the inode gets the setting. */
static const nanos search_delay = 3 * SECOND;
/* Nothing tells the resilverer when room is freed. */
static const nanos room_poll = 10 * SECOND;
/* A backup area that could not be cleared is tried again at a checkpoint, but not more often than this. */
static const nanos backup_retry = 600 * SECOND;

struct resilverer {
	struct service service;
	struct fs *fs;
	/* The pool's counters and the free space when the mirrors were last checked. */
	uint64_t changes, mirror_changes;
	struct room_mark room;
	unsigned wanted;
	uint64_t adjusted_at; /* the generation at which the zones were last left as they are */
	/* The search for a witness: an inode that wants three copies. `next` is 0 while no search is needed. */
	uint64_t next, witnesses_gone;
	nanos search_at;
	nanos backups_at; /* the earliest time for adding backup areas */
};

static bool lacks_a_copy(struct fs *fs)
{
	return mirrors_are_too_few(&fs->placer) || tree_copy_count(&fs->store) < 2;
}

static bool mirrors_need_checking(struct resilverer *resilverer)
{
	struct fs *fs = resilverer->fs;
	if (resilverer->changes != fs->pool->recorded_changes || resilverer->wanted != fs->pool->mirrors_wanted ||
	    resilverer->mirror_changes != fs->pool->mirror_changes || fs_awaits_resilverer(fs))
		return true;
	return lacks_a_copy(fs) &&
	       room_has_grown(&resilverer->room, &fs->space, mirrors_blocks_needed(&fs->store) / 16);
}

static void check_mirrors(struct resilverer *resilverer)
{
	struct fs *fs = resilverer->fs;
	uint32_t nodes = store_node_count(&fs->store);
	struct error error;
	resilverer->changes = fs->pool->recorded_changes;
	resilverer->wanted = fs->pool->mirrors_wanted;
	room_mark_set(&resilverer->room, &fs->space);
	if (device_restore_mirror(fs, &error) && !resilverer->service.stopping)
		log_line("%s", error.text);
	resilverer->mirror_changes = fs->pool->mirror_changes;
	room_mark_lower(&resilverer->room, &fs->space);
	fs->resilvered_nodes = nodes;
	waitq_wake(fs->runtime, &fs->store.progress);
}

static void want_two_mirrors(struct resilverer *resilverer)
{
	struct fs *fs = resilverer->fs;
	mutex_lock(fs->runtime, &fs->store.checkpointing);
	if (!fs->meta.witness && resilverer->witnesses_gone == fs->meta.witnesses_gone && !store_refusal(&fs->store)) {
		pool_want_mirrors(fs->pool, MIRRORS_DEFAULT);
		(void)!store_checkpoint_held(&fs->store); /* a failure sticks to the store */
	}
	mutex_unlock(fs->runtime, &fs->store.checkpointing);
}

/* A directory comes before its files, so a search by inode number usually finds a witness early. */
static void search_witness(struct resilverer *resilverer)
{
	struct meta *meta = &resilverer->fs->meta;
	for (unsigned count = 0; count < INODES_PER_STEP && !meta->witness; count++) {
		struct inode_record record;
		int result = inodes_next(resilverer->fs, &resilverer->next, &record);
		if (result == -ENOENT) {
			want_two_mirrors(resilverer);
			return;
		}
		/* An inode that cannot be read may be a witness, so the third mirror stays. */
		if (result)
			meta->witness = UINT64_MAX;
		else if (inode_wants_third_mirror(&record))
			meta->witness = resilverer->next;
		else
			resilverer->next++;
	}
}

static nanos update_wanted_mirrors(struct resilverer *resilverer)
{
	struct fs *fs = resilverer->fs;
	bool three = fs->pool->mirrors_wanted == MIRRORS_MAX;
	if (fs->meta.witness || !three) {
		resilverer->next = 0;
		return fs->meta.witness && !three && !store_want_mirrors(&fs->store, MIRRORS_MAX) ? AGAIN : NEVER;
	}
	nanos now = runtime_now(fs->runtime);
	if (!resilverer->next || resilverer->witnesses_gone != fs->meta.witnesses_gone) {
		resilverer->next = ROOT_INODE;
		resilverer->witnesses_gone = fs->meta.witnesses_gone;
		resilverer->search_at = now + search_delay;
	}
	if (now < resilverer->search_at)
		return resilverer->search_at;
	search_witness(resilverer);
	return AGAIN;
}

/* Each change of the members ends in a checkpoint, and so does the start of writing. That wakes `progress`. */
static nanos resilverer_step(struct service *service)
{
	struct resilverer *resilverer = CONTAINER_OF(service, struct resilverer, service);
	struct fs *fs = resilverer->fs;
	if (store_refusal(&fs->store))
		return NEVER;
	if (mirrors_need_checking(resilverer)) {
		check_mirrors(resilverer);
		return AGAIN;
	}
	if (runtime_now(fs->runtime) >= resilverer->backups_at && backups_are_lacking(fs)) {
		backups_complete(fs);
		resilverer->backups_at = backups_are_lacking(fs) ? runtime_now(fs->runtime) + backup_retry : 0;
		return AGAIN;
	}
	if (resilverer->adjusted_at != fs->store.state.generation) {
		bool changed = zones_adjust(&fs->placer);
		resilverer->adjusted_at = changed ? 0 : fs->store.state.generation;
		return AGAIN;
	}
	nanos next = update_wanted_mirrors(resilverer);
	return lacks_a_copy(fs) ? MIN(next, runtime_now(fs->runtime) + room_poll) : next;
}

void resilverer_start(struct fs *fs)
{
	fs->resilverer = allocate(sizeof *fs->resilverer);
	fs->resilverer->fs = fs;
	service_start(&fs->resilverer->service, fs->runtime, "resilverer", resilverer_step, &fs->store.progress);
}

void resilverer_stop(struct fs *fs)
{
	struct resilverer *resilverer = fs->resilverer;
	fs->resilverer = NULL;
	/* Either the resilverer or a job may be copying the tree, with the other waiting for `maintaining`. */
	if (resilverer)
		resilverer->service.stopping = true;
	jobs_stop(fs);
	if (resilverer)
		service_stop(&resilverer->service);
	free(resilverer);
}
