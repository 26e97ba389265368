/* The checks on locks and sleeping, and the service type. */
#include "base/service.h"
#include "machine.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum mistake {
	NO_MISTAKE,
	WRONG_ORDER,
	TWO_OF_ONE_RANK,
	ENTERED_TWICE,
	LEFT_BY_ANOTHER,
	NOT_HELD,
	SLEEP_IN_SCOPE,
	CACHED_LOOKUP_IN_SCOPE,
	TOO_MUCH_WORK,
	MISTAKES
};

static void unlock_mapping(struct machine *machine, unsigned index, void *inode)
{
	mutex_unlock(machine->runtime, &((struct inode *)inode)->mapping);
}

static void make(enum mistake mistake)
{
	struct machine *machine = machine_start((struct plan){0});
	struct runtime *runtime = machine->runtime;
	struct inode *inode = file_open(machine, "one"), *other = file_open(machine, "other");
	struct item item;
	mutex_lock(runtime, mistake == WRONG_ORDER ? &inode->mapping : &inode->changing);
	mutex_lock(runtime, mistake == WRONG_ORDER ? &inode->changing : &inode->mapping);
	mutex_lock(runtime, mistake == TWO_OF_ONE_RANK ? &other->mapping
			    : mistake == ENTERED_TWICE ? &inode->mapping
						       : &machine->fs->meta.grouping);
	if (mistake == LEFT_BY_ANOTHER)
		machine_run(machine, 1, unlock_mapping, inode);
	ASSERT_HELD(runtime, mistake == NOT_HELD ? &other->changing : &inode->changing);
	{
		NO_SLEEP(runtime);
		if (mistake == SLEEP_IN_SCOPE)
			runtime_pause(runtime, 1);
		if (mistake == CACHED_LOOKUP_IN_SCOPE)
			EXPECT_OK(store_get(&machine->fs->store, item_key(ITEM_INODE, inode->number, 0), &item));
	}
	for (unsigned count = 0; count < (mistake == TOO_MUCH_WORK ? 100000 : 100); count++)
		inode_commit(&machine->fs->meta, &(struct txn){0}, inode);
	runtime_pause(runtime, 1);
}

TEST_EACH(a_locking_mistake_ends_the_process, MISTAKES)
{
	pid_t child = fork();
	if (child == 0) {
		close(STDERR_FILENO);
		make(row);
		_exit(EXIT_SUCCESS);
	}
	int status;
	EXPECT_EQUAL(waitpid(child, &status, 0), child);
	EXPECT(row == NO_MISTAKE ? status == 0 : WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

struct counter {
	struct service service;
	unsigned steps;
	nanos period;
};

static nanos count_step(struct service *service)
{
	struct counter *counter = CONTAINER_OF(service, struct counter, service);
	counter->steps++;
	return counter->period == NEVER ? NEVER : runtime_now(service->runtime) + counter->period;
}

TEST(a_service_runs_when_it_is_due_or_woken_and_can_start_again)
{
	struct runtime *runtime = simulation_create(0);
	struct counter counter = {.period = SECOND};
	struct waitq shared = {0};
	service_start(&counter.service, runtime, "counter", count_step, NULL);
	runtime_pause(runtime, 3500 * MILLISECOND);
	service_stop(&counter.service);
	service_wake(&counter.service);
	runtime_pause(runtime, 10 * SECOND);
	EXPECT_EQUAL(counter.steps, 4);

	counter.period = NEVER;
	service_start(&counter.service, runtime, "counter", count_step, &shared);
	runtime_pause(runtime, 10 * SECOND);
	EXPECT_EQUAL(counter.steps, 5);
	waitq_wake(runtime, &shared);
	runtime_pause(runtime, 10 * SECOND);
	service_stop(&counter.service);
	EXPECT_EQUAL(counter.steps, 6);
	simulation_destroy(runtime);
}

TEST(a_long_loop_of_lookups_lets_other_tasks_run)
{
	struct machine *machine = machine_start((struct plan){0});
	struct counter counter = {.period = 1};
	struct item item;
	service_start(&counter.service, machine->runtime, "counter", count_step, NULL);
	for (unsigned count = 0; count < 200000; count++)
		EXPECT_OK(store_get(&machine->fs->store, item_key(ITEM_INODE, ROOT_INODE, 0), &item));
	EXPECT_BETWEEN(counter.steps, 20, 100);
	service_stop(&counter.service);
	machine_stop(machine);
}
