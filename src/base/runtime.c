#include "base/runtime.h"

void waitq_wait(struct runtime *runtime, struct waitq *queue, nanos deadline)
{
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

void runtime_pause(struct runtime *runtime, nanos span)
{
	struct waitq nobody = {0};
	for (nanos end = runtime_now(runtime) + span; runtime_now(runtime) < end;)
		waitq_wait(runtime, &nobody, end);
}

void gate_enter(struct runtime *runtime, struct gate *gate)
{
	if (!gate->held) {
		gate->held = true;
		return;
	}
	struct waiter waiter = {0};
	list_append(&gate->queue.waiters, &waiter.link);
	do
		runtime->sleep(runtime, &waiter, NEVER);
	while (waiter.sleeper);
}

/* The gate passes straight to the longest waiter, so that a task that enters in a loop starves nobody. */
void gate_leave(struct runtime *runtime, struct gate *gate)
{
	ASSERT(gate->held);
	struct waiter *next = HOLDER(list_pop(&gate->queue.waiters), struct waiter, link);
	gate->held = next != NULL;
	if (next) {
		runtime->rouse(runtime, next);
		next->sleeper = NULL;
	}
}
