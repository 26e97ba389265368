#include "learn/learner.h"

#include "learn/decide.h"
#include "learn/epochs.h"
#include "learn/lull.h"
#include "learn/propose.h"
#include "learn/trial.h"
#include "pool/mirrors.h"

/* A disk that has been idle for longer may have spun down without our knowing. */
static const nanos surely_awake = 30 * SECOND;
/* How often the lull is sampled: while there are new reads, and while a move only waits for its disks or its day. */
static const nanos quick_poll = 500 * MILLISECOND, slow_poll = 5 * SECOND;
/* Light reads that never pause are studied this often. */
static const nanos round_interval = 3600 * SECOND;
/* A day's moves are what a disk could read and write in this time. That bounds the wear. */
static const nanos daily_time = 3600 * SECOND;

/* On a volume that nobody uses, a move pauses for one part in so many, only to notice other work on the disks. */
enum { PROBE_PARTS = 16 };

struct learner {
	struct fs *fs;
	struct service task;
	struct lull lull;
	struct execution execution;
	struct study study;
	struct moves moves;
	bool pending;	      /* a round is due, even without new reads */
	nanos seen, round_at; /* the time of the last read when the last round began; when that round began */
	nanos moved_at;	      /* when the last batch ended, or 0 */
};

uint64_t learner_day_blocks(struct fs *fs)
{
	struct model model = study_model(fs, pool_first_hard_disk(fs->pool));
	return (uint64_t)(model_rate(&model, 0) * to_seconds(daily_time) / 2) / GIB * BLOCKS_IN(GIB);
}

static bool is_enabled(const struct fs *fs)
{
	return !fs->options.no_learning && !store_refusal(&fs->store);
}

bool learner_may_move(const struct fs *fs)
{
	return is_enabled(fs) && !fs->options.cache.power_save;
}

static bool must_stop(const struct learner *learner, uint64_t devices)
{
	return learner->task.stopping || !learner_may_move(learner->fs) || !lull_holds(&learner->lull, devices);
}

static bool is_interrupted(struct study *study)
{
	struct learner *learner = CONTAINER_OF(study, struct learner, study);
	if (learner->lull.uses != study->fs->reader.history.uses)
		lull_sample_own(&learner->lull);
	return must_stop(learner, 0);
}

/*
 * Checks `devices`, and also the metadata mirrors, since every move writes to those. Each must be awake as far as is
 * known, and have been used within `recently`.
 */
static bool disks_are_awake(const struct fs *fs, uint64_t devices, nanos recently)
{
	devices |= pool_mirror_set(fs->pool);
	EACH_DEVICE (device, devices) {
		const struct queue *queue = pool_queue(fs->pool, device);
		if (!queue || pool_member_sleeps(fs->pool, device) ||
		    (!pool_is_ssd(fs->pool, device) && !queue->in_flight &&
		     runtime_now(fs->runtime) - queue->rested_since > recently))
			return false;
	}
	return true;
}

/* Moving */

/* Those of the move's devices that the volume still has. */
static uint64_t devices_of_move(const struct learner *learner)
{
	uint64_t devices = 0;
	EACH_DEVICE (device, learner->execution.move.devices)
		devices |= (uint64_t)(pool_device_state(learner->fs->pool, device) == MEMBER_ACTIVE) << device;
	return devices;
}

static bool may_go_on(struct learner *learner)
{
	struct fs *fs = learner->fs;
	uint64_t devices = devices_of_move(learner);
	/* A move works on one or two of its disks at a time, so the others rest while it runs. */
	bool running = learner->moved_at && runtime_now(fs->runtime) - learner->moved_at <= surely_awake;
	if (!execution_is_under_way(&learner->execution) || must_stop(learner, devices) ||
	    !disks_are_awake(fs, devices, running ? NEVER : surely_awake))
		return false;
	return learner->execution.day != records_wall_seconds(fs) / SECONDS_PER_DAY ||
	       learner->execution.day_blocks < learner_day_blocks(fs);
}

/* Moves batches until the move has ended or must wait. After each, the disks are left to be idle for a while. */
static int run_move(struct learner *learner)
{
	struct runtime *runtime = learner->fs->runtime;
	int result = 0;
	while (result == 0 && may_go_on(learner)) {
		uint64_t devices = devices_of_move(learner);
		result = execution_step(&learner->execution, !lull_is_complete(&learner->lull));
		learner->moved_at = runtime_now(runtime);
		nanos owed = lull_sample_own(&learner->lull);
		owed /= lull_is_complete(&learner->lull) ? PROBE_PARTS : 1;
		do {
			runtime_pause(runtime, CLAMP(owed, MILLISECOND, quick_poll / 2));
			owed -= lull_sample(&learner->lull, devices);
		} while (owed > 0 && !must_stop(learner, devices));
	}
	return result;
}

static int begin_move(struct learner *learner, const struct move_plan *plan, const struct verdict *verdict)
{
	size_t count;
	const uint64_t *inodes = plan_inodes(plan, &count);
	struct move_record move = {
		.kind = (uint8_t)plan->kind,
		.displaces = plan->displaces,
		.unit_blocks = plan->kind == MOVE_UNSTRIPE ? plan->files[0]->unit_blocks : plan->unit_blocks,
		.device = (uint16_t)(plan->kind == MOVE_PACK ? plan->device : ANY_DEVICE),
		.origin = (uint16_t)plan->origin,
		.devices = plan->devices,
		.signature = plan->signature,
		.total_blocks = plan->copied_blocks,
		.occurrences = verdict->occurrences,
		.before_ns = (uint64_t)verdict->before,
		.after_ns = (uint64_t)verdict->after,
		.read_blocks = verdict->read_blocks,
		.waited_before_ns = (uint64_t)verdict->waited,
	};
	return execution_begin(&learner->execution, &move, inodes, count, plan->sections);
}

/* Deciding */

static int consider(struct learner *learner, struct move_plan *plan)
{
	struct fs *fs = learner->fs;
	struct verdict verdict = decide(&learner->study, plan, &learner->moves);
	if (verdict.objection || !disks_are_awake(fs, plan->devices, surely_awake))
		return 0;
	int result = begin_move(learner, plan, &verdict);
	lull_sample_own(&learner->lull);
	result = result ? result : run_move(learner);
	for (size_t index = 0; index < plan->count; index++)
		study_unload_file(plan->files[index]);
	return result ? result : records_load_moves(fs, &learner->moves);
}

static int review_moves(struct learner *learner, uint64_t visits)
{
	struct execution *execution = &learner->execution;
	struct moves *moves = &learner->moves;
	int result = execution_is_under_way(execution) ? trial_review(&learner->study, execution, visits) : 0;
	for (struct move_record *move = moves->list; !result && move < moves->list + moves->count; move++) {
		result = move->state == MOVE_ON_TRIAL ? trial_continue(&learner->study, move, visits) : 0;
		if (!result && move->state == MOVE_TO_UNDO && !execution_is_under_way(execution))
			result = trial_undo(execution, move);
	}
	return result ? result : records_load_moves(learner->fs, moves);
}

/* This comes before the visits, which hold only the end of a long epoch, and would have that packed by itself. */
static int study_order(struct learner *learner, struct learning_record *state)
{
	struct study *study = &learner->study;
	struct move_plan *plan;
	if (execution_is_under_way(&learner->execution) || !epochs_are_due(state))
		return 0;
	*study = (struct study){.fs = learner->fs, .owner = ANY_OWNER, .interrupted = is_interrupted};
	int result = epochs_propose(study, state, &plan);
	if (plan) {
		result = consider(learner, plan);
		plan_free(plan);
	}
	study_close(study);
	result = result ? result : records_load_state(learner->fs, state);
	if (result || must_stop(learner, 0))
		return result;
	state->order_studied = state->ordered;
	return records_update(learner->fs, state);
}

static int study_visits(struct learner *learner, const struct learning_record *state)
{
	struct study *study = &learner->study;
	struct execution *execution = &learner->execution;
	struct list plans = {0};
	*study = (struct study){.fs = learner->fs, .owner = ANY_OWNER, .interrupted = is_interrupted};
	int result = study_load(study);
	result = result ? result : review_moves(learner, state->visits);
	if (result == 0 && !execution_is_under_way(execution))
		propose(study, study->count - MIN(study->count, state->visits - state->studied), &plans);
	for (struct move_plan *plan; (plan = HOLDER(list_pop(&plans), struct move_plan, link)); plan_free(plan))
		if (result == 0 && !must_stop(learner, 0) && !execution_is_under_way(execution))
			result = consider(learner, plan);
	study_close(study);
	return result;
}

/* Takes up the move that an earlier mount has left. */
static int load_moves(struct learner *learner, const struct learning_record *state)
{
	struct execution *execution = &learner->execution;
	struct moves *moves = &learner->moves;
	int result = records_load_moves(learner->fs, moves);
	if (result == 0 && moves->count && !execution_is_under_way(execution))
		execution->move = moves->list[moves->count - 1];
	execution->day = state->day;
	execution->day_blocks = state->day_blocks;
	return result;
}

/* Returns whether it was interrupted, and must be repeated. An error ends it like success. */
static bool hold_round(struct learner *learner)
{
	struct fs *fs = learner->fs;
	struct learning_record state;
	if (!learner_may_move(fs) || !disks_are_awake(fs, 0, surely_awake))
		return false;
	if (records_save_visits(fs) || records_load_state(fs, &state) || load_moves(learner, &state) ||
	    state.studied == state.visits || study_order(learner, &state) || study_visits(learner, &state))
		return false;
	if (must_stop(learner, 0) || execution_is_under_way(&learner->execution) || records_load_state(fs, &state))
		return must_stop(learner, 0);
	state.studied = state.visits;
	return records_update(fs, &state) == 0 && must_stop(learner, 0);
}

/* Waiting */

/* A round ends the burst of reads, so it should come between two jobs and not in the middle of one. */
static bool round_is_due(const struct learner *learner, nanos now)
{
	const struct fs *fs = learner->fs;
	nanos last_read = fs->reader.history.last_read;
	nanos disturbed_at = lull_disturbed_at(&learner->lull, UINT64_MAX);
	bool job_has_ended = now - last_read >= BURST_PAUSE ||
			     (disturbed_at > learner->round_at && now - disturbed_at >= BURST_PAUSE);
	return lull_holds(&learner->lull, pool_mirror_set(fs->pool)) &&
	       (learner->pending ||
		(last_read != learner->seen && (job_has_ended || now - learner->round_at >= round_interval)));
}

static nanos learner_step(struct service *service)
{
	struct learner *learner = CONTAINER_OF(service, struct learner, task);
	struct fs *fs = learner->fs;
	nanos now = runtime_now(fs->runtime), last_read = fs->reader.history.last_read;
	lull_sample(&learner->lull, 0);
	if (round_is_due(learner, now)) {
		learner->seen = last_read;
		learner->round_at = now;
		learner->pending = hold_round(learner);
		lull_sample_own(&learner->lull);
		return AGAIN;
	}
	if (may_go_on(learner)) {
		/* If even its progress cannot be saved, the move is left until the next round. */
		if (run_move(learner)) {
			execution_close(&learner->execution);
			learner->execution.move.state = MOVE_ABANDONED;
		} else {
			/* The visits stay unstudied while a move is under way. */
			learner->pending |= !execution_is_under_way(&learner->execution);
		}
		return AGAIN;
	}
	/* Only the first read of a burst wakes the service. */
	if (learner->pending || last_read != learner->seen || now - last_read < BURST_PAUSE)
		return now + quick_poll;
	if (!execution_is_under_way(&learner->execution))
		return NEVER;
	return now + (lull_holds(&learner->lull, devices_of_move(learner)) ? slow_poll : quick_poll);
}

void learner_start(struct fs *fs)
{
	struct learner *learner = fs->learner = allocate(sizeof(*learner));
	/* An earlier mount may have left unstudied visits, or a move. */
	learner->fs = learner->execution.fs = fs;
	learner->pending = true;
	lull_begin(&learner->lull, fs);
	service_start(&learner->task, fs->runtime, "learner", learner_step, &fs->reader.history.burst_begun);
}

void learner_stop(struct fs *fs)
{
	if (!fs->learner)
		return;
	service_stop(&fs->learner->task);
	execution_close(&fs->learner->execution);
	free(fs->learner);
	fs->learner = NULL;
	int result = is_enabled(fs) ? records_save_visits(fs) : 0;
	if (result && result != -ENOSPC)
		log_line("the history of reads was not saved: %s", strerror(-result));
}
