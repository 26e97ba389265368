/*
 * What the handlers of control requests share. A request is a JSON object whose "request" names a row of CTL_REQUESTS
 * below. The reply is the object that the handler has filled, or {"errno": N, "error": TEXT}.
 *
 * Any user who can open a file can send any bytes, so handlers validate every argument. They run with the volume's lock
 * held, one at a time in a session. Each does a bounded amount of work: long work is a job, and a long list comes in
 * pages, each with "more" and the "next" position to ask for.
 */
#pragma once

#include "ctl/ctl.h"
#include "maint/job.h"

#include <jansson.h>

enum { CTL_LIST_MAX = GROUP_WIDTH_MAX };

struct ctl_call;
struct read_times;

/* Adds to a reply what only this kind of job has. The session has seen `seen` bytes of its findings. Never sleeps. */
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
	/* The list of a request that takes one, with `count` items; at most CTL_LIST_MAX. */
	uint64_t *inodes;
	const char **settings;
	size_t count;
	json_t *reply;	    /* an empty object, for the handler to fill */
	struct error error; /* why it failed; if left empty, the errno's text is sent */
	struct ctl_watch *watch;
	struct {
		bool known, writable;
		uint64_t root; /* the inode at the top of the mount; 0 if unknown */
	} mount;	       /* the caller's mount, which rights.c looks up when first needed */
};

/* ctl.c, for session.c: runs the request, and returns the reply's text. */
char *ctl_run(struct ctl_call *call, struct bytes *request); /* frees `request` */

/* rights.c. An administrator may do everything, through any mount. */

bool ctl_is_administrator(const struct ctl_call *call); /* root with CAP_SYS_ADMIN, or the user who mounted it */
/* Whether the inode is the caller's, and lies within the mount that it uses. May sleep. */
bool ctl_owns(struct ctl_call *call, const struct inode *inode);
bool ctl_reaches(struct ctl_call *call, uint64_t number);	/* only: within that mount */
void ctl_drop_unreached(struct ctl_call *call);			/* replaces the `inodes` outside that mount by ID_MAX */
json_t *ctl_owned_path(struct ctl_call *call, uint64_t number); /* null if not the caller's; NULL if it is gone */
uint64_t ctl_mount_root(struct ctl_call *call);			/* 0 if unknown; may sleep */
bool ctl_mount_is_writable(struct ctl_call *call);		/* may sleep */
uint32_t ctl_owner_filter(const struct ctl_call *call); /* the uid whose files the caller may touch, or ANY_OWNER */

/* request.c */

/* json_unpack of the arguments. It fails with -EINVAL and a message. */
MUST_USE int ctl_unpack(struct ctl_call *call, const char *format, ...);
/* A whole number from 0 to `most`. If the argument is absent, `*value` stays as it is. */
MUST_USE int ctl_number(struct ctl_call *call, const char *name, uint64_t most, uint64_t *value);

/* The argument "device", which must be present in the volume. */
MUST_USE int ctl_device(struct ctl_call *call, unsigned *device);

static inline json_int_t bytes_of(uint64_t blocks)
{
	return (json_int_t)MIN(blocks, FILE_BYTES_MAX / BLOCK_BYTES) * (json_int_t)BLOCK_BYTES;
}

/* Adds the members of the object that json_pack makes to `object`, and returns that. */
json_t *ctl_add(json_t *object, const char *format, ...);
int ctl_reply(struct ctl_call *call, const char *format, ...); /* the same for the reply; returns 0 */
json_t *ctl_add_times(json_t *object, const struct read_times *times);
json_t *ctl_numbers(const uint64_t *numbers, size_t count);
json_t *ctl_name(const char *name);			       /* as a JSON string, through name_escape */
json_t *ctl_error_text(int result, const struct error *error); /* the error's text, or else the errno's */

/* jobs.c */

/* Takes over the job and starts it, or joins an equal one that is running. The argument "seconds" limits its time. */
MUST_USE int ctl_submit(struct ctl_call *call, struct job *job, ctl_describe_fn *describe);
json_t *ctl_describe_jobs(const struct fs *fs);			       /* those that are running */
json_t *ctl_describe_devices(const struct ctl_call *call, bool probe); /* `probe`: also whether each has vanished */

/* undo.c */

json_t *ctl_describe_kept(struct fs *fs);

/*
 * Each request's name, who may make it, and its flags; ctl.c explains those. Its handler is request_NAME, which returns
 * 0 or a negative errno.
 */
#define CTL_REQUESTS(X)                                       \
	X(hello, ANYONE, READS)                               \
	X(survey, ANYONE, READS | TAKES_INODES)               \
	X(runs, ANYONE, READS)                                \
	X(free_space, ANYONE, READS)                          \
	X(chart_start, ANYONE, READS)                         \
	X(suggest, ANYONE, READS)                             \
	X(get_layout, ANYONE, READS)                          \
	X(follows_parent, ANYONE, READS)                      \
	X(set_layout, OWNER, WRITES | TAKES_SETTINGS)         \
	X(commit, ANYONE, WRITES | AWAKENS_LATER)             \
	X(stripe, ANYONE, WRITES | TAKES_INODES)              \
	X(stripe_price, ANYONE, READS | TAKES_INODES)         \
	X(defrag_start, ANYONE, WRITES | TAKES_INODES)        \
	X(learned, ANYONE, READS)                             \
	X(scatter, ANYONE, READS | TAKES_INODES)              \
	X(pack_start, ANYONE, WRITES | TAKES_INODES)          \
	X(prefetch_start, ANYONE, READS)                      \
	X(prefetch_add, ANYONE, READS)                        \
	X(prefetch_offer, ANYONE, READS)                      \
	X(compact_start, ADMINISTRATOR, WRITES)               \
	X(job_wait, ANYONE, READS)                            \
	X(job_cancel, ANYONE, READS)                          \
	X(stat, ANYONE, READS)                                \
	X(reset_stat, ADMINISTRATOR, READS)                   \
	X(activity, ANYONE, READS)                            \
	X(get_options, ANYONE, READS)                         \
	X(set_options, ADMINISTRATOR, READS | TAKES_SETTINGS) \
	X(get_label, ANYONE, READS)                           \
	X(set_label, ADMINISTRATOR, WRITES)                   \
	X(new_uuid, ADMINISTRATOR, WRITES)                    \
	X(sync, ANYONE, READS)                                \
	X(drop_cache, ADMINISTRATOR, READS)                   \
	X(calibrate, ADMINISTRATOR, WRITES)                   \
	X(scrub, ADMINISTRATOR, READS)                        \
	X(links, ADMINISTRATOR, READS | TAKES_INODES)         \
	X(status, ANYONE, READS)                              \
	X(unsafe, ADMINISTRATOR, READS)                       \
	X(usage, ANYONE, READS)                               \
	X(single_copies, ANYONE, READS)                       \
	X(undo_list, ANYONE, READS)                           \
	X(undo_preview, ANYONE, READS)                        \
	X(undo_restore, ANYONE, WRITES)                       \
	X(undo_purge, ANYONE, WRITES)                         \
	X(reset_errors, ADMINISTRATOR, WRITES)                \
	X(devices, ANYONE, READS)                             \
	X(grow, ADMINISTRATOR, WRITES)                        \
	X(device_add, ADMINISTRATOR, WRITES | AWAKENS_LATER)  \
	X(remove_start, ADMINISTRATOR, WRITES)                \
	X(device_offline, ADMINISTRATOR, WRITES)              \
	X(set_draining, ADMINISTRATOR, WRITES)                \
	X(balance_start, ADMINISTRATOR, WRITES)               \
	X(remove_missing, ADMINISTRATOR, READS)

#define DECLARE_HANDLER(name, right, flags) int request_##name(struct ctl_call *call);
CTL_REQUESTS(DECLARE_HANDLER)
