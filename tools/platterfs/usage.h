/* What the walk of `platterfs usage` finds, for its report. */
#pragma once

#include "client.h"

#include "format/items.h"

/* In bytes, but for `files`. */
struct amounts {
	uint64_t files;
	uint64_t by_copies[COPIES_MAX + 1]; /* data with none cannot be read */
	uint64_t lacking, pending;
	uint64_t stored; /* all copies, but no cached ones */
};

struct folder_amounts {
	char *name; /* NULL for the files that are in no subfolder */
	struct amounts amounts;
};

struct disk_amounts {
	uint64_t files, bytes, sole_files, sole_bytes, cached_bytes;
};

struct usage_report {
	const char *path;
	json_t *devices;      /* the rows of the request "devices" */
	const json_t *device; /* the one of them that was asked about, or NULL */
	struct amounts total;
	struct bytes folders; /* of struct folder_amounts */
	struct disk_amounts disks[DEVICES_MAX];
	uint64_t hidden; /* files and directories that the user may not read */
	uint64_t metadata_disks;
	uint64_t kept_files, kept_bytes; /* for undo, on all disks */
};

void amounts_add(struct amounts *sum, const struct amounts *more);

/* usage_report.c. Both sort the folders. */
void usage_print_tables(struct usage_report *report, bool all);
void usage_print_json(struct usage_report *report);
