#include "simulation.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <xxhash.h>

/* Null unless AddressSanitizer is linked in. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

#define STACK_BYTES (1 * MIB)
#define GUARD_BYTES (64 * KIB)
#define START_TIME (1000 * SECOND)
#define WALL_TIME_AT_ZERO INT64_C(1700000000)
/* Each switch takes time, so that a task that polls the clock gets somewhere. */
#define SWITCH_TIME MICROSECOND
/* Between two sleeps: about 50 ms in which a real daemon would serve nobody else. */
#define WORK_MAX 50000

struct fiber {
	struct link link;
	const char *name;
	void (*run)(void *);
	void *argument;
	nanos wake;    /* it can run from then on */
	uint64_t turn; /* among those that can, the lowest goes first */
	bool finished;
	struct task_state state;
	struct waitq joiners;
	ucontext_t context;
	void *mapping;
	const void *stack;
	size_t stack_bytes;
};

struct simulation {
	struct runtime runtime;
	struct dice values, order;
	nanos now;
	uint64_t turns, work;
	bool locked, shuffle;
	struct list fibers;
	struct bytes detached; /* pointers to tasks, which must be able to end by simulation_destroy */
	struct fiber first, *current, *previous;
};

/* makecontext cannot pass a pointer. */
static _Thread_local struct simulation *switching;

uint64_t dice_roll(struct dice *dice)
{
	dice->rolls++;
	return XXH64(&dice->rolls, sizeof dice->rolls, XXH64(&dice->seed, sizeof dice->seed, 0));
}

static struct simulation *simulation_of(struct runtime *runtime)
{
	return CONTAINER_OF(runtime, struct simulation, runtime);
}

static void schedule(struct simulation *simulation, struct fiber *fiber, nanos wake)
{
	fiber->wake = MAX(wake, simulation->now);
	fiber->turn = simulation->shuffle ? dice_roll(&simulation->order) : ++simulation->turns;
}

static _Noreturn void report_deadlock(const struct simulation *simulation)
{
	LIST_EACH (struct fiber, fiber, &simulation->fibers, link)
		if (!fiber->finished)
			log_line("deadlock with seed %" PRIu64 ": task \"%s\" sleeps for ever", simulation->values.seed,
				 fiber->name);
	abort();
}

static struct fiber *next_fiber(const struct simulation *simulation)
{
	struct fiber *best = NULL;
	nanos soonest = NEVER;
	LIST_EACH (struct fiber, fiber, &simulation->fibers, link) {
		nanos wake = MAX(fiber->wake, simulation->now);
		if (wake < soonest || (best && wake == soonest && fiber->turn < best->turn)) {
			best = fiber;
			soonest = wake;
		}
	}
	if (!best)
		report_deadlock(simulation);
	return best;
}

static void arrive(struct simulation *simulation, void *fake_stack)
{
	if (__sanitizer_finish_switch_fiber)
		__sanitizer_finish_switch_fiber(fake_stack, &simulation->previous->stack,
						&simulation->previous->stack_bytes);
}

/* Lets the others run until `wake`, or until the current task is roused. The lock is open. */
static void yield_until(struct simulation *simulation, nanos wake)
{
	struct fiber *self = simulation->current;
	ASSERT(!simulation->locked);
	schedule(simulation, self, wake);
	struct fiber *next = next_fiber(simulation);
	simulation->now = MAX(simulation->now + SWITCH_TIME, next->wake);
	if (next == self)
		return;
	simulation->previous = self;
	simulation->current = next;
	switching = simulation;
	void *fake_stack = NULL;
	if (__sanitizer_start_switch_fiber)
		__sanitizer_start_switch_fiber(self->finished ? NULL : &fake_stack, next->stack, next->stack_bytes);
	ASSERT(swapcontext(&self->context, &next->context) == 0);
	arrive(simulation, fake_stack);
}

/* What a busy processor does to a thread. */
static void maybe_preempt(struct simulation *simulation)
{
	if (!simulation->shuffle || !dice_one_in(&simulation->order, 4))
		return;
	nanos delay = dice_one_in(&simulation->order, 4) ? (nanos)dice_below(&simulation->order, 5 * MILLISECOND) : 0;
	yield_until(simulation, simulation->now + delay);
}

static nanos simulation_now(struct runtime *runtime)
{
	return simulation_of(runtime)->now;
}

static struct timespec simulation_wall_time(struct runtime *runtime)
{
	nanos now = ++simulation_of(runtime)->now;
	return (struct timespec){WALL_TIME_AT_ZERO + now / SECOND, now % SECOND};
}

static uint64_t simulation_random(struct runtime *runtime)
{
	return dice_roll(&simulation_of(runtime)->values);
}

static void simulation_lock(struct runtime *runtime)
{
	struct simulation *simulation = simulation_of(runtime);
	ASSERT(!simulation->locked);
	maybe_preempt(simulation);
	simulation->locked = true;
	/* On a real volume any runtime_may_sleep can be the one that yields. */
	runtime->work_between_yields =
		WORK_BETWEEN_YIELDS >> (simulation->shuffle ? dice_below(&simulation->order, 13) : 0);
}

static struct task_state *simulation_self(struct runtime *runtime)
{
	return &simulation_of(runtime)->current->state;
}

static void drop_lock(struct simulation *simulation)
{
	struct task_state *task = &simulation->current->state;
	ASSERT(simulation->locked && !task->no_sleep);
	if (task->work > WORK_MAX) {
		log_line("internal error: task \"%s\" did %" PRIu64 " units of work without sleeping",
			 simulation->current->name, task->work);
		abort();
	}
	simulation->runtime.longest_hold = MAX(simulation->runtime.longest_hold, (nanos)task->work * MICROSECOND);
	simulation->work += task->work;
	task->work = 0;
	simulation->locked = false;
}

static void simulation_unlock(struct runtime *runtime)
{
	struct simulation *simulation = simulation_of(runtime);
	drop_lock(simulation);
	maybe_preempt(simulation);
}

static void simulation_sleep(struct runtime *runtime, struct waiter *waiter, nanos deadline)
{
	struct simulation *simulation = simulation_of(runtime);
	waiter->sleeper = simulation->current;
	drop_lock(simulation);
	yield_until(simulation, deadline);
	simulation_lock(runtime);
}

static void simulation_rouse(struct runtime *runtime, struct waiter *waiter)
{
	struct simulation *simulation = simulation_of(runtime);
	ASSERT(simulation->locked);
	schedule(simulation, waiter->sleeper, simulation->now);
}

static void simulation_yield(struct runtime *runtime)
{
	runtime_pause(runtime, MICROSECOND);
}

static void run_fiber(void)
{
	struct simulation *simulation = switching;
	struct fiber *self = simulation->current;
	arrive(simulation, NULL);
	simulation_lock(&simulation->runtime);
	self->run(self->argument);
	self->finished = true;
	waitq_wake(&simulation->runtime, &self->joiners);
	ASSERT(!self->state.ranks_held);
	drop_lock(simulation);
	yield_until(simulation, NEVER);
}

static struct task *simulation_spawn(struct runtime *runtime, const char *name, void (*run)(void *), void *argument)
{
	struct simulation *simulation = simulation_of(runtime);
	struct fiber *fiber = allocate(sizeof *fiber);
	*fiber = (struct fiber){.name = name, .run = run, .argument = argument, .stack_bytes = STACK_BYTES};
	fiber->mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	ASSERT(fiber->mapping != MAP_FAILED && mprotect(fiber->mapping, GUARD_BYTES, PROT_NONE) == 0);
	fiber->stack = (char *)fiber->mapping + GUARD_BYTES;
	ASAN_UNPOISON_MEMORY_REGION(fiber->stack, STACK_BYTES);

	ASSERT(getcontext(&fiber->context) == 0);
	fiber->context.uc_stack = (stack_t){.ss_sp = (void *)fiber->stack, .ss_size = STACK_BYTES};
	makecontext(&fiber->context, run_fiber, 0);
	/* Else AddressSanitizer forgets the stack's red zones at each switch. */
	fiber->context.uc_stack = (stack_t){0};

	list_append(&simulation->fibers, &fiber->link);
	schedule(simulation, fiber, simulation->now);
	return (struct task *)fiber;
}

static void simulation_join(struct runtime *runtime, struct task *task)
{
	struct fiber *fiber = (struct fiber *)task;
	while (!fiber->finished)
		waitq_wait(runtime, &fiber->joiners, NEVER);
	list_remove(&simulation_of(runtime)->fibers, &fiber->link);
	ASAN_UNPOISON_MEMORY_REGION(fiber->stack, STACK_BYTES);
	munmap(fiber->mapping, GUARD_BYTES + STACK_BYTES);
	free(fiber);
}

static void simulation_detach(struct runtime *runtime, struct task *task)
{
	bytes_append(&simulation_of(runtime)->detached, &task, sizeof(struct task *));
}

struct runtime *simulation_create(uint64_t seed)
{
	struct simulation *simulation = allocate(sizeof *simulation);
	*simulation = (struct simulation){
		.runtime = {.now = simulation_now,
			    .wall_time = simulation_wall_time,
			    .exact_time = simulation_wall_time,
			    .random = simulation_random,
			    .lock = simulation_lock,
			    .unlock = simulation_unlock,
			    .sleep = simulation_sleep,
			    .rouse = simulation_rouse,
			    .yield = simulation_yield,
			    .spawn = simulation_spawn,
			    .join = simulation_join,
			    .detach = simulation_detach,
			    .self = simulation_self,
			    .work_between_yields = WORK_BETWEEN_YIELDS,
			    .strict = true},
		.values = {seed},
		.order = {~seed},
		.now = START_TIME,
		.locked = true,
		.first = {.name = "main"},
		.current = &simulation->first,
	};
	list_append(&simulation->fibers, &simulation->first.link);
	return &simulation->runtime;
}

void simulation_destroy(struct runtime *runtime)
{
	struct simulation *simulation = simulation_of(runtime);
	ARRAY_EACH (struct task *, task, &simulation->detached)
		simulation_join(runtime, *task);
	bytes_free(&simulation->detached);
	ASSERT(simulation->fibers.count == 1);
	free(simulation);
}

uint64_t simulation_work(struct runtime *runtime)
{
	return simulation_of(runtime)->work + this_task(runtime)->work;
}

void simulation_shuffle(struct runtime *runtime, bool shuffle)
{
	simulation_of(runtime)->shuffle = shuffle;
}
