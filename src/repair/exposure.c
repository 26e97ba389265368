#include "repair/exposure.h"

#include "pool/mirrors.h"
#include "repair/holdings.h"
#include "sched/standby.h"

enum { INODES_PER_STEP = 1024 };
/* A count takes a fifth of a disk's time. A long one stands until a hundredth of the data has come or gone. */
enum { REST_FACTOR = 4, CHANGE_PARTS = 100 };
static const nanos patience = SECOND, longest_rest = SECOND, long_count_valid = SECONDS_PER_DAY * SECOND;
/* No drive's timer is shorter than 5 seconds. */
static const nanos just_used = 4 * SECOND, look_again = 2 * SECOND;

/* What a count began with. */
struct basis {
	uint64_t suspects, mirrored_disks; /* if these change, the totals are wrong and not merely old */
	uint64_t transaction, used_blocks;
	nanos time;
};

struct exposure {
	struct service service;
	struct fs *fs;
	struct exposure_totals totals, partial;
	struct basis basis;
	uint64_t next; /* the inode at which the count goes on; 0: none is under way */
	nanos worked;  /* on the latest count */
	bool parked;   /* it waits for the disk to be used */
	struct waitq changed;
};

static struct basis current_basis(const struct fs *fs)
{
	struct basis basis = {safety_suspect_devices(fs), pool_mirrored_disks(fs->pool), fs->store.committed,
			      .time = runtime_now(fs->runtime)};
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		basis.used_blocks += fs->space.devices[device].used;
	return basis;
}

static bool may_read_nodes(const struct fs *fs)
{
	const struct queue *queue = tree_read_queue(&fs->store);
	if (!queue || standby_asleep(queue))
		return false;
	return queue->sched.model.solid_state || queue->in_flight ||
	       runtime_now(fs->runtime) - queue->rested_since < just_used;
}

/* -ENOENT after the last. */
static int count_next(struct exposure *exposure)
{
	struct fs *fs = exposure->fs;
	struct inode *inode;
	uint64_t number = exposure->next;
	int result = inodes_next(fs, &number, NULL);
	if (result)
		return result;
	struct file_totals totals = {0};
	result = inode_get(&fs->meta, number, &inode);
	if (result == 0) {
		if (S_ISREG(inode->record.mode) && inode->record.links)
			result = file_totals_add(fs, inode, ANY_DEVICE, &totals);
		inode_put(&fs->meta, inode);
	}
	if (result && result != -ESTALE)
		return result;
	exposure->partial.data_blocks += file_totals_data(&totals);
	exposure->partial.one_copy_blocks += totals.by_copies[1];
	exposure->next = number + 1;
	return 0;
}

static nanos count_some(struct service *service)
{
	struct exposure *exposure = CONTAINER_OF(service, struct exposure, service);
	struct fs *fs = exposure->fs;
	if (!exposure->partial.time) {
		exposure->next = 0;
		waitq_wake(fs->runtime, &exposure->changed);
	}
	if (!exposure->next)
		return NEVER;
	struct task_state *task = this_task(fs->runtime);
	nanos began = runtime_now(fs->runtime);
	uint64_t node_reads = fs->store.stats.node_reads;
	task->patient = true;
	task->cache_only = !may_read_nodes(fs);
	task->cache_missed = false;
	int result = 0;
	for (unsigned count = 0; !result && count < INODES_PER_STEP; count++)
		result = count_next(exposure);
	nanos now = runtime_now(fs->runtime);
	exposure->worked += now - began;
	exposure->parked = task->cache_missed;
	if (result == -ENOENT)
		exposure->totals = exposure->partial;
	if (result && !exposure->parked)
		exposure->next = 0;
	if (result)
		waitq_wake(fs->runtime, &exposure->changed);
	if (exposure->parked)
		return now + look_again;
	bool rests = fs->store.stats.node_reads != node_reads && exposure->worked > patience;
	return rests ? now + MIN((now - began) * REST_FACTOR, longest_rest) : AGAIN;
}

static bool is_wrong(const struct exposure *exposure, struct basis now)
{
	return now.suspects != exposure->basis.suspects || now.mirrored_disks != exposure->basis.mirrored_disks;
}

static bool is_due(const struct exposure *exposure, struct basis now)
{
	const struct basis *then = &exposure->basis;
	uint64_t change = MAX(now.used_blocks, then->used_blocks) - MIN(now.used_blocks, then->used_blocks);
	if (!exposure->partial.time)
		return true;
	/* A count that failed has met a bad block, which can hold a drive up for half a minute each time. */
	if (exposure->partial.time != exposure->totals.time)
		return now.time - then->time > long_count_valid;
	return now.transaction != then->transaction &&
	       (exposure->worked <= patience || change > then->used_blocks / CHANGE_PARTS ||
		now.time - then->time > long_count_valid);
}

struct exposure_totals exposure_get(struct fs *fs, bool recount)
{
	struct exposure *exposure = fs->exposure;
	struct basis now = current_basis(fs);
	/* That also ends a count which is under way. */
	if (is_wrong(exposure, now))
		exposure->totals.time = exposure->partial.time = 0;
	if (recount && !exposure->next && is_due(exposure, now)) {
		exposure->basis = now;
		exposure->partial =
			(struct exposure_totals){.time = (uint64_t)fs->runtime->wall_time(fs->runtime).tv_sec};
		exposure->next = ROOT_INODE;
		exposure->worked = 0;
	}
	if (recount && exposure->next) {
		exposure->parked = false;
		service_wake(&exposure->service);
	}
	while (recount && exposure->next && !exposure->parked && runtime_now(fs->runtime) < now.time + patience)
		waitq_wait(fs->runtime, &exposure->changed, now.time + patience);
	return exposure->totals;
}

void exposure_start(struct fs *fs)
{
	fs->exposure = allocate(sizeof(*fs->exposure));
	fs->exposure->fs = fs;
	service_start(&fs->exposure->service, fs->runtime, "census", count_some, NULL);
}

void exposure_stop(struct fs *fs)
{
	service_stop(&fs->exposure->service);
	free(fs->exposure);
	fs->exposure = NULL;
}
