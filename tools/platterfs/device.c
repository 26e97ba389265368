/* platterfs device: finds the action, and lists, adds, removes and balances. */
#include "device.h"
#include "moves.h"
#include "output.h"

#include "base/nearest.h"
#include "base/text.h"
#include "disk/file.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The list of the request "devices", or NULL after it has complained. */
static json_t *fetch_devices(struct client *client)
{
	json_t *reply = client_call(client, "devices", NULL);
	json_t *devices = json_incref(field_list(reply, "devices"));
	json_decref(reply);
	return devices;
}

bool device_has_state(const json_t *device, const char *state)
{
	return strcmp(field_text(device, "state"), state) == 0;
}

static bool is_absent(const json_t *device)
{
	return device_has_state(device, "missing") || device_has_state(device, "failed");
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
	}
}

static void print_advice(const json_t *devices)
{
	size_t index, active = 0, mirrors = 0, missing = 0;
	uint64_t lost = 0;
	json_t *device;
	json_array_foreach (devices, index, device) {
		active += device_has_state(device, "active");
		bool away = is_absent(device);
		missing += away;
		mirrors += field_true(device, "metadata");
		lost += away || device_has_state(device, "lost") ? field_number(device, "used") : 0;
	}
	if (lost)
		printf("%s of data %s; 'platterfs device lost' lists the files that have no other copy.\n",
		       size_rounded(lost).text, missing ? "is on devices that are missing or have failed" : "is lost");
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

static int show_devices(struct client *client, bool json)
{
	json_t *devices = fetch_devices(client);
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
	return show_devices(client, flag_given(invocation, "json"));
}

/* The device that has this number, name or file; or NULL. */
static json_t *find_device(const json_t *devices, const char *word)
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

/* The same, or else the absent device that the list shows by this name. */
static json_t *find_operand(const json_t *devices, const char *word)
{
	char *shown = name_escape(word);
	json_t *device, *found = find_device(devices, word);
	size_t index;
	json_array_foreach (devices, index, device)
		if (!found && !strcmp(shown, device_name(device)) && is_absent(device))
			found = device;
	free(shown);
	return found;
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

/* Returns its number, or -1 after it has complained. */
static json_int_t add_disk(const struct invocation *invocation, struct client *client, const char *path)
{
	char *shown = name_escape(path);
	bool ssd = flag_given(invocation, "ssd"), told = ssd || flag_given(invocation, "hdd");
	json_t *reply = client_call(client, "device_add",
				    json_pack("{s:s, s:s, s:b, s:o*}", "path", shown, "identity",
					      file_identify(path).text, "force", flag_given(invocation, "force"), "ssd",
					      told ? json_boolean(ssd) : NULL));
	json_int_t number = reply ? (json_int_t)field_number(reply, "device") : -1;
	if (reply)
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
	json_t *devices = fetch_devices(client);
	int status = EXIT_FAILURE;
	const json_t *known = find_device(devices, path);
	if (known && !device_has_state(known, "failed"))
		complain(operand, "is a device of this volume already");
	else if (devices && add_disk(invocation, client, path) >= 0)
		status = show_devices(client, false);
	json_decref(devices);
	free(path);
	return status;
}

/* It takes over `heir`, which may be NULL. */
static int remove_device(struct client *client, const json_t *device, json_t *heir)
{
	const char *name = field_text(device, "name");
	struct moves moves = {.label = "Draining"};
	moves_migrate(&moves, client, "remove_start",
		      json_pack("{s:I, s:o*}", "device", (json_int_t)field_number(device, "device"), "heir", heir));
	if (moves.ended && moves.damaged_files)
		complain(NULL,
			 "%s stays in the volume, and takes no new data: damaged blocks could not be moved; delete the "
			 "files that platterfs "
			 "scrub names, and try again",
			 name);
	else if (!moves.ended && !moves.failed)
		printf("Stopped after %s; %s stays in the volume.\n", size_rounded(moves.moved_bytes).text, name);
	if (!moves.ended || moves.damaged_files)
		return moves_exit_status(&moves);
	printf("Removed %s, after moving %s. If fstab names it, change that.\n", name,
	       size_rounded(moves.moved_bytes).text);
	if (field_true(device, "held"))
		printf("The kernel holds %s, which was named at mount, until the volume is unmounted.\n", name);
	return EXIT_SUCCESS;
}

/* The top of the mount that the client's file is on; the caller frees it. */
static char *mount_point_of(const struct client *client)
{
	char *path = realpath(client->path, NULL);
	while (path && strcmp(path, "/") != 0) {
		char *copy = strdup(path), *parent = strdup(dirname(copy));
		struct stat status;
		bool inside = stat(parent, &status) == 0 && status.st_dev == client->status.st_dev;
		free(copy);
		free(inside ? path : parent);
		if (!inside)
			break;
		path = parent;
	}
	return path;
}

/* The daemon is writable by now. A remount keeps the atime flags by itself, and drops the others unless repeated. */
static bool remount_writable(const struct client *client)
{
	const unsigned long kept = ST_NOSUID | ST_NODEV | ST_NOEXEC | ST_SYNCHRONOUS;
	struct statvfs status;
	char *path = mount_point_of(client);
	bool done = path && statvfs(path, &status) == 0 &&
		    mount(NULL, path, NULL, MS_REMOUNT | (status.f_flag & kept), NULL) == 0;
	free(path);
	return done;
}

static int remove_missing(struct client *client)
{
	json_t *reply = client_call(client, "remove_missing", NULL);
	if (!reply)
		return EXIT_FAILURE;
	json_decref(reply);
	struct statvfs mount;
	if (fstatvfs(client->descriptor, &mount) < 0 || mount.f_flag & ST_RDONLY)
		puts(remount_writable(client)
			     ? "The volume is writable again."
			     : "The volume is writable again from its next mount; only root can remount it.");
	return show_devices(client, false);
}

/* The device that the operand names, if it is at work; or NULL after it has complained. */
static json_t *find_working(const json_t *devices, const char *operand)
{
	json_t *device = find_operand(devices, operand);
	if (device_has_state(device, "lost"))
		complain(operand, "this device is lost; it goes when the files of 'platterfs device lost' are deleted");
	else if (is_absent(device))
		complain(operand, "this device %s; 'platterfs device remove --missing' gives it up for good",
			 device_has_state(device, "failed") ? "has failed" : "is missing");
	else if (device)
		return device;
	else if (devices)
		complain(operand, "is not a device of this volume; see 'platterfs device list'");
	return NULL;
}

static int run_remove(const struct invocation *invocation, struct client *client, const char *operand)
{
	if (!operand)
		return remove_missing(client);
	json_t *devices = fetch_devices(client), *device = find_working(devices, operand);
	int status = device ? remove_device(client, device, NULL) : EXIT_FAILURE;
	json_decref(devices);
	return status;
}

/* Before it is overwritten. Whatever else is wrong with it is for the daemon to say. */
static bool is_large_enough(const char *path, const json_t *old)
{
	uint64_t needed =
		is_absent(old) ? field_number(old, "used")
			       : field_number(old, "size") - field_number(old, "free") - field_number(old, "bad_bytes");
	int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	off_t bytes = descriptor < 0 ? -1 : lseek(descriptor, 0, SEEK_END);
	if (descriptor >= 0)
		close(descriptor);
	if (bytes < 0 || (uint64_t)bytes >= needed)
		return true;
	complain(path, "is too small: it has %s, and %s holds %s", size_rounded((uint64_t)bytes).text, device_name(old),
		 size_rounded(needed).text);
	return false;
}

/* A new disk that is a member already is taken to be left from an attempt that was stopped. Returns as add_disk. */
static json_int_t prepare_heir(const struct invocation *invocation, struct client *client, const json_t *devices,
			       const json_t *old, const char *path)
{
	const json_t *member = find_device(devices, path);
	if (!member)
		return is_large_enough(path, old) ? add_disk(invocation, client, path) : -1;
	if (member != old && device_has_state(member, "active"))
		return (json_int_t)field_number(member, "device");
	complain(path, "%s", member == old ? "cannot replace itself" : "is a device of this volume that takes no data");
	return -1;
}

/* Giving a disk up cannot be undone, so it takes --missing if that costs data, or another absent disk. */
static bool may_give_up(const struct invocation *invocation, struct client *client, const json_t *devices,
			const json_t *old, const char *path)
{
	size_t index, absent = 0;
	json_t *device;
	json_array_foreach (devices, index, device)
		absent += is_absent(device);
	json_int_t lost = flag_given(invocation, "missing") ? 0 : count_lost_bytes(client);
	if (lost < 0 || flag_given(invocation, "missing") || (!lost && absent == 1))
		return lost == 0;
	char *name = device_describe(old), *mount = name_escape(client->path), *new = name_escape(path);
	complain(NULL,
		 "%s %s, and %s; list the files to restore with 'platterfs device lost %s', and give up all absent "
		 "devices for good with 'platterfs device replace --missing %s %" PRIu64 " %s'",
		 name, device_has_state(old, "failed") ? "has failed" : "is missing",
		 lost ? "some data has no other copy" : "another device is absent too", mount, mount,
		 field_number(old, "device"), new);
	free(name);
	free(mount);
	free(new);
	return false;
}

/* The new disk comes first, so that the old one is not given up for one that is refused. */
static int replace_absent(const struct invocation *invocation, struct client *client, const json_t *devices,
			  const json_t *old, const char *path)
{
	json_int_t heir = may_give_up(invocation, client, devices, old, path)
				  ? prepare_heir(invocation, client, devices, old, path)
				  : -1;
	if (heir < 0)
		return EXIT_FAILURE;
	/* It was the old one, which is back. */
	if ((uint64_t)heir == field_number(old, "device"))
		return show_devices(client, false);
	int status = remove_missing(client);
	if (!status)
		puts("Lost copies are rebuilt in the background; 'platterfs protect' waits for that.");
	return status;
}

static int run_replace(const struct invocation *invocation, struct client *client, const char *operand)
{
	char *path = realpath(invocation->operands[3], NULL);
	if (!path)
		return complain(invocation->operands[3], "%s", strerror(errno));
	json_t *devices = fetch_devices(client), *old = find_operand(devices, operand);
	int status = EXIT_FAILURE;
	if (is_absent(old)) {
		status = replace_absent(invocation, client, devices, old, path);
	} else if (find_working(devices, operand)) {
		json_int_t heir = prepare_heir(invocation, client, devices, old, path);
		status = heir < 0 ? EXIT_FAILURE : remove_device(client, old, json_integer(heir));
	}
	json_decref(devices);
	free(path);
	return status;
}

static int set_draining(struct client *client, const char *operand, bool draining)
{
	json_t *devices = fetch_devices(client), *device = find_working(devices, operand);
	json_t *reply =
		device ? client_call(client, "set_draining",
				     json_pack("{s:I, s:b}", "device", (json_int_t)field_number(device, "device"),
					       "draining", draining))
		       : NULL;
	int status = reply ? show_devices(client, false) : EXIT_FAILURE;
	json_decref(reply);
	json_decref(devices);
	return status;
}

static int run_drain(const struct invocation *invocation, struct client *client, const char *operand)
{
	return set_draining(client, operand, true);
}

static int run_activate(const struct invocation *invocation, struct client *client, const char *operand)
{
	return set_draining(client, operand, false);
}

static int run_balance(const struct invocation *invocation, struct client *client, const char *operand)
{
	struct moves moves = {.label = "Balancing"};
	moves_migrate(&moves, client, "balance_start", NULL);
	if (moves.damaged_files)
		complain(client->path, "damaged blocks could not be moved; platterfs scrub names the files");
	if (moves.failed)
		return EXIT_FAILURE;
	printf("%s %s.\n", moves.ended ? "Moved" : "Stopped after", size_rounded(moves.moved_bytes).text);
	int status = show_devices(client, false);
	return status ? status : moves_exit_status(&moves);
}

static const struct action {
	const char *name, *operands, *help;
	const char *flags; /* the names of those that it takes */
	int devices;	   /* how many it takes */
	int (*run)(const struct invocation *, struct client *, const char *operand);
} actions[] = {
	{"list", "MOUNT", "show the devices", "json", 0, run_list},
	{"add", "MOUNT DEVICE", "add a partition or image", "force ssd hdd", 1, run_add},
	{"remove", "MOUNT DEVICE", "move everything off a device, and take it out", "missing", 1, run_remove},
	{"replace", "MOUNT OLD NEW", "add NEW, move all of OLD to it, and take OLD out", "force ssd hdd missing", 2,
	 run_replace},
	{"drain", "MOUNT DEVICE", "put no new data on a device; nothing is moved", "", 1, run_drain},
	{"activate", "MOUNT DEVICE", "let it take new data again", "", 1, run_activate},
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
	bool missing = flag_given(invocation, "missing") && action->run == run_remove;
	int devices = missing ? 0 : action->devices;
	if (invocation->operand_count != 2 + devices)
		return complain_of_usage(invocation, "device %s takes %s", action->name,
					 missing ? "MOUNT alone with --missing" : action->operands);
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
	return complain_of_usage(invocation,
				 "the action is list, add, remove, replace, drain, activate, balance or lost%s",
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
		  {"force", 'f', NULL, "add, replace: overwrite a filesystem or other signature"},
		  {"ssd", 0, NULL, "add, replace: take it for an SSD, whatever it says"},
		  {"hdd", 0, NULL, "add, replace: take it for a hard disk, whatever it says"},
		  {"missing", 0, NULL, "remove, replace: give up the missing devices for good, with their data"}},
	.operands_min = 1,
	.operands_max = 4,
	.run = run_device,
	.explain = explain_device,
};
