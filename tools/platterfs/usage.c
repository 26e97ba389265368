/*
 * platterfs usage: walks the directories, and has the daemon add up the files of each. It keeps a page of entries for
 * each level, the totals of each subfolder, and a bit for each file with several names.
 */
#include "usage.h"
#include "device.h"
#include "moves.h"
#include "output.h"

#include "base/bitmap.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LEVELS_MAX = 4096, INODES_PER_BITMAP = 1024, NUMBERS_OF_USAGE = 7 };

struct usage_walk {
	struct usage_report report;
	dev_t volume;
	bool lists, one_copy, null;
	struct bytes path; /* of the entry at hand, with its NUL */
	struct map linked; /* of struct linked_inodes */
	bool failed;
};

struct linked_inodes {
	struct map_node node;
	uint64_t seen[INODES_PER_BITMAP / 64];
};

static bool is_first_link(struct usage_walk *walk, uint64_t inode)
{
	struct key key = {0, inode / INODES_PER_BITMAP};
	struct linked_inodes *inodes = HOLDER(map_find(&walk->linked, key), struct linked_inodes, node);
	if (!inodes) {
		inodes = allocate(sizeof(*inodes));
		map_insert(&walk->linked, &inodes->node, key);
	}
	uint64_t bit = inode % INODES_PER_BITMAP;
	bool first = !bitmap_test(inodes->seen, bit);
	bitmap_fill(inodes->seen, bit, bit + 1, true);
	return first;
}

static const char *path_of(const struct usage_walk *walk)
{
	return (const char *)walk->path.data;
}

/* Returns the length to go back to. */
static size_t enter(struct usage_walk *walk, const char *name)
{
	size_t before = walk->path.length--;
	if (*name && walk->path.data[before - 2] != '/')
		bytes_append(&walk->path, "/", 1);
	bytes_append(&walk->path, name, strlen(name) + 1);
	return before;
}

static void leave(struct usage_walk *walk, size_t length)
{
	walk->path.length = length;
	walk->path.data[length - 1] = 0;
}

/* The daemon sends the numbers of its struct file_totals, in blocks. */
static void add_usage(struct usage_walk *walk, struct amounts *sum, const json_t *usage)
{
	struct amounts amounts = {item_number(usage, 0), .lacking = item_number(usage, 5) * BLOCK_BYTES,
				  .pending = item_number(usage, 6) * BLOCK_BYTES};
	for (unsigned copies = 0; copies <= COPIES_MAX; copies++)
		amounts.by_copies[copies] = item_number(usage, 1 + copies) * BLOCK_BYTES;
	for (size_t index = NUMBERS_OF_USAGE; index < json_array_size(usage); index++) {
		const json_t *numbers = json_array_get(usage, index);
		struct disk_amounts *disk = &walk->report.disks[item_number(numbers, 0) % DEVICES_MAX];
		disk->files += item_number(numbers, 1);
		disk->bytes += item_number(numbers, 2) * BLOCK_BYTES;
		disk->sole_files += item_number(numbers, 3);
		disk->sole_bytes += item_number(numbers, 4) * BLOCK_BYTES;
		disk->cached_bytes += item_number(numbers, 5) * BLOCK_BYTES;
		amounts.stored += item_number(numbers, 2) * BLOCK_BYTES;
	}
	amounts_add(sum, &amounts);
	amounts_add(&walk->report.total, &amounts);
}

static void take_file(struct usage_walk *walk, const json_t *file, struct amounts *sum)
{
	const json_t *usage = field_list(file, "usage");
	if (!walk->lists && (!field_true(file, "linked") || is_first_link(walk, field_number(file, "inode"))))
		add_usage(walk, sum, usage);
	if (!walk->lists || (walk->one_copy && !item_number(usage, 1) && !item_number(usage, 2)))
		return;
	char *name = name_unescape(field_text(file, "name"));
	size_t length = enter(walk, name);
	print_path(path_of(walk), walk->null);
	leave(walk, length);
	free(name);
}

static void visit(struct usage_walk *walk, int descriptor, unsigned level, struct amounts *sum);

/* An entry may have gone or been replaced since it was listed, or have something mounted on it. Then it is left out. */
static void visit_entry(struct usage_walk *walk, int directory, const json_t *entry, unsigned level,
			struct amounts *sum)
{
	char *name = name_unescape(field_text(entry, "name"));
	size_t length = enter(walk, name);
	struct stat status;
	int descriptor = -1,
	    problem = fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) ? errno : 0;
	if (!problem && status.st_dev == walk->volume && status.st_ino == field_number(entry, "inode")) {
		descriptor = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		problem = descriptor < 0 ? errno : 0;
	}
	if (problem == EACCES)
		walk->report.hidden++;
	else if (problem && problem != ENOENT && problem != ELOOP && problem != ESTALE)
		walk->failed = complain(path_of(walk), "%s", strerror(problem));
	else if (descriptor >= 0 && level > LEVELS_MAX)
		walk->failed = complain(path_of(walk), "is more than %d levels down, and is left out", LEVELS_MAX);
	else if (descriptor >= 0)
		visit(walk, descriptor, level, sum);
	if (descriptor >= 0)
		close(descriptor);
	leave(walk, length);
	free(name);
}

static void visit_subfolder(struct usage_walk *walk, int directory, const json_t *entry)
{
	struct folder_amounts folder = {0};
	uint64_t hidden = walk->report.hidden;
	visit_entry(walk, directory, entry, 1, &folder.amounts);
	if (!folder.amounts.files && (walk->report.device || walk->report.hidden != hidden))
		return;
	folder.name = name_unescape(field_text(entry, "name"));
	bytes_append(&walk->report.folders, &folder, sizeof(folder));
}

static json_t *ask(struct usage_walk *walk, int descriptor, uint64_t next)
{
	struct client client = {.descriptor = descriptor, .path = path_of(walk), .harmless = -ESTALE};
	json_t *reply = client_call(&client, "usage",
				    json_pack("{s:I, s:b, s:O*}", "next", (json_int_t)next, "each", walk->lists,
					      "device", json_object_get(walk->report.device, "device")));
	walk->failed |= !reply && client.failure != client.harmless;
	return reply;
}

/* A directory or a regular file. */
static void visit(struct usage_walk *walk, int descriptor, unsigned level, struct amounts *sum)
{
	json_t *reply, *entry;
	size_t index;
	uint64_t next = 0;
	for (bool more = true; more && (reply = ask(walk, descriptor, next)); json_decref(reply)) {
		add_usage(walk, sum, field_list(reply, "usage"));
		json_array_foreach (field_list(reply, "files"), index, entry)
			take_file(walk, entry, sum);
		json_array_foreach (field_list(reply, "unsure"), index, entry)
			visit_entry(walk, descriptor, entry, level + 1, sum);
		json_array_foreach (field_list(reply, "directories"), index, entry) {
			if (level == 0 && !walk->lists)
				visit_subfolder(walk, descriptor, entry);
			else
				visit_entry(walk, descriptor, entry, level + 1, sum);
		}
		walk->report.metadata_disks = field_number(reply, "metadata_disks");
		next = field_number(reply, "next");
		more = field_true(reply, "more");
	}
}

/* Each level of the walk holds a descriptor. */
static void allow_descriptors(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static void count_kept(struct usage_walk *walk, struct client *client)
{
	json_t *hello = walk->lists || !S_ISDIR(client->status.st_mode) ? NULL : client_call(client, "hello", NULL);
	bool any = field_true(hello, "keeps");
	json_decref(hello);
	if (!any)
		return;
	struct moves moves = {0};
	client->harmless = -EPERM; /* from a PID namespace that the daemon cannot see */
	json_t *last = moves_follow(&moves, client, "undo_list", json_pack("{s:s}", "path", ""));
	walk->report.kept_files = field_number(last, "kept_files");
	walk->report.kept_bytes = field_number(last, "kept_bytes");
	walk->failed |= moves.failed;
	json_decref(last);
}

static void walk_and_report(const struct invocation *invocation, struct usage_walk *walk, struct client *client)
{
	struct usage_report *report = &walk->report;
	struct folder_amounts top = {0};
	allow_descriptors();
	walk->volume = client->status.st_dev;
	bytes_append(&walk->path, client->path, strlen(client->path) + 1);
	visit(walk, client->descriptor, 0, &top.amounts);
	count_kept(walk, client);
	if (top.amounts.files)
		bytes_append(&report->folders, &top, sizeof(top));
	if (walk->lists && report->hidden)
		complain(client->path, "left out, since you may not read them: %" PRIu64 " files and directories",
			 report->hidden);
	else if (flag_given(invocation, "json"))
		usage_print_json(report);
	else if (!walk->lists)
		usage_print_tables(report, flag_given(invocation, "all"));
	ARRAY_EACH (struct folder_amounts, folder, &report->folders)
		free(folder->name);
	bytes_free(&report->folders);
	bytes_free(&walk->path);
	map_free_nodes(&walk->linked);
}

static int run_usage(const struct invocation *invocation)
{
	struct usage_walk walk = {.report.path = invocation->operand_count ? invocation->operands[0] : ".",
				  .lists = flag_given(invocation, "list"),
				  .one_copy = flag_given(invocation, "one-copy"),
				  .null = flag_given(invocation, "null")};
	const char *device = flag_value(invocation, "device");
	if (!walk.lists && (walk.null || walk.one_copy))
		return complain_of_usage(invocation, "--%s needs --list", walk.null ? "null" : "one-copy");
	if (walk.lists && flag_given(invocation, "json"))
		return complain_of_usage(invocation, "--list prints no JSON; with -0 its names are safe for scripts");
	struct client client;
	if (!client_open(&client, walk.report.path))
		return EXIT_FAILURE;
	walk.report.devices = client_is_current(&client) ? devices_fetch(&client) : NULL;
	walk.report.device = device ? device_find_operand(walk.report.devices, device) : NULL;
	if (!walk.report.devices)
		walk.failed = true;
	else if (device && !walk.report.device)
		walk.failed = complain(device, "is not a device of this volume; see 'platterfs device list'");
	else
		walk_and_report(invocation, &walk, &client);
	json_decref(walk.report.devices);
	client_close(&client);
	return walk.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void explain_usage(void)
{
	puts("\nIt reads only metadata. What would be lost with a disk:\n"
	     "    platterfs usage --device /dev/sdb1 --list --one-copy /srv/data");
}

const struct subcommand usage_command = {
	.name = "usage",
	.operands = "[PATH]",
	.summary = "Show what uses the space, how many copies it has, and on which disks",
	.flags = {{"device", 'd', "DEVICE", "only the data that lies on this disk, by its number or path"},
		  {"all", 'a', NULL, "every subfolder, and not only the largest"},
		  {"json", 0, NULL, "print JSON"},
		  {"list", 'l', NULL, "name the files instead"},
		  {"one-copy", 0, NULL, "with --list, only those with data that has no second copy"},
		  {"null", '0', NULL, "with --list, end each name with NUL and escape nothing"}},
	.operands_max = 1,
	.run = run_usage,
	.explain = explain_usage,
};
