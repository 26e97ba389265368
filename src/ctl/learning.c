/* Requests about what the learner has done, and about scattered trees. */
#include "ctl/request.h"

#include "learn/learner.h"
#include "learn/records.h"
#include "learn/scatter.h"

static double seconds_of(uint64_t nanoseconds)
{
	return (double)nanoseconds / (double)SECOND;
}

/* The move names its first file only to the owner of that. */
static json_t *describe_move(struct ctl_call *call, const struct move_record *move)
{
	static const char *const words[MOVE_KINDS] = {
		[MOVE_STRIPE] = "stripe", [MOVE_SEPARATE] = "separate",	    [MOVE_UNSTRIPE] = "unstripe",
		[MOVE_PACK] = "pack",	  [MOVE_DEFRAGMENT] = "defragment",
	};
	struct inode *inode;
	char *path = NULL;
	if (inode_get(&call->fs->meta, move->inode, &inode) == 0) {
		path = ctl_owns(call, inode) ? fs_path(call->fs, move->inode) : NULL;
		inode_put(&call->fs->meta, inode);
	}
	json_t *described = json_pack(
		"{s:I, s:s, s:I, s:o, s:o, s:I, s:b, s:I, s:f, s:f}", "time", (json_int_t)move->time, "action",
		words[move->kind], "files", (json_int_t)move->files, "first_path", path ? ctl_name(path) : json_null(),
		"stripe_unit", move->unit_blocks ? json_integer(bytes_of(move->unit_blocks)) : json_null(), "moved",
		bytes_of(move->moved_blocks), "finished", move->finished, "occurrences", (json_int_t)move->occurrences,
		"read_seconds", seconds_of(move->before_ns), "read_seconds_after", seconds_of(move->after_ns));
	free(path);
	return described;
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

static int survey_scatter(struct ctl_call *call, struct job **job)
{
	uint64_t *numbers;
	int count = ctl_reached_inodes(call, &numbers);
	struct scatter found = scatter_survey(call->fs, numbers, (size_t)MAX(count, 0), ctl_owner_filter(call), job);
	free(numbers);
	ctl_reply(call, "{s:I, s:I, s:f, s:f, s:b}", "files", (json_int_t)found.files, "bytes", bytes_of(found.blocks),
		  "read_seconds", seconds_of((uint64_t)found.read_time), "packed_read_seconds",
		  seconds_of((uint64_t)found.packed_time), "needs_repair", found.needs_repair);
	return MIN(count, 0);
}

int request_scatter(struct ctl_call *call)
{
	return survey_scatter(call, NULL);
}

int request_pack_start(struct ctl_call *call)
{
	struct job *job;
	int result = survey_scatter(call, &job);
	job->subject = call->inode->number;
	if (result)
		job_free(job);
	return result ? result : ctl_submit(call, job, NULL);
}
