/*
 * What this machine remembers of the volumes that it has written: for each the last state that it knows to be durable.
 * A disk that has been away cannot tell by itself that the volume went on without it, but the machine can.
 *
 * The store makes a note when a mount begins and ends, and whenever a member has left or returned, before any further
 * sync returns. A logbook may know nothing of a volume, but never has an earlier note of the mount that is under way.
 */
#pragma once

#include "base/runtime.h"
#include "format/format.h"

/* Both may sleep. */
struct logbook {
	bool (*recall)(struct logbook *, const uint8_t uuid[UUID_BYTES], struct stamp *);
	void (*note)(struct logbook *, const uint8_t uuid[UUID_BYTES], const struct stamp *);
};

/*
 * The logbook in $PLATTERFS_STATE_DIR, or else in the usual folder of root or the user. NULL if there is no such
 * folder. Open it before mounting, so that it cannot lie on the volume. The functions below take only this kind, or
 * NULL.
 */
struct logbook *logbook_open(struct runtime *runtime);
void logbook_close(struct logbook *logbook);

/* Which disks were last mounted together, as NUL-terminated paths, so that all can be spun up at once. Only a hint. */
void logbook_note_company(struct logbook *logbook, const struct bytes *paths);
void logbook_recall_company(struct logbook *logbook, const char *path, struct bytes *others);
