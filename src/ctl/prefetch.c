/*
 * Requests that feed a prefetch. Ranges are added through a descriptor of their own file, so it is the kernel that has
 * decided whether the caller may read them.
 */
#include "ctl/request.h"

#include "maint/prefetch_job.h"

/* Positions in an agenda must not overflow, whatever sparse files it names. */
#define AGENDA_BLOCKS_MAX (UINT64_C(1) << 62)

static void describe_prefetch(struct ctl_call *call, const struct job *job, size_t seen)
{
	const struct prefetch *prefetch = prefetch_of(job);
	if (prefetch)
		ctl_reply(call, "{s:b, s:I, s:f}", "room", prefetch_has_room(prefetch), "window",
			  bytes_of(prefetch_window_blocks(prefetch)), "idle_seconds",
			  to_seconds(prefetch_idle_time(prefetch)));
}

int request_prefetch_start(struct ctl_call *call)
{
	enum queue_class class = call->caller->io.io_class == IO_CLASS_IDLE ? QUEUE_IDLE : QUEUE_LONG;
	struct job *job = prefetch_job_start(call->fs, ctl_owner_filter(call), class);
	int result = job ? ctl_submit(call, job, describe_prefetch) : -EAGAIN;
	if (result == -EAGAIN)
		return error_set(&call->error, result,
				 "too many prefetches or other jobs are running; wait for one to end");
	return result ? result : ctl_reply(call, "{s:I}", "job", (json_int_t)call->watch->view.job->number);
}

/* The caller's own, by the argument "job". It is valid until the caller sleeps. */
static int find_prefetch(struct ctl_call *call, struct prefetch **prefetch)
{
	uint64_t number = 0;
	if (ctl_number(call, "job", INT64_MAX, &number))
		return -EINVAL;
	LIST_EACH (struct job, job, &call->fs->jobs, link)
		if (job->number == number && job->owner == ctl_owner_filter(call) && (*prefetch = prefetch_of(job)))
			return 0;
	error_set(&call->error, -ESRCH, "the prefetch job was cancelled");
	return -ESRCH;
}

/* "ranges" of the open file, as an offset and a length each. The reply says how many there was room for. */
int request_prefetch_add(struct ctl_call *call)
{
	struct prefetch *prefetch;
	json_t *ranges = json_object_get(call->arguments, "ranges"), *number;
	size_t count = json_array_size(ranges) / 2, taken = 0, index;
	bool valid = json_array_size(ranges) == 2 * count && count && count <= CTL_LIST_MAX;
	json_array_foreach (ranges, index, number)
		valid &= json_is_integer(number) && json_integer_value(number) >= 0;
	if (!valid)
		return error_set(&call->error, -EINVAL, "bad request: ranges is not a list of offsets and lengths");
	if (!S_ISREG(call->inode->record.mode) || call->caller->write_only)
		return error_set(&call->error, -EBADF,
				 "only a regular file that is open for reading can be prefetched");
	int result = find_prefetch(call, &prefetch);
	if (result)
		return result;
	if (prefetch->agenda.end > AGENDA_BLOCKS_MAX)
		return error_set(&call->error, -EFBIG, "the list is too long");
	for (; taken < count && prefetch_has_room(prefetch); taken++)
		prefetch_add(prefetch, call->inode, (uint64_t)json_integer_value(json_array_get(ranges, 2 * taken)),
			     (uint64_t)json_integer_value(json_array_get(ranges, 2 * taken + 1)));
	return ctl_reply(call, "{s:I}", "taken", (json_int_t)taken);
}

/* The client has nothing to add for now, or with "complete" for good. */
int request_prefetch_offer(struct ctl_call *call)
{
	struct prefetch *prefetch;
	int complete = false;
	if (ctl_unpack(call, "{s?b}", "complete", &complete))
		return -EINVAL;
	int result = find_prefetch(call, &prefetch);
	if (result == 0)
		prefetch_offer(prefetch, complete);
	return result;
}
