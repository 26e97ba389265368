/* platterfs device: finds the action, and lists, adds, drains and balances. */
#include "device.h"
#include "moves.h"
#include "output.h"

#include "base/nearest.h"
#include "base/text.h"
#include "disk/file.h"

#include <ctype.h>
#include <stdio.h>

bool device_has_state(const json_t *device, const char *state)
{
	return strcmp(field_text(device, "state"), state) == 0;
}

bool device_is_absent(const json_t *device)
{
	return device_has_state(device, "missing") || device_has_state(device, "failed") ||
	       device_has_state(device, "offline");
}

const char *device_absence(const json_t *device)
{
	return device_has_state(device, "failed")    ? "has failed"
	       : device_has_state(device, "offline") ? "is offline"
						     : "is missing";
}

bool device_works(const json_t *device)
{
	return !device_is_absent(device) && !device_has_state(device, "lost");
}

const char *device_name(const json_t *device)
{
	return field_text(device, *field_text(device, "name")	     ? "name"
				  : *field_text(device, "last_path") ? "last_path"
								     : "uuid");
}

char *device_describe(const json_t *device)
{
	const char *serial = field_text(device, "serial");
	char *text;
	ASSERT(asprintf(&text, "Device %" PRIu64 " (%s%s%s)", field_number(device, "device"), device_name(device),
			*serial ? ", serial " : "", serial) > 0);
	return text;
}

void devices_drop_private(json_t *devices)
{
	size_t index;
	json_t *device;
	json_array_foreach (devices, index, device) {
		json_object_del(device, "identity");
		json_object_del(device, "held");
		json_object_del(device, "came_back");
	}
}

static void print_advice(const json_t *devices)
{
	size_t index, active = 0, mirrors = 0, missing = 0;
	uint64_t lost = 0;
	json_t *device;
	json_array_foreach (devices, index, device) {
		active += device_has_state(device, "active");
		bool away = device_is_absent(device);
		missing += away;
		mirrors += field_true(device, "metadata");
		lost += away || device_has_state(device, "lost") ? field_number(device, "used") : 0;
	}
	if (lost)
		printf("%s of data %s; 'platterfs device lost' lists the files that have no other copy.\n",
		       size_rounded(lost).text,
		       missing ? "is on devices that are missing or offline, or have failed"
			       : "is on devices that were given up");
	if (!missing && active > 1 && mirrors == 1)
		puts("The metadata has one copy; 'platterfs device balance' makes a second if a disk has room.");
}

static const char *device_contents(const json_t *device)
{
	if (field_true(device, "data"))
		return field_true(device, "metadata") ? "data,metadata" : "data";
	return field_true(device, "metadata") ? "metadata" : "nothing";
}

static void print_devices(const json_t *devices)
{
	struct libscols_table *table = TABLE(">DEVICE", "NAME", "STATE", "HOLDS", ">SIZE", ">USED", ">FREE", "CLASS");
	size_t index;
	json_t *device;
	json_array_foreach (devices, index, device) {
		table_cell(table, "%" PRIu64, field_number(device, "device"));
		table_cell(table, "%s", device_name(device));
		table_cell(table, "%s", field_text(device, "state"));
		table_cell(table, "%s", device_contents(device));
		table_cell(table, "%s", size_rounded(field_number(device, "size")).text);
		table_cell(table, "%s", size_rounded(field_number(device, "used")).text);
		table_cell(table, "%s", size_rounded(field_number(device, "free")).text);
		table_cell(table, "%s", field_text(device, "class"));
	}
	table_print(table);
	print_advice(devices);
}

int devices_show(struct client *client, bool json)
{
	json_t *devices = devices_fetch(client);
	if (!devices)
		return EXIT_FAILURE;
	devices_drop_private(devices);
	if (json)
		print_json(json_pack("{s:O}", "devices", devices));
	else
		print_devices(devices);
	json_decref(devices);
	return EXIT_SUCCESS;
}

static int run_list(const struct invocation *invocation, struct client *client, const char *operand)
{
	return devices_show(client, flag_given(invocation, "json"));
}

json_t *device_find(const json_t *devices, const char *word)
{
	char *end, *shown = name_escape(word);
	uint64_t number = strtoull(word, &end, 10);
	bool is_number = isdigit((unsigned char)*word) && !*end;
	struct file_identity identity = file_identify(word);
	json_t *device, *found = NULL;
	size_t index;
	json_array_foreach (devices, index, device) {
		bool same = *identity.text ? strcmp(identity.text, field_text(device, "identity")) == 0
					   : *shown && strcmp(shown, field_text(device, "name")) == 0;
		if (is_number ? number == field_number(device, "device") : same)
			found = device;
	}
	free(shown);
	return found;
}

json_t *device_find_operand(const json_t *devices, const char *word)
{
	char *shown = name_escape(word);
	json_t *device, *found = device_find(devices, word);
	size_t index;
	json_array_foreach (devices, index, device)
		if (!found && !strcmp(shown, device_name(device)) && !device_works(device))
			found = device;
	free(shown);
	return found;
}

json_t *device_find_working(const json_t *devices, const char *word)
{
	json_t *device = device_find_operand(devices, word);
	if (device_has_state(device, "lost"))
		complain(word, "this device was given up; if the disk still works, 'platterfs device add' brings back "
			       "the files that 'platterfs device lost' lists");
	else if (device_is_absent(device))
		complain(word,
			 "this device %s; check its cables, and take it in again with 'platterfs device add'; if it is "
			 "dead, 'platterfs device remove --missing MOUNT %" PRIu64 "' gives it up",
			 device_absence(device), field_number(device, "device"));
	else if (device)
		return device;
	else if (devices)
		complain(word, "is not a device of this volume; see 'platterfs device list'");
	return NULL;
}

static const char *role_of(const json_t *device)
{
	if (strcmp(field_text(device, "class"), "ssd") != 0)
		return "a hard disk, for file data";
	if (field_true(device, "data"))
		return "an SSD, and holds file data";
	return field_true(device, "metadata")
		       ? "an SSD, for metadata and a spare copy of small files"
		       : "an SSD, for a spare copy of small files: the metadata has SSDs enough, or does not fit";
}

json_int_t device_add_path(const struct invocation *invocation, struct client *client, const char *path, bool *returned)
{
	char *shown = name_escape(path);
	bool ssd = flag_given(invocation, "ssd"), told = ssd || flag_given(invocation, "hdd");
	json_t *reply =
		client_call(client, "device_add",
			    json_pack("{s:s, s:s, s:b, s:b, s:o*, s:o*}", "path", shown, "identity",
				      file_identify(path).text, "force", flag_given(invocation, "force"), "erase",
				      flag_given(invocation, "erase"), "ssd", told ? json_boolean(ssd) : NULL,
				      "unverified", flag_given(invocation, "unverified") ? json_true() : NULL));
	json_int_t number = reply ? (json_int_t)field_number(reply, "device") : -1;
	*returned = field_true(reply, "returned");
	if (*returned && field_set(field_object(reply, "member"), "catching_up"))
		printf("%s is device %" PRIu64 ", and is back with its files.\nIt had lost writes, so its data is now "
		       "checked in the background; 'platterfs status' will name any damaged file.\n",
		       shown, (uint64_t)number);
	else if (*returned)
		printf("%s is device %" PRIu64 ", and is back with its files.\n", shown, (uint64_t)number);
	else if (reply)
		printf("Added %s as device %" PRIu64 ".\nIt is %s.\n", shown, field_number(reply, "device"),
		       role_of(field_object(reply, "member")));
	free(shown);
	json_decref(reply);
	return number;
}

static int run_add(const struct invocation *invocation, struct client *client, const char *operand)
{
	char *path = realpath(operand, NULL);
	if (!path)
		return complain(operand, "%s", strerror(errno));
	json_t *devices = devices_fetch(client);
	int status = EXIT_FAILURE;
	const json_t *known = device_find(devices, path);
	if (known && !device_has_state(known, "failed") && !field_set(known, "came_back"))
		complain(operand, "is a device of this volume already");
	else if (devices && device_add_path(invocation, client, path, &(bool){false}) >= 0)
		status = devices_show(client, false);
	json_decref(devices);
	free(path);
	return status;
}

static int set_draining(struct client *client, const char *operand, bool draining)
{
	json_t *devices = devices_fetch(client), *device = device_find_working(devices, operand);
	bool done = device && client_order(client, "set_draining",
					   json_pack("{s:I, s:b}", "device", (json_int_t)field_number(device, "device"),
						     "draining", draining));
	json_decref(devices);
	return done ? devices_show(client, false) : EXIT_FAILURE;
}

static int run_drain(const struct invocation *invocation, struct client *client, const char *operand)
{
	return set_draining(client, operand, true);
}

static int run_activate(const struct invocation *invocation, struct client *client, const char *operand)
{
	return set_draining(client, operand, false);
}

static int run_offline(const struct invocation *invocation, struct client *client, const char *operand)
{
	json_t *devices = devices_fetch(client), *device = device_find_operand(devices, operand), *reply = NULL;
	if (device)
		reply = client_call(client, "device_offline",
				    json_pack("{s:I, s:b}", "device", (json_int_t)field_number(device, "device"),
					      "force", flag_given(invocation, "force")));
	else if (devices)
		complain(operand, "is not a device of this volume; see 'platterfs device list'");
	if (reply)
		printf("%s is offline. Nothing is written to it until 'platterfs device add' takes it in again.\n",
		       device_name(device));
	if (reply && field_true(device, "held"))
		puts("The kernel holds it, since it was named at mount, until the volume is unmounted.");
	int status = reply ? devices_show(client, false) : EXIT_FAILURE;
	json_decref(reply);
	json_decref(devices);
	return status;
}

static int run_balance(const struct invocation *invocation, struct client *client, const char *operand)
{
	struct moves moves = {.label = "Balancing"};
	moves_migrate(&moves, client, "balance_start", json_object());
	if (moves.failed)
		return EXIT_FAILURE;
	printf("%s %s.\n", moves.ended ? "Moved" : "Stopped after", size_rounded(moves.moved_bytes).text);
	int status = devices_show(client, false);
	return status ? status : moves_exit_status(&moves);
}

static const struct action {
	const char *name, *operands, *help;
	const char *flags; /* the names of those that it takes */
	int devices;	   /* how many it takes */
	int (*run)(const struct invocation *, struct client *, const char *operand);
} actions[] = {
	{"list", "MOUNT", "show the devices", "json", 0, run_list},
	{"add", "MOUNT DEVICE", "add a partition or image", "force erase unverified ssd hdd", 1, run_add},
	{"remove", "MOUNT DEVICE", "move everything off a device, and take it out", "missing", 1, run_remove},
	{"replace", "MOUNT OLD NEW", "add NEW, move all of OLD to it, and take OLD out", "force erase ssd hdd missing",
	 2, run_replace},
	{"drain", "MOUNT DEVICE", "put no new data on a device; nothing is moved", "", 1, run_drain},
	{"activate", "MOUNT DEVICE", "let it take new data again", "", 1, run_activate},
	{"offline", "MOUNT DEVICE", "set a device aside, untouched, until it is added again", "force", 1, run_offline},
	{"balance", "MOUNT", "move files until the devices are about equally full", "", 0, run_balance},
	{"lost", "PATH", "list the files with data on missing or lost devices", "json null", 0, run_lost},
};

static int run_action(const struct invocation *invocation, const struct action *action)
{
	for (const struct flag *flag = invocation->command->flags; flag->name; flag++)
		if (flag_given(invocation, flag->name) && !strstr(action->flags, flag->name))
			return complain_of_usage(invocation, "device %s takes no --%s", action->name, flag->name);
	if (flag_given(invocation, "ssd") && flag_given(invocation, "hdd"))
		return complain_of_usage(invocation, "give --ssd or --hdd, not both");
	/* --missing needs no device. */
	bool all = flag_given(invocation, "missing") && action->run == run_remove && invocation->operand_count == 2;
	int devices = all ? 0 : action->devices;
	if (invocation->operand_count != 2 + devices)
		return complain_of_usage(invocation, "device %s takes %s", action->name, action->operands);
	struct client client;
	if (!client_open(&client, invocation->operands[1]))
		return EXIT_FAILURE;
	int status = action->run == run_list || client_is_current(&client)
			     ? action->run(invocation, &client, devices ? invocation->operands[2] : NULL)
			     : EXIT_FAILURE;
	client_close(&client);
	return status;
}

static int run_device(const struct invocation *invocation)
{
	struct nearest nearest = {invocation->operands[0]};
	for (const struct action *action = actions; action < actions + COUNT_OF(actions); action++) {
		if (strcmp(action->name, invocation->operands[0]) == 0)
			return run_action(invocation, action);
		nearest_consider(&nearest, action->name);
	}
	return complain_of_usage(
		invocation, "the action is list, add, remove, replace, drain, activate, offline, balance or lost%s",
		nearest.hint);
}

static void explain_device(void)
{
	puts("\nActions:");
	for (const struct action *action = actions; action < actions + COUNT_OF(actions); action++)
		printf("  %-8s %-14s %s\n", action->name, action->operands, action->help);
	puts("\nA device of the volume is named by a path, or a number from the list.");
}

const struct subcommand device_command = {
	.name = "device",
	.operands = "ACTION MOUNT [DEVICE...]",
	.summary = "List, add, remove, replace and balance the disks of a volume",
	.flags = {{"json", 0, NULL, "list, lost: print JSON"},
		  {"null", '0', NULL, "lost: end each name with a zero byte, and do not escape it"},
		  {"force", 'f', NULL,
		   "add, replace: overwrite another filesystem, but never a member of this volume; "
		   "offline: even if some data has no other copy"},
		  {"erase", 0, NULL, "add, replace: overwrite even a member of this volume, destroying its files"},
		  {"unverified", 0, NULL, "add: take an outdated member back even with data that has no checksums"},
		  {"ssd", 0, NULL, "add, replace: take it for an SSD, whatever it says"},
		  {"hdd", 0, NULL, "add, replace: take it for a hard disk, whatever it says"},
		  {"missing", 0, NULL, "remove, replace: give up a missing or failed device, even if files are lost"}},
	.operands_min = 1,
	.operands_max = 4,
	.run = run_device,
	.explain = explain_device,
};
