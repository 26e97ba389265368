/* Requests about jobs. A session watches the job that it last started or cancelled. */
#include "ctl/request.h"

#define TIME_LIMIT_SECONDS_MAX 1e9

/* A request cannot be interrupted, so this is how long a client may take to notice Ctrl-C. */
static const nanos longest_wait = 100 * MILLISECOND;

int ctl_submit(struct ctl_call *call, struct job *job, ctl_describe_fn *describe)
{
	double seconds = 0;
	if (ctl_unpack(call, "{s?F}", "seconds", &seconds)) {
		job_free(job);
		return -EINVAL;
	}
	if (seconds > 0 && seconds < TIME_LIMIT_SECONDS_MAX)
		job->deadline = runtime_now(call->fs->runtime) + (nanos)(seconds * (double)SECOND);
	job->owner = ctl_owner_filter(call);
	call->watch->describe = describe;
	int result = job_submit(job, &call->watch->view);
	return result < 0 ? result : ctl_reply(call, "{s:b}", "joined", result);
}

static json_t *describe_job(const struct job *job)
{
	return json_pack("{s:I, s:s, s:o?, s:o?, s:I, s:I, s:I, s:b}", "job", (json_int_t)job->number, "kind",
			 job->type->name, "user", job->owner == ANY_OWNER ? NULL : json_integer(job->owner), "device",
			 job->device == ANY_DEVICE ? NULL : json_integer(job->device), "done",
			 bytes_of(job->earlier_blocks + job->done_blocks), "total",
			 bytes_of(job->earlier_blocks + MAX(job->total_blocks, job->done_blocks)), "moved",
			 bytes_of(job->mover.result.moved_blocks), "awaits_room", job->awaits_room);
}

json_t *ctl_describe_jobs(const struct fs *fs)
{
	json_t *list = json_array();
	LIST_EACH (struct job, job, &fs->jobs, link)
		if (job->result == JOB_MORE && !job->type->needs_watcher)
			json_array_append_new(list, describe_job(job));
	return list;
}

/* The progress of the watched job. The last reply says how it ended, and which files it could not move. */
int request_job_wait(struct ctl_call *call)
{
	struct job_watch *view = &call->watch->view;
	struct job *job = view->job;
	int cancel = false;
	if (!job || ctl_unpack(call, "{s?b}", "cancel", &cancel))
		return job ? -EINVAL : -ESRCH;
	job->cancelled |= cancel;
	job_await(view, runtime_now(call->fs->runtime) + longest_wait);
	json_object_update_new(call->reply, describe_job(job));
	if (call->watch->describe)
		call->watch->describe(call, job, view->seen);
	view->seen = job->findings.length;
	ctl_reply(call, "{s:b}", "more", job->result == JOB_MORE);
	if (job->result == JOB_MORE)
		return 0;
	json_t *damaged = json_array();
	for (const struct map_node *node = map_ceiling(&job->mover.damaged.map, KEY_FIRST); node;
	     node = map_ceiling(&job->mover.damaged.map, key_after(node->key)))
		json_array_append_new(damaged, json_integer((json_int_t)node->key.low));
	ctl_reply(call, "{s:i, s:o, s:o}", "result", -job->result, "why", ctl_error_text(job->result, &job->error),
		  "damaged", damaged);
	job_unwatch(view);
	return 0;
}

int request_job_cancel(struct ctl_call *call)
{
	uint64_t number = 0;
	if (ctl_number(call, "job", INT64_MAX, &number))
		return -EINVAL;
	job_unwatch(&call->watch->view);
	LIST_EACH (struct job, job, &call->fs->jobs, link) {
		if (job->number != number || job->result != JOB_MORE)
			continue;
		if (!ctl_is_administrator(call) && job->owner != call->caller->uid)
			return error_set(&call->error, -EPERM, "only root or the user who started a job may cancel it");
		job->cancelled = true;
		call->watch->describe = NULL;
		job_watch(&call->watch->view, job);
		return ctl_reply(call, "{s:b}", "joined", false);
	}
	return error_set(&call->error, -ESRCH, "no job %" PRIu64 " is running; platterfs status lists them", number);
}
