/* One service decides when each catalogue needs work, and a worker for each member does it. */
#include "catalogue/catalogue.h"
#include "store/members.h"
#include "store/occupancy.h"
#include "store/view.h"

static const nanos retry_delay_min = 5 * SECOND, retry_delay_max = 3600 * SECOND;
/* An unmount waits so long for the catalogues. It does not begin a first one of a tree that is larger than this. */
static const nanos finishing_time = 45 * SECOND;
static const uint64_t finishing_tree_bytes = GIB;
static const nanos cancel_poll_interval = SECOND / 4;

static void note_outcome(struct catalogue *catalogue, int result)
{
	struct store *store = catalogue->store;
	bool passing = result == -EAGAIN || result == -ECANCELED || store_refusal(store) ||
		       !pool_member_works(store->pool, catalogue->device) ||
		       pool_is_mirror(store->pool, catalogue->device);
	if (result && !passing && result != catalogue->error)
		log_line("%s: its catalogue cannot be written (%s), so it may lack new files if it is read alone",
			 pool_device_name(store->pool, catalogue->device), strerror(-result));
	catalogue->error = passing ? 0 : result;
	catalogue->retry_delay = !result   ? 0
				 : passing ? retry_delay_min
					   : CLAMP(2 * catalogue->retry_delay, retry_delay_min, retry_delay_max);
	catalogue->room_at_failure = catalogue_room(catalogue);
	catalogue->updated_at = runtime_now(store->runtime);
	catalogue->retry_at = catalogue->updated_at + catalogue->retry_delay;
}

/* A catalogue that has no room to grow may itself retain more than all of it would take. */
static bool is_worth_starting_over(const struct catalogue *catalogue)
{
	const struct store *store = catalogue->store;
	uint64_t nodes = nodes_when_loose(store, store->state.tree_bytes + unmerged_bytes(store));
	return catalogue->error == -ENOSPC &&
	       catalogue->space->devices[catalogue->device].retained > nodes * store_node_blocks(store);
}

static void serve(struct catalogue *catalogue, unsigned demands)
{
	const struct space *space = catalogue->space;
	unsigned device = catalogue->device;
	if (demands & DEMAND_DROP || catalogue_has_leftovers(space, device))
		note_outcome(catalogue, catalogue_withdraw(catalogue));
	if (demands & DEMAND_DROP || !catalogue_is_wanted(space, device) ||
	    !pool_member_works(catalogue->store->pool, device)) {
		catalogue->verifying = false;
		return;
	}
	bool releases = demands & DEMAND_RELEASE && space->devices[device].retained;
	if (releases || (demands & DEMAND_UPDATE && catalogue_is_behind(catalogue))) {
		int result = catalogue_update(catalogue);
		note_outcome(catalogue, result);
		if (result && result != -ECANCELED && result != -EAGAIN &&
		    (releases || is_worth_starting_over(catalogue)))
			note_outcome(catalogue, catalogue_withdraw(catalogue));
	} else if (catalogue->verifying) {
		catalogue_verify_some(catalogue);
	}
}

static nanos worker_step(struct service *service)
{
	struct catalogue *catalogue = CONTAINER_OF(service, struct catalogue, worker);
	if (!catalogue->busy)
		return NEVER;
	uint64_t asked = catalogue->asked;
	unsigned demands = catalogue->demands;
	this_task(service->runtime)->patient = true;
	catalogue->demands = 0;
	serve(catalogue, demands);
	catalogue->served = asked;
	catalogue->busy = false;
	waitq_wake(service->runtime, &catalogue->space->catalogued);
	service_wake(&catalogue->keeper->service);
	return AGAIN;
}

static struct catalogue *catalogue_of(struct keeper *keeper, unsigned device)
{
	struct space *space = keeper->placer->space;
	if (!keeper->catalogues[device]) {
		keeper->catalogues[device] = allocate(sizeof(struct catalogue));
		*keeper->catalogues[device] = (struct catalogue){keeper,
								 space->store,
								 space,
								 device,
								 .stale = true,
								 .behind_since = NEVER,
								 .updated_at = runtime_now(space->store->runtime)};
	}
	return keeper->catalogues[device];
}

/* When the catalogue next needs its worker, or to be looked at. */
static nanos next_work(struct catalogue *catalogue, nanos now)
{
	struct store *store = catalogue->store;
	if (catalogue->demands)
		return now;
	if (catalogue_has_leftovers(catalogue->space, catalogue->device) && !store_refusal(store))
		return MAX(catalogue->retry_at, now);
	nanos due = NEVER;
	if (catalogue_is_wanted(catalogue->space, catalogue->device) && catalogue_is_behind(catalogue)) {
		catalogue->behind_since = MIN(catalogue->behind_since, now);
		due = catalogue_due(catalogue, now);
		catalogue->demands |= due <= now ? DEMAND_UPDATE : 0;
	}
	return catalogue->verifying ? now : due;
}

static nanos keeper_step(struct service *service)
{
	struct keeper *keeper = CONTAINER_OF(service, struct keeper, service);
	struct space *space = keeper->placer->space;
	struct store *store = space->store;
	nanos now = runtime_now(service->runtime), next = NEVER;
	NO_SLEEP(service->runtime);
	for (unsigned device = 0; device < store->pool->device_count; device++) {
		struct catalogue *catalogue = catalogue_of(keeper, device);
		nanos due = catalogue->busy ? NEVER : next_work(catalogue, now);
		/* One that is behind is looked at by the clock, so a stream of commits wakes nobody. */
		if (!catalogue->busy && due == NEVER && pool_member_works(store->pool, device) &&
		    !pool_is_mirror(store->pool, device) && catalogue_is_wanted(space, device))
			store->change_watcher = service;
		if (due > now) {
			next = MIN(next, due);
			continue;
		}
		catalogue->busy = true;
		if (!service_runs(&catalogue->worker))
			service_start(&catalogue->worker, service->runtime, "catalogue", worker_step, NULL);
		service_wake(&catalogue->worker);
	}
	return next;
}

static struct keeper *keeper_of(const struct space *space)
{
	return space->keeper ? CONTAINER_OF(space->keeper, struct keeper, service) : NULL;
}

void catalogues_start(struct placer *placer)
{
	struct space *space = placer->space;
	struct store *store = space->store;
	struct keeper *keeper = allocate(sizeof *keeper);
	keeper->placer = placer;
	for (unsigned device = 0; device < store->pool->device_count && store->pool->device_count > 1; device++) {
		struct catalogue *catalogue = catalogue_of(keeper, device);
		catalogue->published = catalogue_validate(store, device, &catalogue->seconds);
		catalogue->stale =
			!(catalogue->published && store->was_clean && space->devices[device].catalogue.current);
	}
	space->keeper = &keeper->service;
	service_start(&keeper->service, store->runtime, "keeper", keeper_step, NULL);
}

/* The keeper may stop while this sleeps. */
static void wait_for_workers(struct space *space, uint64_t devices, const uint64_t *tickets, nanos deadline)
{
	struct runtime *runtime = space->store->runtime;
	const struct keeper *asked = keeper_of(space);
	EACH_DEVICE (device, devices) {
		for (struct keeper *keeper; (keeper = keeper_of(space)) == asked && runtime_now(runtime) < deadline &&
					    !task_is_cancelled(runtime);) {
			const struct catalogue *catalogue = keeper->catalogues[device];
			if (tickets ? catalogue->served >= tickets[device] : !catalogue->verifying)
				break;
			waitq_wait(runtime, &space->catalogued,
				   MIN(deadline, runtime_now(runtime) + cancel_poll_interval));
		}
	}
}

static void demand(struct space *space, uint64_t devices, enum demand demand, nanos deadline)
{
	struct keeper *keeper = keeper_of(space);
	uint64_t tickets[DEVICES_MAX];
	mutex_may_lock(space->store->runtime, RANK_CHECKPOINTING); /* as the workers do */
	if (!keeper || !devices)
		return;
	EACH_DEVICE (device, devices) {
		struct catalogue *catalogue = catalogue_of(keeper, device);
		catalogue->demands |= demand;
		tickets[device] = ++catalogue->asked;
	}
	service_wake(&keeper->service);
	wait_for_workers(space, devices, tickets, deadline);
}

/* Those of the devices whose catalogues can be written. */
static uint64_t kept_among(const struct space *space, uint64_t devices)
{
	uint64_t kept = 0;
	for (unsigned device = 0; device < space->store->pool->device_count; device++)
		if (catalogue_is_writable(space->store->pool, device) &&
		    (catalogue_is_wanted(space, device) || catalogue_has_leftovers(space, device)))
			kept |= UINT64_C(1) << device;
	return kept & devices;
}

void catalogues_release(struct space *space, uint64_t devices)
{
	uint64_t retaining = 0;
	devices = kept_among(space, devices);
	EACH_DEVICE (device, devices)
		retaining |= (uint64_t)(space->devices[device].retained != 0) << device;
	demand(space, retaining, DEMAND_RELEASE, NEVER);
}

void catalogue_hand_over(struct space *space, unsigned leaving)
{
	uint64_t kept = space->keeper ? kept_among(space, UINT64_MAX) : 0, lacking = 0;
	EACH_DEVICE (device, kept)
		lacking |= (uint64_t)catalogue_lacks_data(catalogue_of(keeper_of(space), device)) << device;
	demand(space, lacking, DEMAND_UPDATE, NEVER);
	demand(space, UINT64_C(1) << leaving, DEMAND_DROP, NEVER);
}

void catalogues_verify(struct space *space, uint64_t devices)
{
	struct keeper *keeper = keeper_of(space);
	devices = keeper ? kept_among(space, devices) : 0;
	if (!devices)
		return;
	EACH_DEVICE (device, devices)
		catalogue_of(keeper, device)->verifying = true;
	service_wake(&keeper->service);
	wait_for_workers(space, devices, NULL, NEVER);
}

static bool is_worth_finishing(const struct catalogue *catalogue)
{
	const struct store *store = catalogue->store;
	return catalogue_is_behind(catalogue) &&
	       (catalogue->published || store->state.tree_bytes <= finishing_tree_bytes) &&
	       (pool_member_awake(store->pool, catalogue->device) || catalogue_lacks_data(catalogue));
}

/* Tells the next mount whether the catalogue is up to date. */
static void record_currency(struct catalogue *catalogue)
{
	const struct space_device *device = &catalogue->space->devices[catalogue->device];
	struct catalogue_record record = {device->catalogue.since,
					  !catalogue_is_behind(catalogue) && !device->retained};
	if (device->guarded && record.current != device->catalogue.current && !store_refusal(catalogue->store))
		catalogue_save_record(catalogue, &record);
}

void catalogues_stop(struct space *space)
{
	struct keeper *keeper = keeper_of(space);
	struct runtime *runtime = space->store->runtime;
	uint64_t kept = store_refusal(space->store) ? 0 : kept_among(space, UINT64_MAX), unfinished = 0;
	EACH_DEVICE (device, kept)
		unfinished |= (uint64_t)is_worth_finishing(catalogue_of(keeper, device)) << device;
	demand(space, unfinished, DEMAND_UPDATE, runtime_now(runtime) + finishing_time);
	space->keeper = NULL;
	service_stop(&keeper->service);
	space->store->change_watcher = NULL;
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		struct catalogue *catalogue = keeper->catalogues[device];
		if (!catalogue)
			continue;
		service_stop(&catalogue->worker);
		catalogue_unload(catalogue);
		record_currency(catalogue);
		free(catalogue);
	}
	free(keeper);
}

static struct catalogue_status status_in_view(const struct view *view, unsigned device)
{
	for (unsigned age = 0; age < view->count; age++)
		if (view->snapshots[age]->device == device)
			return (struct catalogue_status){age ? CATALOGUE_BEHIND : CATALOGUE_CURRENT,
							 view->snapshots[age]->anchor.seconds, .in_use = !age};
	return (struct catalogue_status){CATALOGUE_NONE};
}

struct catalogue_status catalogue_status(const struct space *space, unsigned device)
{
	const struct keeper *keeper = keeper_of(space);
	const struct catalogue *catalogue = keeper ? keeper->catalogues[device] : NULL;
	const struct space_device *own = &space->devices[device];
	if (space->store->view)
		return status_in_view(space->store->view, device);
	if (!catalogue_is_wanted(space, device))
		return (struct catalogue_status){CATALOGUE_NEEDLESS};
	if (!own->guarded)
		return (struct catalogue_status){CATALOGUE_NONE, .lacks_data = true,
						 .error = catalogue ? catalogue->error : 0};
	if (!catalogue)
		return (struct catalogue_status){own->catalogue.current && space->store->was_clean ? CATALOGUE_CURRENT
												   : CATALOGUE_BEHIND};
	return (struct catalogue_status){!catalogue->published		  ? CATALOGUE_NONE
					 : catalogue_is_behind(catalogue) ? CATALOGUE_BEHIND
									  : CATALOGUE_CURRENT,
					 catalogue->published ? catalogue->seconds : 0, catalogue_lacks_data(catalogue),
					 catalogue->error};
}
