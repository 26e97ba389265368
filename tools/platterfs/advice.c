/*
 * What to tell the owner. Assume that it is typed as it stands, in a fright: never advise deleting a file, lowering its
 * copies or giving up an unnamed disk, and put the step that can be undone first.
 */
#include "device.h"
#include "status.h"

#include "base/text.h"
#include "disk/disk.h"

#include <stdarg.h>

enum weight { NOTE, PROBLEM };

struct advice {
	const json_t *status;
	json_t *sentences;
	bool *problem;
};

PRINTF_LIKE(3) static void advise(struct advice *advice, enum weight weight, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	json_array_append_new(advice->sentences, json_vsprintf(format, values));
	va_end(values);
	*advice->problem |= weight == PROBLEM;
}

static bool has_errors(const json_t *device)
{
	return field_number(device, "read_errors") || field_number(device, "write_errors") ||
	       field_number(device, "checksum_errors");
}

static void judge_device(struct advice *advice, const json_t *device)
{
	char *name = device_describe(device);
	uint64_t number = field_number(device, "device");
	bool needed = field_number(advice->status, "lost_count") || !field_true(advice->status, "counted");
	if (device_is_absent(device))
		advise(advice, PROBLEM,
		       "%s %s. Check its cables, and take it in again with 'platterfs device add MOUNT DISK'. If it "
		       "stays dead, 'platterfs device replace MOUNT %" PRIu64
		       " NEW' puts a blank disk in its place, and "
		       "stops if that would lose a file. Keep the old disk.%s",
		       name, device_has_state(device, "failed") ? "has failed" : "is missing", number,
		       field_true(device, "data") ? " Until then a mount needs -o degraded." : "");
	else if (device_has_state(device, "lost"))
		advise(advice, needed ? PROBLEM : NOTE,
		       "%s was given up, and stays in the list while files have blocks on it. Do not erase it.", name);
	else if (has_errors(device))
		advise(advice, PROBLEM,
		       "%s has had errors. Back up the files that have one copy, and check its cables. Then run "
		       "'platterfs scrub MOUNT'. If the errors grow, 'platterfs device replace MOUNT %" PRIu64
		       " NEW' moves its data to a blank disk; if not, 'platterfs status --reset-errors MOUNT' clears "
		       "them.",
		       name, number);
	if (field_given(device, "ignores_flushes") && field_true(device, "ignores_flushes"))
		advise(advice, NOTE, "%s " IGNORES_FLUSHES_ADVICE ".", name);
	if (device_has_state(device, "draining"))
		advise(advice, NOTE,
		       "%s takes no new data, but still holds files: do not unplug it. 'platterfs device remove MOUNT "
		       "%" PRIu64 "' moves them off, and 'platterfs device activate MOUNT %" PRIu64
		       "' puts it back to work.",
		       name, number, number);
	free(name);
}

/* Why copies that are lacking are not being made, and the way out. It follows "and". */
static const char *obstacle(const json_t *status, const char *otherwise)
{
	size_t index;
	json_t *device;
	json_array_foreach (field_list(status, "devices"), index, device)
		if (device_is_absent(device))
			return "a disk is away; bring it back, or replace it";
	if (field_true(status, "read_only") || field_true(status, "stopped"))
		return "the volume takes no writes; mount it writable";
	return otherwise;
}

static void judge_copies(struct advice *advice)
{
	const json_t *status = advice->status, *copies = field_object(status, "copies");
	bool working = field_true(copies, "working");
	if (field_true(status, "metadata_lacks_copies"))
		advise(advice, PROBLEM,
		       "The metadata, which every file needs, is on %" PRIu64 " of the %" PRIu64
		       " disks that it should be on, and %s.",
		       field_number(status, "metadata_disks"), field_number(status, "metadata_disks_wanted"),
		       working ? "is being copied; 'platterfs protect MOUNT' waits for that"
			       : obstacle(status, "no other disk has taken it; add a disk, or make room and run "
						  "'platterfs device balance MOUNT'"));
	if (working && field_number(copies, "pending_files"))
		advise(advice, NOTE, "Copies are being made or dropped. 'platterfs protect MOUNT' waits for that.");
	else if (field_number(copies, "missing_bytes"))
		advise(advice, PROBLEM,
		       "%s of copies are lacking, and %s. 'platterfs protect --list MOUNT' names the files.",
		       size_rounded(field_number(copies, "missing_bytes")).text,
		       obstacle(status, "their data is unreadable or no other disk has room; add a disk, or move other "
					"files off the volume"));
	else if (field_number(copies, "pending_files") && field_true(status, "read_only"))
		advise(advice, NOTE,
		       "A change of copies is unfinished, and goes on once the volume is mounted writable.");
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void judge_files(struct advice *advice)
{
	const json_t *status = advice->status;
	uint64_t away = field_number(status, "unavailable_count"), lost = field_number(status, "lost_count");
	uint64_t damaged = field_number(status, "damaged_count") - lost;
	if (away)
		advise(advice, PROBLEM,
		       "%" PRIu64
		       " file%s cannot be read until a disk is back. 'platterfs device lost MOUNT' names them. "
		       "Do not delete or overwrite them.",
		       away, plural(away));
	if (lost)
		advise(advice, PROBLEM,
		       "%" PRIu64
		       " file%s lost data with a disk that was given up. 'platterfs device lost MOUNT' names "
		       "them. If the disk still works, 'platterfs device add MOUNT DISK' brings the data back. "
		       "Otherwise "
		       "restore them from a backup.",
		       lost, plural(lost));
	if (damaged || (field_true(status, "more_damaged_files") && !lost))
		advise(advice, PROBLEM,
		       "%s%" PRIu64
		       " file%s had damaged blocks; see 'platterfs status MOUNT'. A whole scrub, with every disk "
		       "connected, clears those that are sound. Restore the others from a backup. Without one, keep "
		       "them: their other blocks can still be read.",
		       field_true(status, "more_damaged_files") ? "At least " : "", damaged, plural(damaged));
	if (!field_true(status, "counted"))
		advise(advice, field_true(status, "counting") ? NOTE : PROBLEM, "%s",
		       field_true(status, "counting")
			       ? "The files are still being counted. 'platterfs protect MOUNT' waits for that."
			       : "Not all files could be counted, because metadata is unreadable.");
	judge_copies(advice);
}

static void judge_metadata(struct advice *advice)
{
	if (field_true(advice->status, "stopped"))
		advise(advice, PROBLEM,
		       "A disk error has stopped all writing. Copy recent work to another filesystem while it can be "
		       "read. "
		       "Then see the system log, check the cables, and mount again.");
	if (field_true(advice->status, "metadata_damaged"))
		advise(advice, PROBLEM,
		       "Metadata is damaged. First copy what you need to another filesystem. Then connect every disk, "
		       "unmount, and run 'fsck.platterfs -n', which changes nothing and says what a repair would do. "
		       "After a repair, run a whole scrub.");
}

json_t *advice_on_files(const json_t *status, bool *problem)
{
	struct advice advice = {status, json_array(), problem};
	judge_metadata(&advice);
	judge_files(&advice);
	return advice.sentences;
}

json_t *advice_on_volume(const json_t *status, bool *problem)
{
	struct advice advice = {status, json_array(), problem};
	size_t index;
	json_t *device;
	judge_metadata(&advice);
	json_array_foreach (field_list(status, "devices"), index, device)
		judge_device(&advice, device);
	judge_files(&advice);
	if (!field_object(status, "last_scrub") && !field_true(status, "scrubbing"))
		advise(&advice, NOTE, "Run 'platterfs scrub MOUNT': damage is known only once it has been read.");
	return advice.sentences;
}
