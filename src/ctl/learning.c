/* Requests about the learner's moves, and about directory trees whose small files lie scattered. */
#include "ctl/request.h"

#include "learn/decide.h"
#include "learn/learner.h"
#include "learn/scatter.h"

static const char *const actions[MOVE_KINDS] = {
	[MOVE_STRIPE] = "stripe", [MOVE_SEPARATE] = "separate",	    [MOVE_UNSTRIPE] = "unstripe",
	[MOVE_PACK] = "pack",	  [MOVE_DEFRAGMENT] = "defragment", [MOVE_INTERLEAVE] = "interleave",
};

static json_t *seconds_or_null(uint64_t time_ns)
{
	return time_ns ? json_real(to_seconds((nanos)time_ns)) : json_null();
}

static json_t *describe_move(struct ctl_call *call, const struct move_record *move)
{
	static const char *const states[MOVE_STATES] = {
		[MOVE_OVER] = "done",		[MOVE_UNDER_WAY] = "under_way", [MOVE_ON_TRIAL] = "on_trial",
		[MOVE_TO_UNDO] = "to_undo",	[MOVE_UNDONE] = "undone",	[MOVE_HARMFUL] = "harmful",
		[MOVE_ABANDONED] = "abandoned",
	};
	json_t *row = json_pack("{s:I, s:s, s:I, s:o?, s:o?, s:I, s:b, s:I, s:f, s:f}", "time", (json_int_t)move->time,
				"action", actions[move->kind], "files", (json_int_t)move->files, "first_path",
				ctl_owned_path(call, move->inode), "stripe_unit",
				move->kind == MOVE_STRIPE || move->kind == MOVE_INTERLEAVE
					? json_integer(bytes_of(move->unit_blocks))
					: NULL,
				"moved", bytes_of(move->moved_blocks), "finished", move->finished, "occurrences",
				(json_int_t)move->occurrences, "read_seconds", to_seconds((nanos)move->before_ns),
				"read_seconds_after", to_seconds((nanos)move->after_ns));
	return ctl_add(row, "{s:s, s:b, s:I, s:I, s:o, s:o}", "state", states[move->state], "undoes", move->undoes,
		       "total", bytes_of(MAX(move->total_blocks, move->moved_blocks)), "runs_after",
		       (json_int_t)move->runs, "measured_seconds", seconds_or_null(move->waited_before_ns),
		       "measured_seconds_after", seconds_or_null(move->waited_after_ns));
}

static json_t *describe_declined(struct ctl_call *call, const struct declined *declined)
{
	static const char *const reasons[OBJECTIONS] = {
		[OBJECTION_NONE] = "waiting",
		[OBJECTION_GAINS_LITTLE] = "does_not_pay",
		[OBJECTION_SEEN_ONCE] = "seen_once",
		[OBJECTION_NOT_RECENT] = "not_recent",
		[OBJECTION_SLOWS_OTHERS] = "slows_others",
		[OBJECTION_NOT_REPAID] = "does_not_pay",
		[OBJECTION_POINTLESS] = "does_not_pay",
		[OBJECTION_PINNED] = "pinned",
		[OBJECTION_NO_ROOM] = "no_room",
		[OBJECTION_UNDER_WAY] = "under_way",
		[OBJECTION_REPEATED] = "repeated",
		[OBJECTION_DID_HARM] = "did_harm",
	};
	const struct verdict *verdict = &declined->verdict;
	return json_pack("{s:s, s:I, s:o?, s:s, s:o, s:o, s:o}", "action", actions[declined->kind], "files",
			 (json_int_t)declined->files, "first_path", ctl_owned_path(call, declined->inode), "reason",
			 reasons[verdict->objection], "read_seconds", seconds_or_null((uint64_t)verdict->before),
			 "read_seconds_after", seconds_or_null((uint64_t)verdict->after), "move_seconds",
			 seconds_or_null((uint64_t)declined->cost));
}

int request_learned(struct ctl_call *call)
{
	struct moves *moves = allocate(sizeof(*moves));
	struct learning_record state;
	struct bytes declined = {0};
	int result = records_load_state(call->fs, &state);
	result = result ? result : records_load_moves(call->fs, moves);
	result = result ? result : decide_explain(call->fs, moves, &declined);
	json_t *made = json_array(), *not_made = json_array();
	for (unsigned index = 0; index < moves->count; index++)
		json_array_append_new(made, describe_move(call, &moves->list[index]));
	ARRAY_EACH (struct declined, one, &declined)
		json_array_append_new(not_made, describe_declined(call, one));
	ctl_reply(call, "{s:b, s:I, s:I, s:o, s:o}", "learning", learner_may_move(call->fs), "moved_today",
		  bytes_of(records_moved_today(call->fs, &state)), "daily_limit",
		  bytes_of(learner_day_blocks(call->fs)), "moves", made, "not_moved", not_made);
	bytes_free(&declined);
	free(moves);
	return result;
}

int request_scatter(struct ctl_call *call)
{
	ctl_drop_unreached(call);
	struct scatter found = scatter_survey(call->fs, call->inodes, call->count, ctl_owner_filter(call), NULL);
	return ctl_reply(call, "{s:I, s:I, s:f, s:f, s:b}", "files", (json_int_t)found.files, "bytes",
			 bytes_of(found.blocks), "read_seconds", to_seconds(found.read_time), "packed_read_seconds",
			 to_seconds(found.packed_time), "needs_repair", found.needs_repair);
}

int request_pack_start(struct ctl_call *call)
{
	struct job *job;
	ctl_drop_unreached(call);
	scatter_survey(call->fs, call->inodes, call->count, ctl_owner_filter(call), &job);
	job->subject = call->inode->number;
	return ctl_submit(call, job, NULL);
}
