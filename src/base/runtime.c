#include "base/runtime.h"

struct mutex_waiter {
	struct waiter waiter;
	const struct task_state *task;
	struct mutex_waiter *next;
};

void waitq_wait(struct runtime *runtime, struct waitq *queue, nanos deadline)
{
	ASSERT(!this_task(runtime)->no_sleep);
	struct waiter waiter = {0};
	list_append(&queue->waiters, &waiter.link);
	runtime->sleep(runtime, &waiter, deadline);
	/* A waiter that was woken is off the list, and the queue may be gone by now. */
	if (waiter.sleeper)
		list_remove(&queue->waiters, &waiter.link);
}

void waitq_wake(struct runtime *runtime, struct waitq *queue)
{
	struct waiter *waiter;
	while ((waiter = HOLDER(list_pop(&queue->waiters), struct waiter, link))) {
		runtime->rouse(runtime, waiter);
		waiter->sleeper = NULL;
	}
}

void runtime_run_each(struct runtime *runtime, void (*run)(void *), void *items, size_t count, size_t item_bytes)
{
	struct task **tasks = allocate(count * sizeof(struct task *));
	for (size_t index = 1; index < count; index++)
		tasks[index] = runtime->spawn(runtime, "helper", run, (char *)items + index * item_bytes);
	if (count)
		run(items);
	for (size_t index = 1; index < count; index++)
		runtime->join(runtime, tasks[index]);
	free(tasks);
}

void runtime_pause(struct runtime *runtime, nanos span)
{
	struct waitq nobody = {0};
	for (nanos end = runtime_now(runtime) + span; runtime_now(runtime) < end;)
		waitq_wait(runtime, &nobody, end);
}

void runtime_may_sleep(struct runtime *runtime)
{
	const struct task_state *task = this_task(runtime);
	ASSERT(!task->no_sleep);
	if (task->work >= runtime->work_between_yields)
		runtime->yield(runtime);
}

/* A wrong order may never deadlock, but aborting would surely lose unsynced data. So only tests abort. */
void mutex_may_lock(struct runtime *runtime, enum rank rank)
{
	const struct task_state *task = this_task(runtime);
	bool several = rank == RANK_CALLER || rank == RANK_INODE;
	if (!(task->ranks_held >> (rank + several)))
		return;
	log_line("internal error: a lock of rank %d was taken with the ranks %#x held%s", rank, task->ranks_held,
		 runtime->strict ? ", which can deadlock" : "");
	ASSERT(!runtime->strict);
}

void mutex_lock(struct runtime *runtime, struct mutex *mutex)
{
	mutex_may_lock(runtime, mutex->rank);
	mutex_lock_nested(runtime, mutex);
}

void mutex_lock_nested(struct runtime *runtime, struct mutex *mutex)
{
	struct task_state *task = this_task(runtime);
	ASSERT(!task->no_sleep && mutex->owner != task);
	task->held[mutex->rank]++;
	task->ranks_held |= 1U << mutex->rank;
	if (!mutex->owner) {
		mutex->owner = task;
		return;
	}
	struct mutex_waiter own = {.task = task}, **last = &mutex->waiters;
	while (*last)
		last = &(*last)->next;
	*last = &own;
	while (mutex->owner != task)
		runtime->sleep(runtime, &own.waiter, NEVER);
}

/* Ownership passes directly to the first waiter, so that a task that locks in a loop starves nobody. */
void mutex_unlock(struct runtime *runtime, struct mutex *mutex)
{
	struct task_state *task = this_task(runtime);
	ASSERT(mutex->owner == task);
	if (!--task->held[mutex->rank])
		task->ranks_held &= ~(1U << mutex->rank);
	struct mutex_waiter *next = mutex->waiters;
	mutex->owner = next ? next->task : NULL;
	if (next) {
		mutex->waiters = next->next;
		runtime->rouse(runtime, &next->waiter);
	}
}
