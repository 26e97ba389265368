#include "learn/learner.h"

#include "learn/propose.h"
#include "learn/records.h"
#include "learn/verdict.h"
#include "maint/defrag.h"
#include "maint/pack.h"
#include "maint/stripe.h"
#include "pool/mirrors.h"

/* If the cost model is wrong about a move, this keeps the move from being repeated for ever. */
enum { REPEATS_PER_DAY_MAX = 2 };

/* A disk that has been idle for longer may have spun down without our knowing. */
static const nanos surely_awake = 30 * SECOND;

struct learner {
	struct fs *fs;
	struct service task;
	bool pending;	     /* there may be reads that have not been studied */
	nanos seen, stopped; /* the time of the last read when the last round began; when that round ended */
	uint64_t uses;	     /* the history's use count when this round began */
	struct learning_record state;
	struct study study;
};

static uint64_t wall_seconds(const struct fs *fs)
{
	return (uint64_t)fs->runtime->wall_time(fs->runtime).tv_sec;
}

uint64_t learner_moved_today(const struct fs *fs, const struct learning_record *state)
{
	return state->day == wall_seconds(fs) / SECONDS_PER_DAY ? state->day_blocks : 0;
}

static bool is_enabled(const struct fs *fs)
{
	return !fs->options.no_learning && !store_refusal(&fs->store);
}

bool learner_may_move(const struct fs *fs)
{
	return is_enabled(fs) && !fs->options.cache.power_save;
}

static bool must_stop(const struct learner *learner)
{
	return learner->task.stopping || !learner_may_move(learner->fs) ||
	       learner->fs->reader.history.uses != learner->uses;
}

static bool is_interrupted(struct study *study)
{
	return must_stop(CONTAINER_OF(study, struct learner, study));
}

static bool was_just_used(const struct fs *fs, unsigned device)
{
	const struct queue *queue = pool_queue(fs->pool, device);
	return queue && !pool_member_sleeps(fs->pool, device) &&
	       (pool_is_ssd(fs->pool, device) || queue->in_flight ||
		runtime_now(fs->runtime) - queue->rested_since <= surely_awake);
}

/* Checks `devices`, and also the metadata mirrors, since every move writes to those. */
static bool disks_are_awake(const struct fs *fs, uint64_t devices)
{
	devices |= pool_mirror_set(fs->pool);
	EACH_DEVICE (device, devices)
		if (!was_just_used(fs, device))
			return false;
	return true;
}

/* Moving */

static int regroup(struct learner *learner, const struct move_plan *plan)
{
	struct fs *fs = learner->fs;
	struct inode **inodes = allocate(plan->count * sizeof(struct inode *));
	unsigned held = 0;
	int result = 0;
	while (held < plan->count && !(result = inode_get(&fs->meta, plan->inodes[held], &inodes[held])))
		held++;
	for (unsigned index = 0; result == 0 && index < held; index++)
		result = study_may_move(&learner->study, inodes[index]) ? 0 : -ESTALE;
	for (unsigned index = 0; result == 0 && plan->kind == MOVE_UNSTRIPE && index < held; index++)
		result = stripe_leave_learned(fs, inodes[index]);
	if (result == 0 && plan->kind != MOVE_UNSTRIPE)
		result = stripe_form(fs, inodes, held, plan->unit_blocks, true);
	while (held)
		inode_put(&fs->meta, inodes[--held]);
	free(inodes);
	return result;
}

/* Makes the move, and returns JOB_MORE if it was interrupted. */
static int run_plan(struct learner *learner, const struct move_plan *plan, uint64_t *moved)
{
	struct fs *fs = learner->fs;
	bool packs = plan->kind == MOVE_PACK;
	int result = packs || plan->kind == MOVE_DEFRAGMENT ? 0 : regroup(learner, plan);
	if (result)
		return result;
	struct job *job = packs ? pack_start(fs, plan->inodes, plan->count, plan->device, plan->blocks, plan->displaces)
				: defrag_start(fs, plan->inodes, plan->count, ANY_OWNER, true);
	job->mover.gentle = true;
	/* Where room is short the defragmenter moves blocks more than once. */
	uint64_t allowed = packs ? UINT64_MAX : LEARNER_DAY_BLOCKS - learner_moved_today(fs, &learner->state);
	for (result = JOB_MORE; result == JOB_MORE && !must_stop(learner) && job->mover.result.moved_blocks < allowed;)
		result = job_step(job);
	*moved = job->mover.result.moved_blocks;
	job_free(job);
	return result;
}

/* Makes the move and records it. `record` is the latest saved move if this continues that move, and otherwise zero. */
static int carry_out(struct learner *learner, const struct move_plan *plan, const struct verdict *verdict,
		     struct move_record record)
{
	struct fs *fs = learner->fs;
	uint64_t moved = 0;
	int result = run_plan(learner, plan, &moved);
	if (!record.files) {
		record = (struct move_record){
			.kind = (uint8_t)plan->kind,
			.files = (uint32_t)plan->count,
			.unit_blocks = plan->kind == MOVE_STRIPE ? plan->unit_blocks : 0,
			.occurrences = verdict->occurrences,
			.inode = plan->inodes[0],
			.signature = plan->signature,
			.before_ns = (uint64_t)verdict->before,
			.after_ns = (uint64_t)verdict->after,
		};
		learner->state.moves++;
	}
	record.time = wall_seconds(fs);
	record.moved_blocks += moved;
	record.finished = result == 0;
	learner->state.day_blocks = learner_moved_today(fs, &learner->state) + moved;
	learner->state.day = record.time / SECONDS_PER_DAY;
	for (size_t index = 0; index < plan->count; index++)
		study_unload_file(plan->files[index]);
	int noted = records_update(fs, &learner->state, &record);
	return result < 0 && result != -ESTALE ? result : noted;
}

/* Deciding */

static int consider(struct learner *learner, struct move_plan *plan)
{
	struct fs *fs = learner->fs;
	struct move_record moves[MOVES_KEPT], begun = {0};
	int count = records_load_moves(fs, moves), repeats = 0;
	for (int index = 0; index < count; index++)
		repeats += moves[index].signature == plan->signature && moves[index].finished &&
			   wall_seconds(fs) - moves[index].time < SECONDS_PER_DAY;
	if (count < 0 || repeats >= REPEATS_PER_DAY_MAX || !plan_lay_out(&learner->study, plan))
		return MIN(count, 0);
	if (count && moves[count - 1].signature == plan->signature && !moves[count - 1].finished)
		begun = moves[count - 1];
	/* An interrupted pack starts over. The other kinds of move continue where they stopped. */
	uint64_t left = plan->blocks - (plan->kind == MOVE_PACK ? 0 : MIN(begun.moved_blocks, plan->blocks));
	if (left + learner_moved_today(fs, &learner->state) > LEARNER_DAY_BLOCKS)
		return 0;
	nanos cost = (nanos)((double)plan->cost * (double)left / (double)plan->blocks);
	struct verdict verdict = verdict_on(&learner->study, plan, cost);
	if (!verdict.pays || !disks_are_awake(fs, plan->devices))
		return 0;
	return carry_out(learner, plan, &verdict, begun);
}

/* A half-finished move may look worse than none, so it is tried again before any plan that would undo it. */
static int put_unfinished_first(struct fs *fs, struct list *plans)
{
	struct move_record moves[MOVES_KEPT];
	int count = records_load_moves(fs, moves);
	if (count <= 0 || moves[count - 1].finished)
		return MIN(count, 0);
	LIST_EACH_SAFE (struct move_plan, plan, plans, link) {
		if (plan->signature == moves[count - 1].signature) {
			list_remove(plans, &plan->link);
			list_insert(plans, &plan->link, plans->first);
		}
	}
	return 0;
}

static int study_new_visits(struct learner *learner)
{
	struct study *study = &learner->study;
	struct list plans = {0};
	*study = (struct study){.fs = learner->fs, .owner = ANY_OWNER, .interrupted = is_interrupted};
	int result = study_load(study);
	if (result == 0)
		propose(study, study->count - MIN(study->count, learner->state.visits - learner->state.studied),
			&plans);
	result = result ? result : put_unfinished_first(learner->fs, &plans);
	for (struct move_plan *plan; (plan = HOLDER(list_pop(&plans), struct move_plan, link)); plan_free(plan))
		if (result == 0 && !must_stop(learner))
			result = consider(learner, plan);
	study_close(study);
	return result;
}

/* One round of learning. Returns whether it was interrupted, and must be repeated. An error ends it like success. */
static bool work(struct learner *learner)
{
	struct fs *fs = learner->fs;
	learner->uses = fs->reader.history.uses;
	if (!learner_may_move(fs) || !disks_are_awake(fs, 0))
		return false;
	if (records_save_visits(fs) || records_load_state(fs, &learner->state) ||
	    learner->state.studied == learner->state.visits || study_new_visits(learner))
		return false;
	if (must_stop(learner))
		return true;
	learner->state.studied = learner->state.visits;
	return records_update(fs, &learner->state, NULL) == 0 && must_stop(learner);
}

/* Waiting */

static nanos idle_since(const struct fs *fs)
{
	nanos since = fs->reader.history.last_read;
	for (unsigned device = 0; device < fs->pool->device_count; device++) {
		const struct queue *queue = pool_queue(fs->pool, device);
		if (queue)
			since = MAX(since, queue->in_flight ? runtime_now(fs->runtime) : queue->rested_since);
	}
	return since;
}

static nanos learner_step(struct service *service)
{
	struct learner *learner = CONTAINER_OF(service, struct learner, task);
	struct fs *fs = learner->fs;
	nanos last_read = fs->reader.history.last_read;
	if (!learner->pending && last_read == learner->seen)
		return NEVER;
	nanos due = MAX(idle_since(fs), learner->stopped) + BURST_PAUSE;
	if (due > runtime_now(fs->runtime))
		return due;
	learner->seen = last_read;
	learner->pending = work(learner);
	learner->stopped = runtime_now(fs->runtime);
	return AGAIN;
}

void learner_start(struct fs *fs)
{
	struct learner *learner = fs->learner = allocate(sizeof(*learner));
	/* An earlier mount may have left unstudied visits. */
	*learner = (struct learner){.fs = fs, .pending = true, .stopped = runtime_now(fs->runtime)};
	service_start(&learner->task, fs->runtime, "learner", learner_step, &fs->reader.history.burst_begun);
}

void learner_stop(struct fs *fs)
{
	if (!fs->learner)
		return;
	service_stop(&fs->learner->task);
	free(fs->learner);
	fs->learner = NULL;
	int result = is_enabled(fs) ? records_save_visits(fs) : 0;
	if (result && result != -ENOSPC)
		log_line("the history of reads was not saved: %s", strerror(-result));
}
