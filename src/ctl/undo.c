/*
 * Requests of `platterfs undo`. Each starts a job for "path", which is escaped, and leads from the open directory. It
 * need not exist.
 */
#include "ctl/request.h"

#include "base/text.h"
#include "fs/purge.h"
#include "undo/undo.h"

#include <stdio.h>

static const char *const event_names[UNDO_EVENTS] = {
	[PAST_REMOVED] = "removed",	[PAST_REPLACED] = "replaced",	[PAST_RENAMED] = "renamed",
	[PAST_UNDONE] = "undone",	[PAST_TRUNCATED] = "truncated", [UNDO_RESTORED] = "restored",
	[UNDO_DISPLACED] = "displaced", [UNDO_DAMAGED] = "damaged",	[UNDO_FORGOTTEN] = "forgotten",
	[UNDO_FAILED] = "failed",	[UNDO_REFUSED] = "refused",
};

static void describe_undo(struct ctl_call *call, const struct job *job, size_t seen)
{
	const struct undo_totals *totals = undo_totals_of(job);
	json_t *findings = json_array(), *counts = json_object();
	for (struct undo_finding finding; seen < job->findings.length; seen += sizeof finding + finding.path_bytes) {
		memcpy(&finding, job->findings.data + seen, sizeof finding);
		json_array_append_new(findings,
				      json_pack("{s:s, s:o, s:i, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "event",
						event_names[finding.event], "path",
						ctl_name((const char *)job->findings.data + seen + sizeof finding),
						"errno", finding.error, "mode", (json_int_t)finding.mode, "owner",
						(json_int_t)finding.owner, "bytes", (json_int_t)finding.bytes, "since",
						(json_int_t)MIN(finding.since, finding.until), "until",
						(json_int_t)finding.until, "uid", (json_int_t)finding.uid, "keep",
						(json_int_t)finding.keep_seconds));
	}
	for (unsigned event = 0; event < UNDO_EVENTS; event++)
		json_object_set_new(counts, event_names[event], json_integer((json_int_t)totals->events[event]));
	ctl_reply(call, "{s:o, s:o, s:I, s:I}", "findings", findings, "counts", counts, "kept_files",
		  (json_int_t)totals->inodes, "kept_bytes", bytes_of(totals->blocks));
}

json_t *ctl_describe_kept(struct fs *fs)
{
	const struct past *past = &fs->meta.past;
	uint64_t reach = past_reach(&fs->meta);
	return json_pack("{s:b, s:I, s:I, s:o?}", "in_use", past->in_use, "files", (json_int_t)past->totals.inodes,
			 "bytes", bytes_of(kept_blocks(fs)), "oldest",
			 reach ? json_integer((json_int_t)(reach / SECOND)) : NULL);
}

static bool is_plain(const char *path)
{
	for (const char *name = path; *name; name += strspn(name, "/")) {
		size_t length = strcspn(name, "/");
		if (length > NAME_BYTES_MAX || (length && length <= 2 && strspn(name, ".") == length))
			return false;
		name += length;
	}
	return true;
}

/* The directories above may have been replaced too, so the job follows the path from the top of the caller's mount. */
static int find_path(struct ctl_call *call, const char *escaped, struct undo_request *request)
{
	request->top = ctl_mount_root(call);
	char *rest = name_unescape(escaped), *base = fs_path(call->fs, call->inode->number);
	char *top = request->top ? fs_path(call->fs, request->top) : NULL;
	size_t skipped = top && request->top != ROOT_INODE ? strlen(top) : 0;
	int result = 0;
	if (!S_ISDIR(call->inode->record.mode) || !is_plain(rest))
		result = error_set(&call->error, -EINVAL, "a name in the path is too long, or is . or ..");
	else if (!top)
		result = error_set(&call->error, -EPERM,
				   "the daemon cannot see which mount you use; run this in its PID namespace");
	else if (!base || strncmp(base, top, skipped) != 0 || (base[skipped] && base[skipped] != '/'))
		result = error_set(&call->error, -ENOENT,
				   "the directory has been removed; give the path from one that exists");
	else
		ASSERT(asprintf(&request->path, "%s/%s", base + skipped, rest) > 0);
	free(rest);
	free(base);
	free(top);
	return result;
}

static int start(struct ctl_call *call, struct undo_request *request,
		 struct job *(*create)(struct fs *, const struct undo_request *))
{
	const char *path;
	int verbose = false;
	if (ctl_unpack(call, "{s:s, s?b}", "path", &path, "verbose", &verbose))
		return -EINVAL;
	int result = find_path(call, path, request);
	if (result)
		return result;
	request->verbose = verbose;
	request->privileged = ctl_is_administrator(call);
	request->who.uid = call->caller->uid;
	bytes_append(&request->who.groups, &call->caller->gid, sizeof call->caller->gid);
	if (call->host->add_groups && !request->privileged)
		call->host->add_groups(call->host, call->caller, &request->who.groups);
	request->notify = call->host->notify;
	request->context = call->host;
	return ctl_submit(call, create(call->fs, request), describe_undo);
}

/* "moment" is in nanoseconds since 1970, and "into" is the inode of a directory. */
static int start_restore(struct ctl_call *call, bool dry_run)
{
	struct undo_request request = {.dry_run = dry_run};
	if (ctl_number(call, "moment", INT64_MAX, &request.moment) || ctl_number(call, "into", ID_MAX, &request.into))
		return -EINVAL;
	return start(call, &request, undo_restore_start);
}

int request_undo_list(struct ctl_call *call)
{
	return start(call, &(struct undo_request){0}, undo_list_start);
}

int request_undo_purge(struct ctl_call *call)
{
	struct undo_request request = {.dry_run = json_is_true(json_object_get(call->arguments, "dry_run"))};
	return start(call, &request, undo_purge_start);
}

int request_undo_restore(struct ctl_call *call)
{
	return start_restore(call, false);
}

int request_undo_preview(struct ctl_call *call)
{
	return start_restore(call, true);
}
