/*
 * The totals of repair/safety.h over the whole volume, kept in memory so that `status` is quick and wakes no disk.
 *
 * While every disk works, the rebuild backlog's counters say everything, and nothing is read. When a disk with data
 * goes offline, a service walks all files once. It walks them again only when somebody asks and the volume has changed.
 */
#pragma once

#include "repair/safety.h"

enum { CENSUS_NAMES_MAX = 256 };

struct unreadable_file {
	uint64_t inode, blocks;
	unsigned device;
	char *path; /* or NULL */
};

/* Files that are listed as damaged are left out, so that no file counts twice. */
struct unreadable_files {
	uint64_t count, blocks;
	struct bytes named; /* the first CENSUS_NAMES_MAX, as unreadable_file */
};

struct census_totals {
	struct unreadable_files lost, unavailable;
	uint64_t lacking_files, lacking_blocks; /* under-replicated */
	uint64_t time;				/* when the walk began, in seconds since 1970 */
	bool complete;				/* a walk has seen every file, with the disks as they are now */
	bool counting;				/* a walk is under way */
};

enum recount {
	RECOUNT_NEVER,
	RECOUNT_IF_CHEAP, /* unless that would wake a disk, or a long walk has ended lately */
	RECOUNT_NOW,
};

void census_start(struct fs *fs); /* on read-only mounts too */
void census_stop(struct fs *fs);
/* Waits up to a second for a walk that is due. The names are valid until the caller sleeps. */
struct census_totals census_get(struct fs *fs, enum recount recount);
