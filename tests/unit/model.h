/*
 * What a volume must hold now, and what it may hold after a crash.
 *
 * Names and attributes go through a series of states. A crash leaves one of them, no older than the last synced.
 * A file is its synced bytes and the changes since. A crash leaves each byte as it was synced or as one of those
 * changes made it. A state or change is entered before the call that makes it, and counts as done after. A file that
 * shows a change has an mtime no older than it.
 */
#pragma once

#include "machine.h"

enum { DIRECTORIES = 3, NAMES = 5, ENTRIES = DIRECTORIES * NAMES, XATTRS = 2, PATH_BYTES = 300 };

#define MODEL_FILE_BYTES_MAX (3 * MIB)

struct model_entry {
	uint32_t id; /* the inode's uid, which tells the model's files apart; 0: no entry */
	uint32_t mode;
	uint32_t xattrs[XATTRS]; /* tags; 0: none */
	uint32_t floor;		 /* so many of the file's changes were written before it was renamed over another */
};

struct model_state {
	struct model_entry entries[ENTRIES];
};

struct model_change {
	uint64_t offset, length, tag; /* the range gets that pattern */
	uint64_t size;		      /* of the file afterwards */
	nanos time;		      /* on the wall clock, before it was made */
};

struct model_file {
	struct bytes synced_bytes, current_bytes;
	struct bytes changes;
	uint32_t synced, done; /* counts of changes */
	uint32_t state;	       /* the last that concerned it */
	struct mutex changing;
};

struct volume_model {
	struct bytes states;
	uint32_t synced, done; /* numbers of states */
	uint32_t directory_states[DIRECTORIES];
	struct bytes files; /* pointers, by id */
	struct mutex naming;
};

extern const char *const model_directories[DIRECTORIES];
extern const char *const model_xattrs[XATTRS];

void model_start(struct volume_model *model); /* with empty directories */
void model_free(struct volume_model *model);
const char *model_path(unsigned entry, char path[PATH_BYTES]);
uint64_t model_xattr_bytes(uint32_t tag);

const struct model_state *model_current(const struct volume_model *model);
void model_enter_state(struct volume_model *model, const struct model_state *state);
void model_state_done(struct volume_model *model);
void model_state_refused(struct volume_model *model);

uint32_t model_add_file(struct volume_model *model); /* returns its id */
uint32_t model_file_count(const struct volume_model *model);
struct model_file *model_file(const struct volume_model *model, uint32_t id);
void model_enter_change(struct model_file *file, struct model_change change, struct runtime *runtime);
void model_change_done(struct model_file *file, struct model_change as_made); /* the last one entered */
void model_file_synced(struct model_file *file, uint32_t changes);

/* Fails the test unless a crash may leave what the mounted volume holds. `found` starts anew from that. */
void model_expect_recovered(const struct volume_model *model, struct machine *machine, struct volume_model *found);
