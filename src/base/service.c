#include "base/service.h"

static void run(void *argument)
{
	struct service *service = argument;
	this_task(service->runtime)->cancelled = &service->stopping;
	this_task(service->runtime)->cause = (struct cause){.service = service->name};
	while (!service->stopping) {
		nanos due = service->step(service);
		ASSERT(!this_task(service->runtime)->ranks_held);
		if (due != AGAIN && !service->stopping)
			waitq_wait(service->runtime, service->wakeups, due);
	}
}

void service_start(struct service *service, struct runtime *runtime, const char *name, service_step *step,
		   struct waitq *wakeups)
{
	ASSERT(!service_runs(service));
	*service = (struct service){
		.runtime = runtime, .name = name, .step = step, .wakeups = wakeups ? wakeups : &service->own};
	service->task = runtime->spawn(runtime, name, run, service);
}

void service_stop(struct service *service)
{
	if (!service_runs(service))
		return;
	service->stopping = true;
	service_wake(service);
	service->runtime->join(service->runtime, service->task);
	service->task = NULL;
}

void service_wake(struct service *service)
{
	if (service_runs(service))
		waitq_wake(service->runtime, service->wakeups);
}
