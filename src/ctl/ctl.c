#include "ctl/request.h"

#include "base/text.h"

#include <stdarg.h>
#include <unistd.h>

/* Enough for a list of inodes and the members of one stripe group. */
#define JOB_BYTES (256 * KIB)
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
	{"chart_step", ANYONE, READS, request_chart_step},
	{"suggest", ANYONE, READS, request_suggest},
	{"get_layout", ANYONE, READS, request_get_layout},
	{"set_layout", OWNER, WRITES, request_set_layout},
	{"stripe", ANYONE, WRITES, request_stripe},
	{"defrag_start", ANYONE, WRITES, request_defrag_start},
	{"defrag_step", ANYONE, WRITES, request_defrag_step},
	{"learned", ANYONE, READS, request_learned},
	{"scatter", ANYONE, READS, request_scatter},
	{"pack_start", ANYONE, WRITES, request_pack_start},
	{"pack_step", ANYONE, WRITES, request_pack_step},
	{"compact_start", ADMINISTRATOR, WRITES, request_compact_start},
	{"compact_step", ADMINISTRATOR, WRITES, request_compact_step},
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
	{"scrub_stop", ADMINISTRATOR, READS, request_scrub_stop},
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
	{"migrate_step", ADMINISTRATOR, WRITES, request_migrate_step},
	{"remove_missing", ADMINISTRATOR, READS, request_remove_missing},
};

int ctl_unpack(struct ctl_call *call, const char *format, ...)
{
	json_error_t problem;
	va_list values;
	va_start(values, format);
	int result = json_vunpack_ex(call->arguments, &problem, 0, format, values);
	va_end(values);
	return result ? error_set(&call->error, -EINVAL, "bad request: %s", problem.text) : 0;
}

int ctl_number(struct ctl_call *call, const char *name, uint64_t most, uint64_t *value)
{
	json_t *given = json_object_get(call->arguments, name);
	if (!given)
		return 0;
	if (!json_is_integer(given) || json_integer_value(given) < 0 || (uint64_t)json_integer_value(given) > most)
		return error_set(&call->error, -EINVAL, "%s must be a whole number from 0 to %" PRIu64, name, most);
	*value = (uint64_t)json_integer_value(given);
	return 0;
}

int ctl_device(struct ctl_call *call, unsigned *device)
{
	uint64_t number = DEVICES_MAX;
	int result = ctl_number(call, "device", DEVICES_MAX - 1, &number);
	*device = (unsigned)number;
	if (result == 0 && !pool_queue(call->fs->pool, *device))
		return error_set(&call->error, -ENODEV, "the volume has no device %u, or it is missing", *device);
	return result;
}

static json_t *list_of(struct ctl_call *call, const char *name, json_type type)
{
	json_t *list = json_object_get(call->arguments, name), *item;
	size_t index;
	bool valid = json_is_array(list) && json_array_size(list) <= CTL_LIST_MAX;
	json_array_foreach (list, index, item)
		valid &= json_typeof(item) == type;
	if (!valid)
		error_set(&call->error, -EINVAL, "bad request: %s is not a list of at most %d", name, CTL_LIST_MAX);
	return valid ? list : NULL;
}

int ctl_inodes(struct ctl_call *call, uint64_t **numbers)
{
	json_t *list = list_of(call, "inodes", JSON_INTEGER), *item;
	size_t index;
	*numbers = allocate((json_array_size(list) + 1) * sizeof(**numbers));
	/* No inode has the number ID_MAX. */
	json_array_foreach (list, index, item)
		(*numbers)[index] = MIN((uint64_t)json_integer_value(item), ID_MAX);
	return list ? (int)json_array_size(list) : -EINVAL;
}

int ctl_reached_inodes(struct ctl_call *call, uint64_t **numbers)
{
	int count = ctl_inodes(call, numbers);
	for (int index = 0; index < count; index++)
		if (!ctl_reaches(call, (*numbers)[index]))
			(*numbers)[index] = ID_MAX;
	return count;
}

int ctl_settings(struct ctl_call *call, const char ***settings)
{
	json_t *list = list_of(call, "settings", JSON_STRING), *item;
	size_t index;
	*settings = allocate((json_array_size(list) + 1) * sizeof(**settings));
	json_array_foreach (list, index, item)
		(*settings)[index] = json_string_value(item);
	return list ? (int)json_array_size(list) : -EINVAL;
}

int ctl_reply(struct ctl_call *call, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	json_t *members = json_vpack_ex(NULL, 0, format, values);
	va_end(values);
	ASSERT(members);
	json_object_update_new(call->reply, members);
	return 0;
}

json_t *ctl_name(const char *name)
{
	char *text = name_escape(name);
	json_t *string = json_string(text);
	free(text);
	return string;
}

void ctl_job_close(struct ctl_job *job)
{
	if (job->close)
		job->close(job->state);
	*job = (struct ctl_job){0};
}

void ctl_job_set(struct ctl_call *call, void *state, void (*close)(void *state))
{
	ctl_job_close(call->job);
	*call->job = (struct ctl_job){state, close, state ? JOB_BYTES : 0};
}

void *ctl_job_get(const struct ctl_call *call, void (*close)(void *state))
{
	return call->job->close == close ? call->job->state : NULL;
}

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

static json_t *failure_reply(int result, const struct error *error)
{
	json_t *text = json_string(error->text[0] ? error->text : strerror(-result));
	return json_pack("{s:i, s:o}", "errno", -result, "error", text ? text : ctl_name(error->text));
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
		call->reply = failure_reply(result, &call->error);
	}
	char *text = json_dumps(call->reply, JSON_COMPACT);
	ASSERT(text);
	json_decref(call->reply);
	json_decref(call->arguments);
	return text;
}
