/* platterfs stripe: makes files a stripe group. */
#include "command.h"
#include "moves.h"
#include "output.h"

#include "base/text.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define UNIT_BYTES_MAX (STRIPE_UNIT_BLOCKS_MAX * BLOCK_BYTES)

static uint64_t bytes_lacking(const struct stat *status, uint64_t size)
{
	return size - MIN(size, (uint64_t)status->st_blocks * S_BLKSIZE);
}

static bool preallocate(const char *path, uint64_t first, uint64_t end, uint64_t size)
{
	struct stat status;
	if (stat(path, &status) == 0 && (uint64_t)status.st_size >= size && !bytes_lacking(&status, size))
		return true;
	int descriptor = open(path, O_WRONLY | O_CLOEXEC);
	bool done = descriptor >= 0 && fallocate(descriptor, 0, (off_t)first, (off_t)(end - first)) == 0;
	if (!done)
		complain(path, "cannot preallocate %s: %s", size_rounded(size).text, strerror(errno));
	if (descriptor >= 0)
		close(descriptor);
	return done;
}

/* A stretch of the disk at a time, because the daemon caches the free space of only so much. */
static bool preallocate_all(const struct file_list *list, uint64_t size)
{
	uint64_t step = round_up(32 * GIB / list->count, BLOCK_BYTES);
	for (uint64_t first = 0; first < size; first += step)
		for (size_t index = 0; index < list->count; index++)
			if (!preallocate(list->files[index].path, first, MIN(first + step, size), size))
				return false;
	return true;
}

static int interleave(struct file_list *list)
{
	struct moves moves = {.label = "Striping"};
	catch_interrupts();
	moves_repair(&moves, list, true);
	files_survey(list);
	bool scattered = false;
	for (size_t index = 0; index < list->count; index++)
		scattered |= list->files[index].figures.needs_repair;
	if (moves.stopped)
		complain(NULL, "stopped; the same command goes on from here");
	else if (scattered && !moves.failed)
		complain(NULL, "note: the group is not in one piece; if free space is scattered, run defrag --compact");
	return list->failed ? EXIT_FAILURE : moves_exit_status(&moves);
}

int stripe_files(struct file_list *list, uint64_t unit_bytes, uint64_t size)
{
	struct client *client = &list->files[0].volume->client;
	json_t *inodes = json_array();
	bool had_data = false;
	uint64_t lacking = 0;
	for (size_t index = 0; index < list->count; index++) {
		struct stat status;
		bool found = stat(list->files[index].path, &status) == 0;
		had_data |= found && status.st_blocks;
		lacking += found ? MIN(bytes_lacking(&status, size), INT64_MAX - lacking) : 0;
		json_array_append_new(inodes, json_integer((json_int_t)list->files[index].inode));
	}
	json_t *reply = client_try(client, "stripe",
				   json_pack("{s:o, s:I, s:I}", "inodes", inodes, "unit", (json_int_t)unit_bytes,
					     "lacking", (json_int_t)lacking));
	if (!reply)
		return complain(NULL, "%s", client->error.text);
	json_decref(reply);
	if (!preallocate_all(list, size))
		return EXIT_FAILURE;
	if (fsync(client->descriptor) != 0)
		return complain(client->path, "%s", strerror(errno));
	if (!had_data)
		return EXIT_SUCCESS;
	files_survey(list);
	return interleave(list);
}

/* The volume of a member, or of its directory if it is missing. NULL after it has complained. */
static struct volume *check_member(struct file_list *list, const char *path, uint64_t size, uint64_t *lacking)
{
	struct stat status = {0};
	bool exists = stat(path, &status) == 0;
	if (exists ? !S_ISREG(status.st_mode) : errno != ENOENT) {
		complain(path, "%s",
			 exists ? "is not a regular file; platterfs layout stripes a directory" : strerror(errno));
		return NULL;
	}
	char *copy = text_copy(path);
	struct volume *volume = files_volume(list, exists ? path : dirname(copy));
	free(copy);
	*lacking += MIN(bytes_lacking(&status, size), UINT64_MAX - *lacking);
	if (!volume)
		return NULL;
	if (list->volumes.count > 1)
		complain(path, "is on another volume than the files before it");
	else if (exists && !volume->client.administrator && status.st_uid != geteuid())
		complain(path, "only its owner or root may stripe it");
	else
		return volume;
	return NULL;
}

/* Everything that can be known before the first file is made. */
static struct volume *check_members(struct file_list *list, const struct invocation *invocation, uint64_t size)
{
	struct volume *volume = NULL;
	uint64_t lacking = 0;
	for (int index = 0; index < invocation->operand_count; index++)
		if (!(volume = check_member(list, invocation->operands[index], size, &lacking)))
			return NULL;
	struct statvfs space;
	if (!volume || fstatvfs(volume->client.descriptor, &space) != 0 || lacking <= space.f_bavail * space.f_frsize)
		return volume;
	complain(NULL, "the files need %s more, but only %s is free; give a smaller --size", size_rounded(lacking).text,
		 size_rounded(space.f_bavail * space.f_frsize).text);
	return NULL;
}

static bool add_member(struct file_list *list, struct volume *volume, const char *path, bool *created)
{
	struct stat status;
	*created = stat(path, &status) != 0 && mknod(path, S_IFREG | DEFFILEMODE, 0) == 0;
	int cause = errno;
	if (stat(path, &status) != 0) {
		complain(path, "cannot create it: %s", strerror(*created ? errno : cause));
		return false;
	}
	files_add(list, volume, path, &status, true);
	if (list->files[list->count - 1].repeat)
		complain(path, "is named twice; each member must be a different file");
	return !list->files[list->count - 1].repeat;
}

static int stripe_operands(const struct invocation *invocation, uint64_t unit_bytes, uint64_t size)
{
	struct file_list list = {0};
	bool *created = allocate((size_t)invocation->operand_count * sizeof(*created));
	struct volume *volume = check_members(&list, invocation, size);
	bool ready = volume != NULL;
	for (int index = 0; ready && index < invocation->operand_count; index++)
		ready = add_member(&list, volume, invocation->operands[index], &created[index]);
	int status = ready ? stripe_files(&list, unit_bytes, size) : EXIT_FAILURE;
	for (int index = 0; status == EXIT_FAILURE && index < invocation->operand_count; index++)
		if (created[index])
			unlink(invocation->operands[index]);
	for (int index = 0; status != EXIT_FAILURE && index < invocation->operand_count; index++)
		if (created[index])
			complain(invocation->operands[index], "note: it did not exist, and was created");
	free(created);
	files_free(&list);
	return status;
}

static void print_price(const json_t *price, int files)
{
	printf("Striping these %d files in units of %s would", files,
	       size_exact(field_number(price, "stripe_unit")).text);
	if (field_number(price, "created"))
		printf(" create %" PRIu64 " of them, and", field_number(price, "created"));
	if (field_number(price, "move_bytes"))
		printf(" move %s, in about %s on idle disks.\n", size_rounded(field_number(price, "move_bytes")).text,
		       duration_rounded(field_real(price, "move_seconds")).text);
	else
		puts(" move no data.");
	if (!field_true(price, "fits"))
		puts("  There is too little free space in one piece for that; free some, or run defrag --compact.");
	else if (field_number(price, "move_bytes"))
		print_read_times(price);
}

static int price_operands(const struct invocation *invocation, uint64_t unit_bytes, uint64_t size)
{
	struct file_list list = {0};
	struct volume *volume = check_members(&list, invocation, size);
	json_t *inodes = json_array(), *price = NULL;
	for (int index = 0; volume && index < invocation->operand_count; index++) {
		struct stat status;
		if (stat(invocation->operands[index], &status) == 0)
			json_array_append_new(inodes, json_integer((json_int_t)status.st_ino));
	}
	if (volume)
		price = client_call(&volume->client, "stripe_price",
				    json_pack("{s:O, s:I}", "inodes", inodes, "unit", (json_int_t)unit_bytes));
	json_object_set_new(price, "created",
			    json_integer(invocation->operand_count - (json_int_t)json_array_size(inodes)));
	if (price && flag_given(invocation, "json"))
		print_json(json_incref(price));
	else if (price)
		print_price(price, invocation->operand_count);
	int status = price ? EXIT_SUCCESS : EXIT_FAILURE;
	json_decref(price);
	json_decref(inodes);
	files_free(&list);
	return status;
}

static int run_stripe(const struct invocation *invocation)
{
	bool apply = flag_given(invocation, "apply"), dry_run = flag_given(invocation, "dry-run");
	if (apply || flag_given(invocation, "suggest")) {
		if (invocation->operand_count != 1 || flag_given(invocation, "unit") || flag_given(invocation, "size"))
			return complain_of_usage(invocation, "--suggest and --apply take one directory, and no sizes");
		return suggest_layouts(invocation->operands[0], apply && !dry_run, flag_given(invocation, "json"));
	}
	uint64_t unit_bytes = 0, size = 0;
	if (!flag_size(invocation, "unit", &unit_bytes) || !flag_size(invocation, "size", &size))
		return EXIT_USAGE;
	if (flag_given(invocation, "json") && !dry_run)
		return complain_of_usage(invocation, "--json goes with --suggest or --dry-run");
	if (!unit_bytes || unit_bytes > UNIT_BYTES_MAX)
		return complain_of_usage(invocation, "give --unit, from 1 byte to %s", size_exact(UNIT_BYTES_MAX).text);
	if (invocation->operand_count < 2 || invocation->operand_count > GROUP_WIDTH_MAX)
		return complain_of_usage(invocation, "a group has 2 to %d files, not %d", GROUP_WIDTH_MAX,
					 invocation->operand_count);
	return (dry_run ? price_operands : stripe_operands)(invocation, unit_bytes, size);
}

const struct subcommand stripe_command = {
	.name = "stripe",
	.operands = "FILE... | --suggest DIRECTORY",
	.summary = "Interleave files that are read in turn",
	.flags =
		{
			{"unit", 'u', "SIZE", "how much of each file is read at a time"},
			{"size", 's', "SIZE", "preallocate each file to this size"},
			{"dry-run", 'n', NULL, "change nothing, and say what the move would cost and gain"},
			{"suggest", 0, NULL, "list files below DIRECTORY that were read in turn lately"},
			{"apply", 0, NULL, "carry those suggestions out"},
			{"json", 0, NULL, "print the suggestions or the price as JSON"},
		},
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.run = run_stripe,
};
