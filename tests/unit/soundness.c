#include "check/check.h"
#include "machine.h"

static void log_problem(void *context, const char *name, const char *line)
{
	log_line("fsck: [%s] %s", name, line);
}

void machine_expect_sound(struct machine *machine)
{
	struct disk *disks[MACHINE_DISKS_MAX];
	unsigned count = machine_open_disks(machine, disks);
	struct check_result result;
	if (check_volume(machine->runtime, disks, count, &(struct check_settings){.report = log_problem}, &result,
			 &machine->error))
		FAIL("cannot check: %s", machine->error.text);
	if (result.found)
		FAIL("the check found %" PRIu64 " problems, first: %s", result.found, result.first);
	for (unsigned i = 0; i < count; i++)
		disks[i]->close(disks[i]);
}
