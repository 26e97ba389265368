/*
 * A service is a background task that calls one function over and over, and sleeps in between. All background work of a
 * volume is a service, so all of it starts and stops in the same way. Embed one in the state of the work; zero is
 * stopped.
 */
#pragma once

#include "base/runtime.h"

struct service;

/*
 * Does a piece of the work, and returns when to be called next: AGAIN, a time, or NEVER for not until the service is
 * woken. A wakeup that comes during a step is not remembered, so a step that has slept returns AGAIN.
 */
typedef nanos service_step(struct service *);
#define AGAIN ((nanos)0)

struct service {
	struct runtime *runtime;
	const char *name;
	struct task *task; /* NULL unless it is running */
	service_step *step;
	struct waitq own, *wakeups; /* it sleeps on `wakeups` */
	bool stopping;		    /* a long step should return early */
};

/* `name` must be a constant. With `wakeups`, whatever wakes that queue also wakes the service. It may be NULL. */
void service_start(struct service *service, struct runtime *runtime, const char *name, service_step *step,
		   struct waitq *wakeups);
/* Waits for the current step to end. Like service_wake, it does nothing to a service that is not running. */
void service_stop(struct service *service);
void service_wake(struct service *service);

static inline bool service_runs(const struct service *service)
{
	return service->task != NULL;
}
