/* The table of requests, and who may make each. */
#include "ctl/request.h"

#include <unistd.h>

/* A value takes a hundred bytes once it is parsed, however short its text. */
enum { REQUEST_VALUES_MAX = 3 * CTL_LIST_MAX };

enum right {
	ANYONE,	       /* who could open the file; a handler checks the rights on other inodes itself */
	OWNER,	       /* of the file, or the administrator */
	ADMINISTRATOR, /* root, or whoever mounted the volume */
};

enum effect { READS, WRITES };

struct request_type {
	const char *name;
	enum right right;
	enum effect effect;
	int (*handle)(struct ctl_call *);
};

static int request_hello(struct ctl_call *call)
{
	return ctl_reply(call, "{s:s, s:s, s:i, s:i, s:b, s:b}", "filesystem", "platterfs", "version",
			 PLATTERFS_VERSION, "protocol", CTL_PROTOCOL, "process", getpid(), "administrator",
			 ctl_is_administrator(call), "read_only", call->fs->options.read_only);
}

static const struct request_type request_types[] = {
	{"hello", ANYONE, READS, request_hello},
	{"disks", ANYONE, READS, request_disks},
	{"survey", ANYONE, READS, request_survey},
	{"runs", ANYONE, READS, request_runs},
	{"free_space", ANYONE, READS, request_free_space},
	{"chart_start", ANYONE, READS, request_chart_start},
	{"suggest", ANYONE, READS, request_suggest},
	{"get_layout", ANYONE, READS, request_get_layout},
	{"follows_parent", ANYONE, READS, request_follows_parent},
	{"set_layout", OWNER, WRITES, request_set_layout},
	{"commit", ANYONE, WRITES, request_commit},
	{"stripe", ANYONE, WRITES, request_stripe},
	{"defrag_start", ANYONE, WRITES, request_defrag_start},
	{"learned", ANYONE, READS, request_learned},
	{"scatter", ANYONE, READS, request_scatter},
	{"pack_start", ANYONE, WRITES, request_pack_start},
	{"compact_start", ADMINISTRATOR, WRITES, request_compact_start},
	{"job_wait", ANYONE, READS, request_job_wait},
	{"job_cancel", ANYONE, READS, request_job_cancel},
	{"stat", ANYONE, READS, request_stat},
	{"get_options", ANYONE, READS, request_get_options},
	{"set_options", ADMINISTRATOR, READS, request_set_options},
	{"get_label", ANYONE, READS, request_get_label},
	{"set_label", ADMINISTRATOR, WRITES, request_set_label},
	{"sync", ANYONE, READS, request_sync},
	{"drop_cache", ADMINISTRATOR, READS, request_drop_cache},
	{"calibrate", ADMINISTRATOR, WRITES, request_calibrate},
	{"scrub", ADMINISTRATOR, READS, request_scrub},
	{"links", ADMINISTRATOR, READS, request_links},
	{"status", ANYONE, READS, request_status},
	{"unsafe", ADMINISTRATOR, READS, request_unsafe},
	{"single_copies", ANYONE, READS, request_single_copies},
	{"reset_errors", ADMINISTRATOR, WRITES, request_reset_errors},
	{"devices", ANYONE, READS, request_devices},
	{"grow", ADMINISTRATOR, WRITES, request_grow},
	{"device_add", ADMINISTRATOR, WRITES, request_device_add},
	{"remove_start", ADMINISTRATOR, WRITES, request_remove_start},
	{"set_draining", ADMINISTRATOR, WRITES, request_set_draining},
	{"balance_start", ADMINISTRATOR, WRITES, request_balance_start},
	{"remove_missing", ADMINISTRATOR, READS, request_remove_missing},
};

static int check_allowed(struct ctl_call *call, const struct request_type *type)
{
	if (type->right == ADMINISTRATOR && !ctl_is_administrator(call))
		return error_set(&call->error, -EPERM, "only root%s or the user who mounted the volume may do this",
				 call->caller->uid ? "" : " with CAP_SYS_ADMIN in the daemon's namespaces");
	if (type->right == OWNER && !ctl_owns(call, call->inode))
		return error_set(&call->error, -EPERM, "only its owner or root may do this");
	if (type->effect == WRITES && call->fs->store.failure)
		return error_set(&call->error, call->fs->store.failure,
				 "the volume has stopped after a disk error; see the system log, and mount it again");
	if (type->effect == WRITES && call->fs->options.read_only)
		return error_set(&call->error, -EROFS, "the volume is mounted read-only; remount it with -o rw");
	if (type->effect == WRITES && !ctl_mount_is_writable(call))
		return error_set(&call->error, -EROFS, "%s",
				 call->mount.root
					 ? "this mount of the volume is read-only; use one that is writable"
					 : "the daemon cannot see which mount you use; run this in its PID namespace");
	return 0;
}

static int dispatch(struct ctl_call *call)
{
	const char *name = json_string_value(json_object_get(call->arguments, "request"));
	if (!name)
		return error_set(&call->error, -EINVAL, "bad request: not a JSON object that names a request");
	for (const struct request_type *type = request_types; type < request_types + COUNT_OF(request_types); type++) {
		if (strcmp(type->name, name) == 0) {
			int result = check_allowed(call, type);
			return result ? result : type->handle(call);
		}
	}
	return error_set(&call->error, -EOPNOTSUPP, "the daemon does not know this request; mount the volume afresh");
}

static json_t *parse_request(const struct bytes *text)
{
	size_t values = 0;
	for (size_t at = 0; at < text->length; at++)
		values += text->data[at] == ',' || text->data[at] == '[' || text->data[at] == '{';
	return values > REQUEST_VALUES_MAX ? NULL : json_loadb((const char *)text->data, text->length, 0, NULL);
}

char *ctl_run(struct ctl_call *call, struct bytes *request)
{
	call->arguments = parse_request(request);
	call->reply = json_object();
	bytes_free(request);
	int result = dispatch(call);
	if (result < 0) {
		json_decref(call->reply);
		call->reply = json_pack("{s:i, s:o}", "errno", -result, "error", ctl_error_text(result, &call->error));
	}
	char *text = json_dumps(call->reply, JSON_COMPACT);
	ASSERT(text);
	json_decref(call->reply);
	json_decref(call->arguments);
	return text;
}
