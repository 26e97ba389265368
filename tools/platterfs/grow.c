/* platterfs grow */
#include "client.h"
#include "command.h"

#include "base/text.h"

#include <stdio.h>

static bool grow_disk(struct client *client, const json_t *disk)
{
	json_t *reply =
		client_call(client, "grow", json_pack("{s:I}", "device", (json_int_t)field_number(disk, "device")));
	if (!reply)
		return false;
	uint64_t before = field_number(disk, "size"), after = field_number(reply, "size");
	if (after > before)
		printf("%s grew from %s to %s.\n", field_text(disk, "name"), size_rounded(before).text,
		       size_rounded(after).text);
	else
		printf("%s stays at %s: the volume already spans the whole device.\n", field_text(disk, "name"),
		       size_rounded(before).text);
	json_decref(reply);
	return true;
}

static int run_grow(const struct invocation *invocation)
{
	struct client client;
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	json_t *disks = client_disks(&client);
	bool working = disks != NULL;
	for (size_t index = 0; index < json_array_size(disks); index++) {
		working &= grow_disk(&client, json_array_get(disks, index));
		if (client.failure == -EPERM || client.failure == -EROFS)
			break;
	}
	json_decref(disks);
	client_close(&client);
	return working ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void explain_grow(void)
{
	puts("\nEnlarge the partition or image first. For a loop device, also run losetup --set-capacity.");
}

const struct subcommand grow_command = {
	.name = "grow",
	.operands = "MOUNT",
	.summary = "Use the new space of partitions or images that have become larger",
	.operands_min = 1,
	.operands_max = 1,
	.run = run_grow,
	.explain = explain_grow,
};
