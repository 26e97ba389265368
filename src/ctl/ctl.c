/* Parses a request, checks the caller's rights, and calls the handler. */
#include "ctl/request.h"

#include "mount/mount.h"

#include <unistd.h>

/* This bounds the memory of a parsed request: a JSON value takes a hundred bytes, however short its text. */
enum { REQUEST_VALUES_MAX = 3 * CTL_LIST_MAX };

enum right {
	ANYONE,	       /* who has opened the file; the handler checks the rights on other inodes */
	OWNER,	       /* of the file, or the administrator */
	ADMINISTRATOR, /* root, or whoever mounted the volume */
};

enum {
	READS = 0,
	WRITES = 1,	    /* it needs a writable volume and mount */
	TAKES_INODES = 2,   /* the argument "inodes" is parsed into the call, */
	TAKES_SETTINGS = 4, /* or "settings" is */
	AWAKENS_LATER = 8,  /* it WRITES, but the handler decides whether a dormant volume must begin to */
};

struct request_type {
	const char *name;
	enum right right;
	unsigned flags;
	int (*handle)(struct ctl_call *);
};

int request_hello(struct ctl_call *call)
{
	return ctl_reply(call, "{s:s, s:s, s:i, s:i, s:b, s:b, s:b}", "filesystem", "platterfs", "version",
			 PLATTERFS_VERSION, "protocol", CTL_PROTOCOL, "process", getpid(), "administrator",
			 ctl_is_administrator(call), "read_only", call->fs->options.read_only, "keeps",
			 call->fs->meta.past.queues.count != 0);
}

#define REQUEST_TYPE(name, right, flags) {#name, right, flags, request_##name},
static const struct request_type request_types[] = {CTL_REQUESTS(REQUEST_TYPE)};

static int check_allowed(struct ctl_call *call, const struct request_type *type)
{
	if (type->right == ADMINISTRATOR && !ctl_is_administrator(call))
		return error_set(&call->error, -EPERM, "only root%s or the user who mounted the volume may do this",
				 call->caller->uid ? "" : " with CAP_SYS_ADMIN in the daemon's namespaces");
	if (type->right == OWNER && !ctl_owns(call, call->inode))
		return error_set(&call->error, -EPERM, "only its owner or root may do this");
	if (type->flags & WRITES && call->fs->store.failure)
		return error_set(&call->error, call->fs->store.failure,
				 "the volume has stopped after a disk error; see the system log, and mount it again");
	if (type->flags & WRITES && call->fs->options.read_only)
		return error_set(&call->error, -EROFS, "the volume is mounted read-only; remount it with -o rw");
	if (type->flags & WRITES && !ctl_mount_is_writable(call))
		return error_set(&call->error, -EROFS, "%s",
				 call->mount.root
					 ? "this mount of the volume is read-only; use one that is writable"
					 : "the daemon cannot see which mount you use; run this in its PID namespace");
	return 0;
}

static int parse_list(struct ctl_call *call, bool inodes)
{
	const char *name = inodes ? "inodes" : "settings";
	json_t *list = json_object_get(call->arguments, name);
	bool valid = json_is_array(list) && json_array_size(list) <= CTL_LIST_MAX;
	call->count = valid ? json_array_size(list) : 0;
	call->inodes = allocate((call->count + 1) * sizeof(*call->inodes));
	call->settings = allocate((call->count + 1) * sizeof(*call->settings));
	for (size_t index = 0; index < call->count; index++) {
		json_t *item = json_array_get(list, index);
		valid &= inodes ? json_is_integer(item) : json_is_string(item);
		call->inodes[index] = MIN((uint64_t)json_integer_value(item), ID_MAX); /* which no inode has */
		call->settings[index] = json_string_value(item);
	}
	return valid ? 0
		     : error_set(&call->error, -EINVAL, "bad request: %s is not a list of at most %d", name,
				 CTL_LIST_MAX);
}

static int dispatch(struct ctl_call *call)
{
	const char *name = json_string_value(json_object_get(call->arguments, "request"));
	if (!name)
		return error_set(&call->error, -EINVAL, "bad request: not a JSON object that names a request");
	for (const struct request_type *type = request_types; type < request_types + COUNT_OF(request_types); type++) {
		if (strcmp(type->name, name) == 0) {
			int result = check_allowed(call, type);
			if (!result && type->flags & (TAKES_INODES | TAKES_SETTINGS))
				result = parse_list(call, type->flags & TAKES_INODES);
			if (!result && (type->flags & (WRITES | AWAKENS_LATER)) == WRITES)
				result = fs_awaken(call->fs, &call->error);
			return result ? result : type->handle(call);
		}
	}
	return error_set(&call->error, -EOPNOTSUPP,
			 "the daemon does not know this request; unmount the volume and mount it again");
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
	/* A long reply takes tens of milliseconds, and belongs to this call alone. */
	call->fs->runtime->unlock(call->fs->runtime);
	char *text = json_dumps(call->reply, JSON_COMPACT);
	ASSERT(text);
	json_decref(call->reply);
	json_decref(call->arguments);
	call->fs->runtime->lock(call->fs->runtime);
	free(call->inodes);
	free(call->settings);
	return text;
}
