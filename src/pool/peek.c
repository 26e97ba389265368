#include "pool/peek.h"

#include "base/text.h"
#include "disk/file.h"
#include "sched/policy.h"

struct peek {
	struct runtime *runtime;
	struct waitq progress;
	bool finished;
	bool abandoned; /* nobody waits any more, so the task frees this */
	int result;
	struct disk *disk;
	struct error error;
	char path[];
};

static void open_disk(void *argument)
{
	struct peek *peek = argument;
	peek->runtime->unlock(peek->runtime);
	peek->result = file_disk_open(peek->runtime, peek->path, FILE_PEEK, &peek->disk, &peek->error);
	peek->runtime->lock(peek->runtime);
	peek->finished = true;
	waitq_wake(peek->runtime, &peek->progress);
	if (!peek->abandoned)
		return;
	if (!peek->result)
		peek->disk->close(peek->disk);
	free(peek);
}

int peek_refuse(const char *path, struct error *error)
{
	char *name = name_escape(path);
	error_set(error, -ETIMEDOUT, "%.300s does not answer", name);
	free(name);
	return -ETIMEDOUT;
}

int peek_open(struct runtime *runtime, const char *path, nanos timeout, struct disk **disk, struct error *error)
{
	struct peek *peek = allocate(sizeof(*peek) + strlen(path) + 1);
	peek->runtime = runtime;
	memcpy(peek->path, path, strlen(path) + 1);
	struct task *task = runtime->spawn(runtime, "peek", open_disk, peek);
	nanos deadline = timeout ? runtime_now(runtime) + SPIN_UP_MAX + timeout : NEVER;
	do
		waitq_wait(runtime, &peek->progress, MIN(deadline, runtime_now(runtime) + COMMAND_LATE));
	while (!peek->finished && runtime_now(runtime) < deadline && !task_is_cancelled(runtime));
	if (!peek->finished) {
		peek->abandoned = true;
		runtime->detach(runtime, task);
		return peek_refuse(path, error);
	}
	runtime->join(runtime, task);
	int result = peek->result;
	*disk = peek->disk;
	*error = peek->error;
	free(peek);
	return result;
}
