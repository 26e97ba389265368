/* platterfs device remove and replace. A disk is given up only if the user has named it or agreed. */
#include "device.h"
#include "moves.h"
#include "output.h"
#include "status.h"

#include "base/text.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct removal {
	struct moves moves;
	bool unerased; /* blocks were given up */
};

static void note_unerased(struct moves *moves, json_t *reply)
{
	CONTAINER_OF(moves, struct removal, moves)->unerased |= field_set(reply, "unerased");
}

/* The list of damaged files has them even if an earlier run of the command gave their blocks up. */
static int report_losses(struct client *client, const json_t *device)
{
	json_t *status = client_call(client, "status", json_pack("{s:b}", "recount", false)), *file;
	size_t index;
	puts("Some blocks could not be read, and are given up. They give an I/O error until they are overwritten.\n"
	     "Restore these files from a backup:");
	json_array_foreach (field_list(status, "damaged_files"), index, file) {
		if (!json_equal(json_object_get(file, "device"), json_object_get(device, "device")))
			continue;
		if (*field_text(file, "path"))
			printf("  %s", field_text(file, "path"));
		else
			printf("  inode %" PRIu64, field_number(file, "inode"));
		printf(" (%s)\n", size_rounded(field_number(file, "bytes")).text);
	}
	if (field_true(status, "more_damaged_files"))
		puts("  and more, which the system log names");
	printf("%s was not erased, in case a recovery service can read more. Disconnect it before the next mount.\n",
	       field_text(device, "name"));
	json_decref(status);
	return EXIT_DAMAGED;
}

/* It takes over `heir`, which may be NULL. */
static int remove_device(struct client *client, const json_t *device, json_t *heir)
{
	const char *name = field_text(device, "name");
	struct removal removal = {{.label = "Draining", .take = note_unerased}};
	moves_migrate(&removal.moves, client, "remove_start",
		      json_pack("{s:I, s:o*}", "device", (json_int_t)field_number(device, "device"), "heir", heir));
	struct moves moves = removal.moves;
	if (!moves.ended && !moves.failed)
		printf("Stopped after %s; %s stays in the volume.\n", size_rounded(moves.moved_bytes).text, name);
	if (!moves.ended)
		return moves_exit_status(&moves);
	printf("Removed %s, after moving %s. If fstab names it, change that.\n", name,
	       size_rounded(moves.moved_bytes).text);
	if (field_true(device, "held"))
		printf("The kernel holds %s, which was named at mount, until the volume is unmounted.\n", name);
	return removal.unerased ? report_losses(client, device) : EXIT_SUCCESS;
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

/* `chosen` has a bit for each device. */
static int give_up(struct client *client, uint64_t chosen)
{
	if (!client_order(client, "remove_missing", json_pack("{s:I}", "devices", (json_int_t)chosen)))
		return EXIT_FAILURE;
	struct statvfs mount;
	if (fstatvfs(client->descriptor, &mount) < 0 || mount.f_flag & ST_RDONLY)
		puts(remount_writable(client)
			     ? "The volume is writable again."
			     : "The volume is writable again from its next mount; only root can remount it.");
	return devices_show(client, false);
}

static uint64_t bit_of(const json_t *device)
{
	return UINT64_C(1) << field_number(device, "device");
}

/* Says which devices are to be given up and what that costs. On a terminal it then asks. */
static bool confirm(const struct client *client, const json_t *devices, uint64_t chosen, uint64_t lost_bytes)
{
	size_t index;
	json_t *device;
	json_array_foreach (devices, index, device) {
		char *name = device_describe(device);
		if (device_is_absent(device))
			printf("%s %s, and %s.\n", name, device_absence(device),
			       chosen & bit_of(device) ? "will be given up" : "stays a member");
		free(name);
	}
	char *mount = shell_quote(client->path), answer[16];
	if (lost_bytes)
		printf("%s of data has no copy on a working disk, and is lost unless its disk returns.\n"
		       "'platterfs device lost %s' lists the files. Keep the disk, and do not delete them while there "
		       "is hope.\n",
		       size_rounded(lost_bytes).text, mount);
	else
		puts("No file is lost: all data has a copy on a working disk.");
	free(mount);
	if (!isatty(STDIN_FILENO))
		return true;
	(void)fflush(stdout);
	(void)fputs("Go on? [y/N] ", stderr);
	bool agreed = fgets(answer, sizeof(answer), stdin) && rpmatch(answer) == 1;
	if (!agreed)
		complain(NULL, "nothing was changed");
	return agreed;
}

/* Gives up the named device, or else those that are absent in `devices`: one that fails from now on is not meant. */
static int remove_absent(struct client *client, const json_t *devices, const char *operand)
{
	const json_t *named = operand ? device_find_operand(devices, operand) : NULL;
	uint64_t chosen = 0;
	size_t index;
	json_t *device;
	json_array_foreach (devices, index, device)
		chosen |= device_is_absent(device) && (!operand || device == named) ? bit_of(device) : 0;
	json_int_t lost = count_lost_bytes(client);
	if (lost < 0)
		return EXIT_FAILURE;
	if (!chosen && operand)
		return complain(operand, "is no missing or failed device of this volume; see 'platterfs device list'");
	if (!chosen)
		return complain(client->path, "no device is missing");
	return confirm(client, devices, chosen, (uint64_t)lost) ? give_up(client, chosen) : EXIT_FAILURE;
}

int run_remove(const struct invocation *invocation, struct client *client, const char *operand)
{
	json_t *devices = devices_fetch(client), *device;
	int status = EXIT_FAILURE;
	if (devices && flag_given(invocation, "missing"))
		status = remove_absent(client, devices, operand);
	else if (devices && (device = device_find_working(devices, operand)))
		status = remove_device(client, device, NULL);
	json_decref(devices);
	return status;
}

/* Before it is overwritten. Whatever else is wrong with it is for the daemon to say. */
static bool is_large_enough(const char *path, const json_t *old)
{
	uint64_t needed = !device_works(old) ? field_number(old, "used")
					     : field_number(old, "size") - field_number(old, "free") -
						       field_number(old, "bad_bytes");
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

/*
 * Adds the new disk, and returns its number; or -1 after it has complained. A new disk that is a working member already
 * is taken to be left from an attempt that was stopped.
 */
static json_int_t prepare_heir(const struct invocation *invocation, struct client *client, const json_t *devices,
			       const json_t *old, const char *path)
{
	const json_t *member = device_find(devices, path);
	if (member && member != old && device_has_state(member, "active"))
		return (json_int_t)field_number(member, "device");
	if (member) {
		complain(path, "%s",
			 member == old ? "cannot replace itself" : "is a device of this volume that takes no data");
		return -1;
	}
	bool returned = false;
	json_int_t heir = is_large_enough(path, old) ? device_add_path(invocation, client, path, &returned) : -1;
	if (!returned || (uint64_t)heir == field_number(old, "device"))
		return heir;
	complain(path, "is no new disk, but a member that was away; nothing was replaced");
	return -1;
}

/* Without --missing, a disk is given up only while all data has a copy on a working disk. */
static bool loses_nothing(struct client *client, const json_t *old, const char *path)
{
	json_int_t lost = count_lost_bytes(client);
	if (lost <= 0)
		return lost == 0;
	char *name = device_describe(old), *mount = shell_quote(client->path), *new = shell_quote(path);
	complain(NULL,
		 "%s %s, and %s of data has no copy on a working disk; check the cables of every disk that is away; "
		 "'platterfs device lost %s' lists the files, and 'platterfs device replace --missing %s %" PRIu64
		 " %s' goes on without them",
		 name, device_absence(old), size_rounded((uint64_t)lost).text, mount, mount,
		 field_number(old, "device"), new);
	free(name);
	free(mount);
	free(new);
	return false;
}

static int finish_replacing(struct client *client)
{
	puts("Waiting while the copies are rebuilt. After Ctrl-C that goes on in the background.");
	(void)fflush(stdout);
	int status = await_copies(client);
	if (!status)
		puts("The disk is replaced, and no file lacks a copy.");
	return status;
}

/* The new disk is added first, so that the old one is not given up for a disk that is refused. */
static int replace_absent(const struct invocation *invocation, struct client *client, const json_t *devices,
			  const json_t *old, const char *path)
{
	bool accepts_loss = flag_given(invocation, "missing");
	json_int_t lost = accepts_loss ? count_lost_bytes(client) : 0;
	if (lost < 0 ||
	    !(accepts_loss ? confirm(client, devices, bit_of(old), (uint64_t)lost) : loses_nothing(client, old, path)))
		return EXIT_FAILURE;
	json_int_t heir = prepare_heir(invocation, client, devices, old, path);
	if (heir < 0)
		return EXIT_FAILURE;
	if ((uint64_t)heir == field_number(old, "device"))
		return devices_show(client, false); /* the old disk itself is back */
	/* Adding writes to every member, and may have shown that a second one has failed. */
	if (!accepts_loss && !loses_nothing(client, old, path))
		return EXIT_FAILURE;
	int status = give_up(client, bit_of(old));
	return status ? status : finish_replacing(client);
}

int run_replace(const struct invocation *invocation, struct client *client, const char *operand)
{
	char *path = realpath(invocation->operands[3], NULL);
	if (!path)
		return complain(invocation->operands[3], "%s", strerror(errno));
	json_t *devices = devices_fetch(client), *old = device_find_operand(devices, operand);
	int status = EXIT_FAILURE;
	if (device_is_absent(old)) {
		status = replace_absent(invocation, client, devices, old, path);
	} else if (device_has_state(old, "lost")) {
		status = prepare_heir(invocation, client, devices, old, path) < 0 ? EXIT_FAILURE
										  : finish_replacing(client);
	} else if (device_find_working(devices, operand)) {
		json_int_t heir = prepare_heir(invocation, client, devices, old, path);
		status = heir < 0 ? EXIT_FAILURE : remove_device(client, old, json_integer(heir));
	}
	json_decref(devices);
	free(path);
	return status;
}
