/*
 * What to tell the owner. Assume that it is typed as it stands, in a fright: never advise deleting a file, lowering its
 * copies or giving up an unnamed disk, and put the step that can be undone first.
 */
#include "device.h"
#include "output.h"
#include "status.h"

#include "base/text.h"
#include "disk/disk.h"

#include <stdarg.h>

/* The owner is told of a WARNING, but only a PROBLEM changes the exit status. */
enum weight { NOTE, WARNING, PROBLEM };

struct advice {
	const json_t *status;
	json_t *sentences;
	bool *problem;
	json_t *warnings; /* or NULL */
};

PRINTF_LIKE(3) static void advise(struct advice *advice, enum weight weight, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	json_t *sentence = json_vsprintf(format, values);
	va_end(values);
	if (weight != NOTE && advice->warnings)
		json_array_append(advice->warnings, sentence);
	json_array_append_new(advice->sentences, sentence);
	*advice->problem |= weight == PROBLEM;
}

static bool has_errors(const json_t *device)
{
	return field_number(device, "read_errors") || field_number(device, "write_errors") ||
	       field_number(device, "checksum_errors");
}

/* The signs that a disk which still counts as working is about to fail, or has. */
static void judge_drive(struct advice *advice, const json_t *device, const char *name)
{
	uint64_t number = field_number(device, "device");
	if (field_true(device, "vanished"))
		advise(advice, PROBLEM,
		       "%s has vanished from the system. Check its cables and its power, and run 'platterfs status "
		       "MOUNT' again.",
		       name);
	else if (field_true(device, "stalled"))
		advise(advice, PROBLEM, "%s is not answering. Check its cables and its power, and see the system log.",
		       name);
	else if (field_number(device, "slow_commands") && !field_true(device, "slow_lately"))
		advise(advice, NOTE, "%s has had slow commands (%" PRIu64 "), but none for a day.", name,
		       field_number(device, "slow_commands"));
	else if (field_number(device, "slow_commands"))
		advise(advice, PROBLEM,
		       "%s has had slow commands (%" PRIu64
		       " with no answer for five seconds), which often come before a failure. "
		       "Back up the files that have one copy, and check its cables. If the count grows, 'platterfs "
		       "device replace MOUNT %" PRIu64 " NEW' moves its data to a blank disk; if not, this "
		       "ends after a day, or with 'platterfs status --reset-errors MOUNT'.",
		       name, field_number(device, "slow_commands"), number);
	size_t index;
	json_t *drive;
	json_array_foreach (field_list(device, "smart"), index, drive) {
		if (field_true(drive, "predicts_failure"))
			advise(advice, WARNING,
			       "%s: the drive %s predicts its own failure. Back up the files that have one copy. Then "
			       "'platterfs device replace MOUNT %" PRIu64 " NEW' moves its data to a blank disk.",
			       name, field_text(drive, "drive"), number);
		else if (field_given(drive, "pending_sectors") && field_number(drive, "pending_sectors"))
			advise(advice, WARNING,
			       "%s: the drive %s has sectors that it could not read (%" PRIu64
			       " pending). Back up the files that have one "
			       "copy. Then 'platterfs scrub MOUNT' finds what is affected, and heals it from other "
			       "copies.",
			       name, field_text(drive, "drive"), field_number(drive, "pending_sectors"));
	}
}

static void judge_device(struct advice *advice, const json_t *device)
{
	char *name = device_describe(device);
	uint64_t number = field_number(device, "device");
	bool needed = field_number(advice->status, "lost_count") || !field_true(advice->status, "counted");
	const char *defect = field_given(device, "defect") ? field_text(device, "defect") : "";
	if (!strcmp(defect, "outdated"))
		advise(advice, PROBLEM,
		       "%s is an outdated copy. Connect the disk that it was copied from, or else take it back with "
		       "'platterfs device add MOUNT DISK' on a writable mount.",
		       name);
	else if (!strcmp(defect, "read-only"))
		advise(advice, PROBLEM,
		       "%s is read-only, as a worn-out SSD becomes, and is left out. 'platterfs device replace MOUNT "
		       "%" PRIu64 " NEW' puts a blank disk in its place, and stops if that would lose a file.",
		       name, number);
	else if (field_set(device, "catching_up") && device_works(device))
		advise(advice, PROBLEM,
		       "%s had lost writes, and is being checked and healed. Keep the other disks connected.", name);
	else if (device_has_state(device, "offline"))
		advise(advice, PROBLEM,
		       "%s is offline. 'platterfs device add MOUNT DISK' takes it in again, and 'platterfs device "
		       "replace "
		       "MOUNT %" PRIu64 " NEW' puts a blank disk in its place.",
		       name, number);
	else if (device_is_absent(device))
		advise(advice, PROBLEM,
		       "%s %s. Check its cables, and take it in again with 'platterfs device add MOUNT DISK'. If it "
		       "stays dead, 'platterfs device replace MOUNT %" PRIu64
		       " NEW' puts a blank disk in its place, and "
		       "stops if that would lose a file. Keep the old disk.%s",
		       name, device_absence(device), number,
		       field_true(device, "data") ? " Until then a mount may need -o degraded." : "");
	else if (device_has_state(device, "lost"))
		advise(advice, needed ? PROBLEM : NOTE,
		       "%s was given up, and stays in the list while files have blocks on it. Do not erase it.", name);
	else if (field_set(device, "failing"))
		advise(advice, PROBLEM,
		       "%s keeps failing, and is read only for what has no other copy. %s Replace it: 'platterfs "
		       "device "
		       "replace MOUNT %" PRIu64 " NEW'.",
		       name,
		       device_has_state(device, "active") ? "It is not drained; the system log says why."
							  : "Its data is being moved to the other disks, or has been.",
		       number);
	else if (has_errors(device))
		advise(advice, PROBLEM,
		       "%s has had errors. Back up the files that have one copy, and check its cables. Then run "
		       "'platterfs scrub MOUNT'. If the errors grow, 'platterfs device replace MOUNT %" PRIu64
		       " NEW' moves its data to a blank disk; if not, 'platterfs status --reset-errors MOUNT' clears "
		       "them.",
		       name, number);
	if (device_works(device))
		judge_drive(advice, device, name);
	if (field_set(device, "ignores_flushes"))
		advise(advice, NOTE, "%s " IGNORES_FLUSHES_ADVICE ".", name);
	if (field_given(device, "catalogue_error"))
		advise(advice, NOTE,
		       "The catalogue of %s cannot be written (%s). If the disks with the metadata were lost, its "
		       "newest files would be too. It is tried again by itself; if the disk is full, move some files "
		       "off it.",
		       name, field_text(device, "catalogue_error"));
	if (field_true(device, "catalogue_in_use"))
		advise(advice, PROBLEM,
		       "No disk with the metadata is here, so nothing can be written. Connect one and mount again. "
		       "Only if all are gone for good: connect all other disks, unmount, and run "
		       "'fsck.platterfs -y --degraded DISK'.");
	if (device_has_state(device, "draining") && !field_set(device, "failing"))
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
	if (field_given(status, "read_only_because") && *field_text(status, "read_only_because"))
		advise(advice, PROBLEM, "Nothing can be changed: %s.", field_text(status, "read_only_because"));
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

static void judge_upkeep(struct advice *advice)
{
	const json_t *status = advice->status;
	if (field_true(status, "nearly_full"))
		advise(advice, WARNING,
		       "The volume is nearly full: %s of %s are left. Add a disk with 'platterfs device add MOUNT "
		       "DISK', or move "
		       "files to another volume.",
		       size_rounded(field_number(status, "available_bytes")).text,
		       size_rounded(field_number(status, "size_bytes")).text);
	if (field_true(status, "scrub_overdue"))
		advise(advice, WARNING,
		       "A scrub is overdue: none has finished for over %d days. Run 'platterfs scrub MOUNT'.",
		       SCRUB_OVERDUE_DAYS);
	else if (!field_object(status, "last_scrub") && !field_true(status, "scrubbing"))
		advise(advice, NOTE, "Run 'platterfs scrub MOUNT': damage is known only once it has been read.");
}

json_t *advice_on_files(const json_t *status, bool *problem)
{
	struct advice advice = {status, json_array(), problem};
	judge_metadata(&advice);
	judge_files(&advice);
	return advice.sentences;
}

json_t *advice_on_volume(const json_t *status, bool *problem, json_t *warnings)
{
	struct advice advice = {status, json_array(), problem, warnings};
	size_t index;
	json_t *device;
	judge_metadata(&advice);
	json_array_foreach (field_list(status, "devices"), index, device)
		judge_device(&advice, device);
	judge_files(&advice);
	judge_upkeep(&advice);
	return advice.sentences;
}
