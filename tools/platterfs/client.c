#include "client.h"
#include "command.h"

#include "base/text.h"
#include "ctl/ctl.h"
#include "disk/system.h"

#include <fcntl.h>
#include <unistd.h>

/* For the message about a reply that this program cannot read. */
static char daemon_version[32] = "unknown";

#define REMOUNT_ADVICE "unmount the volume and mount it again, so that the installed daemon serves it"

static void expect(const json_t *parent, bool valid, const char *name)
{
	if (parent && !valid)
		exit(complain(NULL,
			      "the daemon (version %s) gave no valid \"%s\", which this program needs; " REMOUNT_ADVICE,
			      daemon_version, name));
}

bool field_given(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);
	return value && !json_is_null(value);
}

uint64_t field_number(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);
	expect(object, json_is_integer(value), name);
	return (uint64_t)json_integer_value(value);
}

double field_real(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);
	expect(object, json_is_number(value), name);
	return json_number_value(value);
}

bool field_true(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);
	expect(object, json_is_boolean(value), name);
	return json_is_true(value);
}

bool field_set(const json_t *object, const char *name)
{
	return field_given(object, name) && field_true(object, name);
}

const char *field_text(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);
	expect(object, json_is_string(value) || json_is_null(value), name);
	return json_is_string(value) ? json_string_value(value) : "";
}

json_t *field_list(const json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);
	expect(object, json_is_array(value), name);
	return value;
}

json_t *field_object(const json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);
	expect(object, json_is_object(value) || json_is_null(value), name);
	return json_is_object(value) ? value : NULL;
}

uint64_t item_number(const json_t *list, size_t index)
{
	const json_t *value = json_array_get(list, index);
	expect(list, json_is_integer(value), "list of numbers");
	return (uint64_t)json_integer_value(value);
}

static int send_request(int descriptor, const char *text)
{
	struct ctl_message message = {0};
	size_t left = strlen(text);
	do {
		message.length = (uint32_t)MIN(left, sizeof(message.bytes));
		memcpy(message.bytes, text, message.length);
		text += message.length;
		left -= message.length;
		message.more = left > 0;
		if (ioctl(descriptor, CTL_SEND, &message) < 0)
			return -errno;
	} while (left);
	return 0;
}

static int receive_reply(int descriptor, struct bytes *text)
{
	struct ctl_message message = {0};
	do {
		if (ioctl(descriptor, CTL_RECEIVE, &message) < 0)
			return -errno;
		if (message.length == 0 || message.length > sizeof(message.bytes))
			return -EPROTO;
		bytes_append(text, message.bytes, message.length);
	} while (message.more);
	return 0;
}

static int exchange(int descriptor, const json_t *request, json_t **reply)
{
	struct bytes answer = {0};
	char *text = json_dumps(request, JSON_COMPACT);
	int result = text ? send_request(descriptor, text) : -ENOMEM;
	if (result == 0)
		result = receive_reply(descriptor, &answer);
	if (result == 0 && !(*reply = json_loadb((const char *)answer.data, answer.length, 0, NULL)))
		result = -EPROTO;
	bytes_free(&answer);
	free(text);
	return result;
}

json_t *client_try(struct client *client, const char *request, json_t *arguments)
{
	json_t *reply = NULL;
	if (!arguments)
		arguments = json_object();
	json_object_set_new(arguments, "request", json_string(request));
	client->failure = exchange(client->descriptor, arguments, &reply);
	json_decref(arguments);
	if (client->failure == -ENOBUFS) {
		error_set(&client->error, -ENOBUFS, "the daemon has too many unfinished commands; run fewer at once");
	} else if (client->failure) {
		error_set(&client->error, client->failure, "no answer from the daemon: %s", strerror(-client->failure));
	} else if (field_given(reply, "errno")) {
		client->failure =
			error_set(&client->error, -(int)field_number(reply, "errno"), "%s", field_text(reply, "error"));
		json_decref(reply);
		reply = NULL;
	}
	return reply;
}

json_t *client_call(struct client *client, const char *request, json_t *arguments)
{
	json_t *reply = client_try(client, request, arguments);
	if (!reply && client->failure != client->harmless)
		complain(client->path, "%s", client->error.text);
	return reply;
}

bool client_order(struct client *client, const char *request, json_t *arguments)
{
	json_t *reply = client_call(client, request, arguments);
	json_decref(reply);
	return reply != NULL;
}

json_t *devices_fetch(struct client *client)
{
	json_t *reply = client_call(client, "devices", NULL);
	json_t *devices = json_incref(field_list(reply, "devices"));
	json_decref(reply);
	return devices;
}

json_t *client_disks(struct client *client)
{
	json_t *devices = devices_fetch(client);
	for (size_t index = json_array_size(devices); index--;)
		if (!*field_text(json_array_get(devices, index), "name"))
			json_array_remove(devices, index);
	return devices;
}

/* An older daemon has committed each change by itself. */
bool client_commit(struct client *client)
{
	return !client->current || client_order(client, "commit", NULL);
}

/* The private ioctl goes to FUSE filesystems only: to a driver its number could mean anything. */
static bool greet(struct client *client)
{
	struct statfs filesystem;
	if (fstatfs(client->descriptor, &filesystem) != 0 || !system_is_fuse(&filesystem))
		return false;
	json_t *reply = client_try(client, "hello", NULL);
	const char *name = json_string_value(json_object_get(reply, "filesystem"));
	bool ours = name && strcmp(name, "platterfs") == 0;
	if (ours) {
		snprintf(daemon_version, sizeof(daemon_version), "%s", field_text(reply, "version"));
		client->version = daemon_version;
		client->current = field_given(reply, "protocol") && field_number(reply, "protocol") == CTL_PROTOCOL;
		client->administrator = field_true(reply, "administrator");
		client->read_only = field_true(reply, "read_only");
	}
	json_decref(reply);
	return ours;
}

static int explain_errno(struct error *error)
{
	return error_set(error, -errno, "%s",
			 errno == ENOTCONN ? "its daemon has ended; see the system log, unmount it and mount it again"
					   : strerror(errno));
}

static int connect_to(struct client *client)
{
	struct error *error = &client->error;
	if (stat(client->path, &client->status) != 0)
		return explain_errno(error);
	if (S_ISBLK(client->status.st_mode))
		return error_set(error, -ENOTTY, "is a device; name the directory where it is mounted");
	if (!S_ISREG(client->status.st_mode) && !S_ISDIR(client->status.st_mode))
		return error_set(error, -ENOTTY, "is neither a regular file nor a directory");
	client->descriptor = open(client->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (client->descriptor < 0 || fstat(client->descriptor, &client->status) != 0)
		return explain_errno(error);
	return greet(client) ? 0 : error_set(error, -ENOTTY, "is not on a mounted platterfs volume");
}

bool client_try_open(struct client *client, const char *path)
{
	*client = (struct client){.descriptor = -1, .path = path};
	client->failure = connect_to(client);
	if (client->failure)
		client_close(client);
	return client->failure == 0;
}

bool client_open(struct client *client, const char *path)
{
	if (client_try_open(client, path))
		return true;
	complain(path, "%s", client->error.text);
	return false;
}

bool client_is_current(const struct client *client)
{
	if (!client->current)
		complain(client->path,
			 "the daemon (version %s) is of another release than this program; " REMOUNT_ADVICE,
			 client->version);
	return client->current;
}

void client_close(struct client *client)
{
	if (client->descriptor >= 0)
		close(client->descriptor);
	client->descriptor = -1;
}

json_t *settings_argument(char **settings, int count)
{
	json_t *list = json_array();
	for (int index = 0; index < count; index++) {
		json_t *text = json_string(settings[index]);
		char *escaped = text ? NULL : name_escape(settings[index]);
		json_array_append_new(list, text ? text : json_string(escaped));
		free(escaped);
	}
	return json_pack("{s:o}", "settings", list);
}
