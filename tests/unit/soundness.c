#include "check/check.h"
#include "machine.h"

void machine_expect_sound(struct machine *machine)
{
	struct disk *disks[MACHINE_DISKS_MAX];
	unsigned count = machine_open_disks(machine, disks);
	struct check_result result;
	if (check_volume(machine->runtime, disks, count, &(struct check_settings){0}, &result, &machine->error))
		FAIL("cannot check: %s", machine->error.text);
	if (result.found)
		FAIL("the check found %" PRIu64 " problems, first: %s", result.found, result.first);
	for (unsigned i = 0; i < count; i++)
		disks[i]->close(disks[i]);
}
