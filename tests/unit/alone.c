#include "alone.h"

struct machine *copy_with(struct machine *machine, unsigned disks)
{
	struct machine *copy = machine_copy(machine);
	for (unsigned index = 0; index < copy->disk_count; index++)
		if (!(disks >> index & 1) && copy->media[index])
			unplug(copy, index);
	return copy;
}

void mount_alone(struct machine *machine)
{
	machine->options.read_only = machine->options.degraded = true;
	machine_mount(machine);
	machine->options.read_only = machine->options.degraded = false;
}

static void note_finding(void *context, const char *name, const char *line)
{
	struct adoption *adoption = context;
	log_line("fsck: %s", line);
	if (strcmp(name, "data-lost") != 0)
		return;
	adoption->lost_ranges++;
	snprintf(adoption->last_lost, sizeof adoption->last_lost, "%s", line);
}

int try_adopt(struct machine *machine, struct adoption *adoption)
{
	struct disk *disks[MACHINE_DISKS_MAX];
	unsigned count = machine_open_disks(machine, disks);
	*adoption = (struct adoption){adoption->unverified, adoption->blank};
	struct disk *blank = adoption->blank ? medium_open(adoption->blank, machine->runtime) : NULL;
	struct check_settings settings = {.repair = true,
					  .degraded = true,
					  .unverified = adoption->unverified,
					  .blank = blank,
					  .report = note_finding,
					  .context = adoption};
	int result = check_volume(machine->runtime, disks, count, &settings, &adoption->result, &machine->error);
	disks_close(disks, count);
	disks_close(&blank, blank != NULL);
	return result;
}

struct adoption adopt(struct machine *machine)
{
	struct adoption adoption = {0};
	if (try_adopt(machine, &adoption))
		FAIL("cannot adopt: %s", machine->error.text);
	EXPECT_EQUAL(adoption.result.left, 0);
	machine_expect_sound(machine);
	machine_mount(machine);
	return adoption;
}
