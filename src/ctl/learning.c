/* Requests about the learner's moves, and about directory trees whose small files lie scattered. */
#include "ctl/request.h"

#include "learn/learner.h"
#include "learn/records.h"
#include "learn/scatter.h"

static json_t *describe_move(struct ctl_call *call, const struct move_record *move)
{
	static const char *const words[MOVE_KINDS] = {
		[MOVE_STRIPE] = "stripe", [MOVE_SEPARATE] = "separate",	    [MOVE_UNSTRIPE] = "unstripe",
		[MOVE_PACK] = "pack",	  [MOVE_DEFRAGMENT] = "defragment",
	};
	return json_pack("{s:I, s:s, s:I, s:o?, s:o?, s:I, s:b, s:I, s:f, s:f}", "time", (json_int_t)move->time,
			 "action", words[move->kind], "files", (json_int_t)move->files, "first_path",
			 ctl_owned_path(call, move->inode), "stripe_unit",
			 move->unit_blocks ? json_integer(bytes_of(move->unit_blocks)) : NULL, "moved",
			 bytes_of(move->moved_blocks), "finished", move->finished, "occurrences",
			 (json_int_t)move->occurrences, "read_seconds", to_seconds((nanos)move->before_ns),
			 "read_seconds_after", to_seconds((nanos)move->after_ns));
}

int request_learned(struct ctl_call *call)
{
	struct move_record moves[MOVES_KEPT];
	struct learning_record state;
	int count = records_load_state(call->fs, &state);
	count = count ? count : records_load_moves(call->fs, moves);
	if (count < 0)
		return count;
	json_t *list = json_array();
	for (int index = 0; index < count; index++)
		json_array_append_new(list, describe_move(call, &moves[index]));
	return ctl_reply(call, "{s:b, s:I, s:I, s:o}", "learning", learner_may_move(call->fs), "moved_today",
			 bytes_of(learner_moved_today(call->fs, &state)), "daily_limit", bytes_of(LEARNER_DAY_BLOCKS),
			 "moves", list);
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
