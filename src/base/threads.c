/* The runtime of the real programs: POSIX threads under one mutex. */
#include "base/runtime.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a timestamp is reused. Getting one takes two system calls, and no program can start faster than this. */
static const nanos stamp_reuse = 100 * MICROSECOND;

struct threads {
	struct runtime runtime;
	pthread_mutex_t mutex;
	int stamped; /* an empty file, for the kernel to put the time on */
	struct timespec stamp;
	nanos stamp_until;
};

struct task {
	pthread_t thread;
	struct runtime *runtime;
	void (*run)(void *);
	void *argument;
};

_Thread_local void (*runtime_before_sleep)(void);

static struct task_state *threads_self(struct runtime *runtime)
{
	static _Thread_local struct task_state state;
	return &state;
}

static pthread_mutex_t *mutex_of(struct runtime *runtime)
{
	return &CONTAINER_OF(runtime, struct threads, runtime)->mutex;
}

static nanos threads_now(struct runtime *runtime)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

/*
 * The time that the kernel would give a file now, so that files of different filesystems compare in their true order.
 * CLOCK_REALTIME runs up to a tick ahead of that, and since Linux 6.13 CLOCK_REALTIME_COARSE up to a tick behind.
 */
static struct timespec threads_wall_time(struct runtime *runtime)
{
	struct threads *threads = CONTAINER_OF(runtime, struct threads, runtime);
	nanos now = threads_now(runtime);
	if (now >= threads->stamp_until) {
		struct stat status;
		/* A security policy may forbid it, which is no reason to stop. */
		if (futimens(threads->stamped, NULL) < 0 || fstat(threads->stamped, &status) < 0)
			clock_gettime(CLOCK_REALTIME_COARSE, &status.st_mtim);
		threads->stamp = status.st_mtim;
		threads->stamp_until = now + stamp_reuse;
	}
	return threads->stamp;
}

static uint64_t threads_random(struct runtime *runtime)
{
	uint64_t value = 0;
	ASSERT(getentropy(&value, sizeof value) == 0);
	return value;
}

static void threads_lock(struct runtime *runtime)
{
	pthread_mutex_lock(mutex_of(runtime));
}

static void threads_unlock(struct runtime *runtime)
{
	ASSERT(!threads_self(runtime)->no_sleep);
	threads_self(runtime)->work = 0;
	pthread_mutex_unlock(mutex_of(runtime));
}

static void threads_sleep(struct runtime *runtime, struct waiter *waiter, nanos deadline)
{
	static _Thread_local pthread_cond_t bell = PTHREAD_COND_INITIALIZER;
	struct timespec end = {deadline / SECOND, deadline % SECOND};
	if (runtime_before_sleep)
		runtime_before_sleep();
	waiter->sleeper = &bell;
	threads_self(runtime)->work = 0;
	if (deadline == NEVER)
		pthread_cond_wait(&bell, mutex_of(runtime));
	else
		pthread_cond_clockwait(&bell, mutex_of(runtime), CLOCK_MONOTONIC, &end);
}

static void threads_rouse(struct runtime *runtime, struct waiter *waiter)
{
	pthread_cond_signal(waiter->sleeper);
}

static void *run_task(void *argument)
{
	struct task *task = argument;
	threads_lock(task->runtime);
	task->run(task->argument);
	threads_unlock(task->runtime);
	return NULL;
}

static struct task *threads_spawn(struct runtime *runtime, const char *name, void (*run)(void *), void *argument)
{
	struct task *task = allocate(sizeof *task);
	*task = (struct task){.runtime = runtime, .run = run, .argument = argument};
	ASSERT(pthread_create(&task->thread, NULL, run_task, task) == 0);
	pthread_setname_np(task->thread, name);
	return task;
}

static void threads_join(struct runtime *runtime, struct task *task)
{
	threads_unlock(runtime);
	pthread_join(task->thread, NULL);
	threads_lock(runtime);
	free(task);
}

struct runtime *runtime_create(void)
{
	struct threads *threads = allocate(sizeof *threads);
	*threads = (struct threads){
		.runtime = {.now = threads_now,
			    .wall_time = threads_wall_time,
			    .random = threads_random,
			    .lock = threads_lock,
			    .unlock = threads_unlock,
			    .sleep = threads_sleep,
			    .rouse = threads_rouse,
			    .spawn = threads_spawn,
			    .join = threads_join,
			    .self = threads_self},
		.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.stamped = memfd_create("clock", MFD_CLOEXEC),
	};
	return &threads->runtime;
}

void runtime_destroy(struct runtime *runtime)
{
	struct threads *threads = CONTAINER_OF(runtime, struct threads, runtime);
	close(threads->stamped);
	free(threads);
}
