/*
 * The files that a command line names, and what the daemon says of them. The command walks trees itself, so the
 * kernel's permission checks decide which names a user sees.
 */
#pragma once

#include "client.h"

#include "maint/survey.h"

struct volume {
	struct link link;
	struct client client;
	char *path;
	struct number_set linked; /* the files with several names that were met so far */
};

struct figures {
	uint64_t size, allocated;
	uint64_t fragments, best_fragments;
	double read_seconds, repaired_read_seconds;
	uint64_t address, group, stripe_unit;
	uint64_t copy; /* the worst, which these are of */
	bool needs_repair, imperfect;
	bool fixed; /* it, or a member of its lane, is marked never_defragment */
	bool owned; /* the caller may move it, and all members of its lane */
};

struct found_file {
	char *path;
	struct volume *volume;
	uint64_t inode;
	bool regular;
	bool named;  /* on the command line itself */
	bool repeat; /* another name of an earlier file */
	bool surveyed;
	struct figures figures;
};

/* Zero is empty. */
struct file_list {
	struct list volumes;
	struct found_file *files;
	size_t count, capacity;
	bool all_leaves;    /* also lists links, special files and empty directories */
	bool has_directory; /* among the paths given */
	bool failed;	    /* something was complained of */
};

/* Adds the file, or the files below the directory that are on the same volume. */
void files_collect(struct file_list *list, const char *path);
void files_add(struct file_list *list, struct volume *volume, const char *path, const struct stat *status, bool named);
struct volume *files_volume(struct file_list *list, const char *path); /* NULL after it has complained */
/* Fills in the figures of the regular files. One that is gone, or that it has complained of, is not `surveyed`. */
void files_survey(struct file_list *list);
void files_sort_worst_first(struct file_list *list);
void files_free(struct file_list *list);

/* A request about one file, on its own descriptor if the caller does not own it. It has complained if it fails. */
json_t *file_call(const struct found_file *file, const char *request, json_t *arguments);

/* The free runs of one device, as `frag --json` gives them. `disk` is from client_disks. NULL: it has
 * complained. */
json_t *free_space_report(struct client *client, const json_t *disk);
