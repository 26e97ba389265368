/* platterfs label */
#include "client.h"
#include "command.h"

#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* udev looks at a device again when a writer closes it, which the daemon does only at the end. */
static void tell_udev(const json_t *device)
{
	char *end, path[64];
	dev_t number = strtoull(field_text(device, "identity"), &end, 10);
	if (!number || *end)
		return;
	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u/uevent", major(number), minor(number));
	int events = open(path, O_WRONLY | O_CLOEXEC);
	if (events < 0 || dprintf(events, "change") < 0)
		complain(NULL, "udev was not told of %s: %s; run udevadm trigger as root", field_text(device, "name"),
			 strerror(errno));
	if (events >= 0)
		close(events);
}

static bool announce(struct client *client)
{
	json_t *devices = devices_fetch(client), *device;
	size_t index;
	json_array_foreach (devices, index, device)
		tell_udev(device);
	json_decref(devices);
	return devices != NULL;
}

static bool set_label(struct client *client, const char *name)
{
	char *escaped = name_escape(name);
	bool done = client_order(client, "set_label", json_pack("{s:s}", "label", escaped));
	free(escaped);
	return done && announce(client);
}

static bool renew_uuid(struct client *client)
{
	json_t *reply = client_call(client, "new_uuid", NULL);
	if (reply)
		printf("UUID=%s\n", field_text(reply, "uuid"));
	json_decref(reply);
	return reply && announce(client);
}

static bool show_label(struct client *client)
{
	json_t *reply = client_call(client, "get_label", NULL);
	if (reply)
		puts(field_text(reply, "label"));
	json_decref(reply);
	return reply != NULL;
}

static int run_label(const struct invocation *invocation)
{
	struct client client;
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	bool renames = invocation->operand_count > 1, renews = flag_given(invocation, "new-uuid");
	bool fine = (!renews || renew_uuid(&client)) &&
		    (renames ? set_label(&client, invocation->operands[1]) : renews || show_label(&client));
	client_close(&client);
	return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand label_command = {
	.name = "label",
	.operands = "MOUNT [NAME]",
	.summary = "Show or change the name of a volume",
	.flags = {{"new-uuid", 0, NULL, "give a clone a UUID of its own, and print it"}},
	.operands_min = 1,
	.operands_max = 2,
	.run = run_label,
};
