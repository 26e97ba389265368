/*
 * What the handlers of control requests share. A request is a JSON object whose "request" names a row of the table in
 * ctl.c. The reply is the handler's object, or {"errno": N, "error": TEXT}.
 *
 * Any user who can open a file can send any bytes, so handlers validate every argument. They run with the runtime's
 * lock held, one at a time in a session, and do a bounded amount of work: long work is a job.
 */
#pragma once

#include "ctl/ctl.h"
#include "maint/job.h"

#include <jansson.h>

enum { CTL_LIST_MAX = GROUP_WIDTH_MAX };

struct ctl_call;

/* Adds what is special to one kind of job to a reply, with its findings from the byte `seen` on. Never sleeps. */
typedef void ctl_describe_fn(struct ctl_call *, const struct job *, size_t seen);

/* The job that a session watches. */
struct ctl_watch {
	struct job_watch view;
	ctl_describe_fn *describe; /* or NULL */
};

struct ctl_call {
	struct ctl_host *host;
	struct fs *fs;
	const struct caller *caller;
	struct inode *inode; /* of the open descriptor */
	json_t *arguments;
	json_t *reply;	    /* an empty object, for the handler to fill */
	struct error error; /* left empty, it becomes the text of the errno */
	struct ctl_watch *watch;
	struct {
		bool known, writable;
		uint64_t root; /* an inode; 0: none */
	} mount;	       /* rights.c's */
};

/* ctl.c, for session.c: runs the request, and returns the reply's text. */
char *ctl_run(struct ctl_call *call, struct bytes *request); /* frees `request` */

/* rights.c. An administrator may do everything, through any mount. */

bool ctl_is_administrator(const struct ctl_call *call); /* root with CAP_SYS_ADMIN, or the user who mounted it */
/* Whether the inode is the caller's, and lies within the mount that it uses. May sleep. */
bool ctl_owns(struct ctl_call *call, const struct inode *inode);
bool ctl_reaches(struct ctl_call *call, uint64_t number); /* the second half of that */
bool ctl_mount_is_writable(struct ctl_call *call);	  /* may sleep */
uint32_t ctl_owner_filter(const struct ctl_call *call);	  /* whose files the caller may touch, or ANY_OWNER */

/* request.c */

/* json_unpack of the arguments. It fails with -EINVAL and a message. */
MUST_USE int ctl_unpack(struct ctl_call *call, const char *format, ...);
/* A whole number from 0 to `most`. If the argument is absent, `*value` stays as it is. */
MUST_USE int ctl_number(struct ctl_call *call, const char *name, uint64_t most, uint64_t *value);

/* The argument "device", which must be present in the volume. */
MUST_USE int ctl_device(struct ctl_call *call, unsigned *device);
/* The argument "inodes", a list of at most CTL_LIST_MAX numbers. Returns how many; the caller frees them. */
MUST_USE int ctl_inodes(struct ctl_call *call, uint64_t **numbers);
/* The same, but those outside the caller's mount become ID_MAX, which no inode has. May sleep. */
MUST_USE int ctl_reached_inodes(struct ctl_call *call, uint64_t **numbers);
/* The argument "settings", a list of strings, in the same way. They last as long as the call. */
MUST_USE int ctl_settings(struct ctl_call *call, const char ***settings);

static inline json_int_t bytes_of(uint64_t blocks)
{
	return (json_int_t)MIN(blocks, FILE_BYTES_MAX / BLOCK_BYTES) * (json_int_t)BLOCK_BYTES;
}

/* Adds the members of the object that json_pack makes to the reply. Returns 0. */
int ctl_reply(struct ctl_call *call, const char *format, ...);
json_t *ctl_name(const char *name);			       /* as a JSON string, through name_escape */
json_t *ctl_error_text(int result, const struct error *error); /* the error's text, or else the errno's */

/* jobs.c */

/* Takes over the job, and starts it or joins the same one. The argument "seconds" limits its time. */
MUST_USE int ctl_submit(struct ctl_call *call, struct job *job, ctl_describe_fn *describe);
json_t *ctl_describe_jobs(const struct fs *fs); /* those that are running */

/* The handlers. Each returns 0 or a negative errno. */

/* reports.c */
int request_disks(struct ctl_call *call);
int request_survey(struct ctl_call *call);
int request_runs(struct ctl_call *call);
int request_free_space(struct ctl_call *call);
int request_chart_start(struct ctl_call *call);
int request_suggest(struct ctl_call *call);

/* placement.c */
int request_get_layout(struct ctl_call *call);
int request_follows_parent(struct ctl_call *call);
int request_set_layout(struct ctl_call *call);
int request_commit(struct ctl_call *call);
int request_stripe(struct ctl_call *call);
int request_defrag_start(struct ctl_call *call);
int request_compact_start(struct ctl_call *call);

/* jobs.c */
int request_job_wait(struct ctl_call *call);
int request_job_cancel(struct ctl_call *call);

/* learning.c */
int request_learned(struct ctl_call *call);
int request_scatter(struct ctl_call *call);
int request_pack_start(struct ctl_call *call);

/* devices.c */
int request_devices(struct ctl_call *call);
int request_grow(struct ctl_call *call);
int request_device_add(struct ctl_call *call);
int request_remove_start(struct ctl_call *call);
int request_set_draining(struct ctl_call *call);
int request_balance_start(struct ctl_call *call);
int request_remove_missing(struct ctl_call *call);

/* tuning.c */
int request_stat(struct ctl_call *call);
int request_get_options(struct ctl_call *call);
int request_set_options(struct ctl_call *call);
int request_get_label(struct ctl_call *call);
int request_set_label(struct ctl_call *call);
int request_sync(struct ctl_call *call);
int request_drop_cache(struct ctl_call *call);
int request_calibrate(struct ctl_call *call);

/* scrub.c */
int request_scrub(struct ctl_call *call);
int request_links(struct ctl_call *call);

/* status.c */
int request_status(struct ctl_call *call);
int request_unsafe(struct ctl_call *call);
int request_single_copies(struct ctl_call *call);
int request_reset_errors(struct ctl_call *call);
