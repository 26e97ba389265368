/* The runtime of the real programs: POSIX threads under one mutex. */
#include "base/runtime.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a timestamp is reused. Getting one takes two system calls, and no program can start faster than this. */
static const nanos stamp_reuse = 100 * MICROSECOND;

struct threads {
	struct runtime runtime;
	pthread_mutex_t mutex;
	atomic_uint_fast64_t arrived, served; /* how often a thread has found the mutex taken, and has then got it */
	atomic_uint detached;		      /* tasks that are still running */
	nanos held_since;
	int stamped; /* an empty file, for the kernel to put the time on */
	struct timespec stamp;
	nanos stamp_until;
};

struct task {
	pthread_t thread;
	struct runtime *runtime;
	void (*run)(void *);
	void *argument;
	bool detached;
};

_Thread_local void (*runtime_before_sleep)(void);

/*
 * Reading a thread's processor time takes a system call, so a reading serves for this long. That is also the most by
 * which `longest_hold` is too high.
 */
static const nanos reading_reuse = MILLISECOND;
static _Thread_local struct {
	nanos at, processor_time;
} reading;

static struct task_state *threads_self(struct runtime *runtime)
{
	static _Thread_local struct task_state state;
	return &state;
}

static struct threads *threads_of(struct runtime *runtime)
{
	return CONTAINER_OF(runtime, struct threads, runtime);
}

static nanos read_clock(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static nanos threads_now(struct runtime *runtime)
{
	return read_clock(CLOCK_MONOTONIC);
}

/*
 * The time that the kernel would give a file now, so that files of different filesystems compare in their true order.
 * CLOCK_REALTIME runs up to a tick ahead of that, and since Linux 6.13 CLOCK_REALTIME_COARSE up to a tick behind.
 */
static struct timespec threads_wall_time(struct runtime *runtime)
{
	struct threads *threads = threads_of(runtime);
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

static struct timespec threads_exact_time(struct runtime *runtime)
{
	struct timespec time;
	clock_gettime(CLOCK_REALTIME, &time);
	return time;
}

static uint64_t threads_random(struct runtime *runtime)
{
	uint64_t value = 0;
	ASSERT(getentropy(&value, sizeof value) == 0);
	return value;
}

static void threads_lock(struct runtime *runtime)
{
	struct threads *threads = threads_of(runtime);
	if (pthread_mutex_trylock(&threads->mutex)) {
		threads->arrived++;
		pthread_mutex_lock(&threads->mutex);
		threads->served++;
	}
	threads->held_since = threads_now(runtime);
	if (threads->held_since - reading.at > reading_reuse) {
		reading.at = threads->held_since;
		reading.processor_time = read_clock(CLOCK_THREAD_CPUTIME_ID);
	}
}

static void threads_unlock(struct runtime *runtime)
{
	struct threads *threads = threads_of(runtime);
	ASSERT(!threads_self(runtime)->no_sleep);
	threads_self(runtime)->work = 0;
	nanos held = threads_now(runtime) - threads->held_since;
	if (held > runtime->longest_hold) {
		held = MIN(held, read_clock(CLOCK_THREAD_CPUTIME_ID) - reading.processor_time);
		runtime->longest_hold = MAX(runtime->longest_hold, held);
	}
	pthread_mutex_unlock(&threads->mutex);
}

/* A condition variable would take the mutex again behind the back of threads_lock. */
static void threads_sleep(struct runtime *runtime, struct waiter *waiter, nanos deadline)
{
	struct timespec end = {deadline / SECOND, deadline % SECOND};
	sem_t bell;
	sem_init(&bell, 0, 0);
	if (runtime_before_sleep)
		runtime_before_sleep();
	waiter->sleeper = &bell;
	threads_unlock(runtime);
	int result;
	do
		result = deadline == NEVER ? sem_wait(&bell) : sem_clockwait(&bell, CLOCK_MONOTONIC, &end);
	while (result < 0 && errno == EINTR);
	threads_lock(runtime);
	sem_destroy(&bell);
}

static void threads_rouse(struct runtime *runtime, struct waiter *waiter)
{
	sem_post(waiter->sleeper);
}

/* After a mere unlock and lock, the running thread would nearly always win the mutex again. */
static void threads_yield(struct runtime *runtime)
{
	struct threads *threads = threads_of(runtime);
	if (runtime_before_sleep)
		runtime_before_sleep();
	uint64_t arrived = threads->arrived;
	threads_unlock(runtime);
	while (threads->served < arrived)
		usleep(20);
	threads_lock(runtime);
}

static void *run_task(void *argument)
{
	struct task *task = argument;
	threads_lock(task->runtime);
	task->run(task->argument);
	bool detached = task->detached;
	threads_unlock(task->runtime);
	if (detached) {
		threads_of(task->runtime)->detached--;
		free(task);
	}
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

static void threads_detach(struct runtime *runtime, struct task *task)
{
	task->detached = true;
	threads_of(runtime)->detached++;
	pthread_detach(task->thread);
}

struct runtime *runtime_create(void)
{
	struct threads *threads = allocate(sizeof *threads);
	*threads = (struct threads){
		.runtime = {.now = threads_now,
			    .wall_time = threads_wall_time,
			    .exact_time = threads_exact_time,
			    .random = threads_random,
			    .lock = threads_lock,
			    .unlock = threads_unlock,
			    .sleep = threads_sleep,
			    .rouse = threads_rouse,
			    .yield = threads_yield,
			    .work_between_yields = WORK_BETWEEN_YIELDS,
			    .spawn = threads_spawn,
			    .join = threads_join,
			    .detach = threads_detach,
			    .self = threads_self},
		.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.stamped = memfd_create("clock", MFD_CLOEXEC),
	};
	return &threads->runtime;
}

void runtime_destroy(struct runtime *runtime)
{
	struct threads *threads = threads_of(runtime);
	if (threads->detached)
		return; /* they need it until the process ends */
	close(threads->stamped);
	free(threads);
}
