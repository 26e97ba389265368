#include "maint/job.h"

#include "pool/members.h"

/* A running job costs a thread and some hundred KiB. These bound what ordinary users can have running. */
enum { JOBS_PER_USER_AND_TYPE = 4, JOBS_OF_ALL_USERS = 64 };

#define FINDINGS_BYTES_MAX (256 * KIB)
static const nanos watcher_poll = 10 * MILLISECOND;
/* How often a saved job's progress is brought up to date. */
static const nanos save_interval = 60 * SECOND;

void *job_create(struct fs *fs, const struct job_type *type, size_t bytes)
{
	struct job *job = allocate(bytes);
	*job = (struct job){type,
			    ANY_OWNER,
			    ANY_DEVICE,
			    .fs = fs,
			    .bytes = bytes,
			    .mover = fs_mover(fs),
			    .deadline = NEVER,
			    .result = JOB_MORE};
	return job;
}

void job_free(struct job *job)
{
	if (job->result == JOB_MORE && job->type->close)
		job->type->close(job);
	mover_close(&job->mover);
	bytes_free(&job->findings);
	free(job);
}

/* Saving */

static struct key key_of(const struct job *job)
{
	return item_key(ITEM_JOB, 0, job_offset(job->type->kind, MIN(job->device, DEVICES_MAX)));
}

/* Only the first save must be durable. The later ones change nothing but the progress. */
static int save(struct job *job)
{
	struct fs *fs = job->fs;
	struct job_record record = {(uint8_t)job->type->kind, (uint16_t)MIN(job->device, DEVICES_MAX),
				    .argument = job->argument, .done_blocks = job->earlier_blocks + job->done_blocks};
	if (record.device < DEVICES_MAX)
		memcpy(record.member, pool_member_record(fs->pool, record.device)->member, UUID_BYTES);
	job->saved_at = runtime_now(fs->runtime);
	/* The reserve may be used: a volume that is full needs these jobs most, and there are few of them. */
	int result = budget_admit(&fs->store, item_bytes(sizeof(record)), ADMIT_DELETION);
	if (result)
		return result;
	struct txn txn = {0};
	TXN_PUT(&txn, key_of(job), job, &record);
	bool first = !job->saved;
	job->saved = true;
	uint64_t transaction = (first ? store_commit : store_commit_lazily)(&fs->store, &txn);
	return first ? store_sync(&fs->store, transaction) : 0;
}

static void save_if_due(struct job *job)
{
	if (job->type->kind == JOB_UNSAVED ||
	    (job->saved_at && runtime_now(job->fs->runtime) < job->saved_at + save_interval && !job->suspended))
		return;
	int result = save(job);
	if (result && !job->saved)
		log_line("job %" PRIu64 " (%s) will not go on after an unmount: %s", job->number, job->type->name,
			 strerror(-result));
}

int job_forget(struct fs *fs, struct key key)
{
	struct txn txn = {0};
	int result = budget_admit(&fs->store, 0, ADMIT_DELETION);
	if (result)
		return result;
	txn_delete(&txn, key);
	return store_sync(&fs->store, store_commit(&fs->store, &txn));
}

/* A job that ends because the volume has failed stays saved, as after a crash. */
static void save_or_forget(struct job *job, int result)
{
	if (store_refusal(&job->fs->store))
		return;
	if (job->suspended && result == -ECANCELED) {
		save_if_due(job);
		return;
	}
	result = job->saved ? job_forget(job->fs, key_of(job)) : 0;
	if (result)
		log_line("job %" PRIu64 " (%s) may start again at the next mount: %s", job->number, job->type->name,
			 strerror(-result));
}

/* Running */

/* False while the findings are full, and a watcher has yet to fetch them. */
static bool make_room_for_findings(struct job *job)
{
	if (job->findings.length < FINDINGS_BYTES_MAX)
		return true;
	LIST_EACH (struct job_watch, watch, &job->watches, link)
		if (watch->seen < job->findings.length)
			return false;
	LIST_EACH (struct job_watch, watch, &job->watches, link)
		watch->seen = 0;
	job->findings.length = 0;
	return true;
}

static int explain_cancellation(struct job *job)
{
	if (job->suspended && job->type->kind != JOB_UNSAVED)
		return error_set(&job->error, -ECANCELED, "the %s job goes on when the volume is next mounted writable",
				 job->type->name);
	return error_set(&job->error, -ECANCELED, "the %s job was cancelled", job->type->name);
}

static int advance(struct job *job)
{
	if (job->cancelled)
		return explain_cancellation(job);
	if (job->advanced && runtime_now(job->fs->runtime) >= job->deadline)
		return error_set(&job->error, -ETIME, "its time limit has passed");
	if (!job->type->read_only && store_refusal(&job->fs->store))
		return error_set(&job->error, store_refusal(&job->fs->store), "the volume takes no more writes");
	if (!make_room_for_findings(job)) {
		runtime_pause(job->fs->runtime, watcher_poll);
		return JOB_MORE;
	}
	save_if_due(job);
	uint64_t before = job->done_blocks;
	int result = job_step(job);
	job->advanced |= job->done_blocks != before;
	if (result == -ECANCELED)
		return explain_cancellation(job);
	return result < 0 && !*job->error.text ? error_set(&job->error, result, "%s", strerror(-result)) : result;
}

static nanos run_step(struct service *service)
{
	struct job *job = CONTAINER_OF(service, struct job, service);
	if (job->result != JOB_MORE)
		return NEVER;
	this_task(service->runtime)->cancelled = &job->cancelled;
	int result = advance(job);
	if (result != JOB_MORE) {
		job->cancelled = true; /* closing may sleep, and nobody may join the job meanwhile */
		if (job->type->close)
			job->type->close(job);
		save_or_forget(job, result);
		if (!job->watches.count && !job->type->needs_watcher)
			log_line("job %" PRIu64 " (%s) has ended: %s", job->number, job->type->name,
				 result ? job->error.text : "it is complete");
	}
	job->result = result;
	waitq_wake(job->fs->runtime, &job->changed);
	/* A step need not sleep, and the other tasks must get their turn. */
	runtime_pause(job->fs->runtime, MICROSECOND);
	return AGAIN;
}

/* Frees the jobs that have ended and are not watched. Stopping a service sleeps, so the search then starts over. */
static void reap(struct fs *fs)
{
	for (struct link *link = fs->jobs.first; link;) {
		struct job *job = CONTAINER_OF(link, struct job, link);
		link = link->next;
		if (job->result == JOB_MORE || job->watches.count)
			continue;
		list_remove(&fs->jobs, &job->link);
		service_stop(&job->service);
		job_free(job);
		link = fs->jobs.first;
	}
}

/* Watching */

void job_watch(struct job_watch *watch, struct job *job)
{
	*watch = (struct job_watch){.job = job};
	list_append(&job->watches, &watch->link);
}

void job_await(struct job_watch *watch, nanos deadline)
{
	struct job *job = watch->job;
	if (job->result == JOB_MORE && (watch->seen == job->findings.length || job->cancelled))
		waitq_wait(job->fs->runtime, &job->changed, deadline);
}

void job_unwatch(struct job_watch *watch)
{
	struct job *job = watch->job;
	if (!job)
		return;
	list_remove(&job->watches, &watch->link);
	watch->job = NULL;
	job->cancelled |= job->type->needs_watcher;
	reap(job->fs);
}

/* Starting and stopping */

static struct job *first_running(const struct fs *fs)
{
	LIST_EACH (struct job, job, &fs->jobs, link)
		if (job->result == JOB_MORE)
			return job;
	return NULL;
}

void jobs_stop(struct fs *fs)
{
	LIST_EACH (struct job, job, &fs->jobs, link) {
		job->suspended |= !job->cancelled;
		job->cancelled = true;
	}
	for (struct job *job; (job = first_running(fs));)
		waitq_wait(fs->runtime, &job->changed, NEVER);
	reap(fs);
}

static void start(struct job *job)
{
	job->number = ++job->fs->jobs_submitted;
	list_append(&job->fs->jobs, &job->link);
	service_start(&job->service, job->fs->runtime, job->type->name, run_step, NULL);
}

void job_resume(struct job *job, const struct job_record *record)
{
	job->resumed = true;
	job->saved = true;
	job->saved_at = runtime_now(job->fs->runtime);
	job->earlier_blocks = record->done_blocks;
	start(job);
	log_line("job %" PRIu64 " (%s) was not finished, and goes on", job->number, job->type->name);
}

static int admit(struct job *new, struct job_watch *watch)
{
	struct fs *fs = new->fs;
	unsigned alike = 0, of_users = 0;
	LIST_EACH (struct job, job, &fs->jobs, link) {
		if (job->result != JOB_MORE)
			continue;
		of_users += job->owner != ANY_OWNER;
		if (job->type != new->type || job->owner != new->owner)
			continue;
		alike++;
		if (job->device != new->device || job->subject != new->subject || job->type->needs_watcher)
			continue;
		job->cancelled |= new->restarts;
		if (job->cancelled)
			return -EAGAIN;
		job->deadline = new->deadline;
		job->awaits_room = false;
		job_watch(watch, job);
		return 1;
	}
	if (new->owner != ANY_OWNER && (alike >= JOBS_PER_USER_AND_TYPE || of_users >= JOBS_OF_ALL_USERS))
		return -EAGAIN;
	job_watch(watch, new);
	start(new);
	return 0;
}

/* A remount holds `retuning` while it stops the jobs, so that no new one slips in. */
int job_submit(struct job *job, struct job_watch *watch)
{
	struct fs *fs = job->fs;
	job_unwatch(watch);
	reap(fs);
	mutex_lock(fs->runtime, &fs->retuning);
	int result = admit(job, watch);
	mutex_unlock(fs->runtime, &fs->retuning);
	if (result)
		job_free(job);
	return result;
}
