/* platterfs stripe --suggest and --apply. The daemon gives inode numbers, and the walk of the tree gives them names. */
#include "command.h"
#include "moves.h"
#include "output.h"

#include "base/text.h"

static int by_inode(const void *one, const void *other)
{
	return COMPARE(((const struct found_file *)one)->inode, ((const struct found_file *)other)->inode);
}

/* Lists the suggestion's files in `members`. False unless all are in the tree, which is sorted by inode. */
static bool find_members(const struct file_list *tree, const json_t *suggestion, struct file_list *members)
{
	const json_t *inodes = field_list(suggestion, "inodes");
	for (size_t index = 0; index < json_array_size(inodes); index++) {
		struct found_file key = {.inode = item_number(inodes, index)};
		const struct found_file *file = bsearch(&key, tree->files, tree->count, sizeof(key), by_inode);
		if (!file)
			return false;
		files_add(members, file->volume, file->path, &(struct stat){.st_ino = key.inode, .st_mode = S_IFREG},
			  false);
	}
	return true;
}

static void print_change(const char *what, double now, double after)
{
	printf("  %s: %s now, %s then (%s %s)\n", what, duration_rounded(now).text, duration_rounded(after).text,
	       after < now ? "saves" : "costs", duration_rounded(after < now ? now - after : after - now).text);
}

void print_read_times(const json_t *estimate)
{
	print_change("Reading all in turn, estimated", field_real(estimate, "together_seconds"),
		     field_real(estimate, "together_seconds_after"));
	print_change("Reading one alone, estimated", field_real(estimate, "alone_seconds"),
		     field_real(estimate, "alone_seconds_after"));
}

static void print_suggestion(const json_t *suggestion, const struct file_list *members)
{
	const char *advice = field_text(suggestion, "advice");
	struct setting_text unit = size_exact(field_number(suggestion, "stripe_unit"));
	if (strcmp(advice, "stripe") == 0)
		printf("Stripe these %zu files, which are read in turn, with --unit %s:\n", members->count, unit.text);
	else if (strcmp(advice, "separate") == 0)
		printf("Give a disk each to these %zu files, which are read together:\n", members->count);
	else
		printf("Make these %zu striped files contiguous, as they are read one at a time:\n", members->count);
	for (size_t index = 0; index < members->count; index++) {
		fputs("    ", stdout);
		print_path(members->files[index].path, false);
	}
	print_read_times(suggestion);
	fflush(stdout);
}

static json_t *describe_suggestion(json_t *suggestion, const struct file_list *members)
{
	json_t *files = json_array(), *described = json_copy(suggestion);
	for (size_t index = 0; index < members->count; index++) {
		json_t *file = json_object();
		set_json_path(file, members->files[index].path);
		json_array_append_new(files, file);
	}
	json_object_del(described, "inodes");
	json_object_set_new(described, "files", files);
	return described;
}

static int apply_suggestion(const json_t *suggestion, struct file_list *members)
{
	if (strcmp(field_text(suggestion, "advice"), "contiguous") == 0)
		return unstripe_files(members, &(struct moves){.label = "Moving"});
	/* A group's members go to different disks first, so striping also separates. */
	return stripe_files(members, field_number(suggestion, "stripe_unit"), 0);
}

static int go_through(const struct file_list *tree, json_t *suggestions, json_t *shown, bool apply, bool json)
{
	int status = EXIT_SUCCESS;
	for (size_t index = 0; index < json_array_size(suggestions) && tree->count && !status; index++) {
		json_t *suggestion = json_array_get(suggestions, index);
		struct file_list members = {0};
		if (find_members(tree, suggestion, &members)) {
			json_array_append_new(shown, describe_suggestion(suggestion, &members));
			if (!json)
				print_suggestion(suggestion, &members);
			status = apply ? apply_suggestion(suggestion, &members) : EXIT_SUCCESS;
		}
		files_free(&members);
	}
	return status;
}

int suggest_layouts(const char *path, bool apply, bool json)
{
	struct file_list tree = {0};
	struct volume *volume = files_volume(&tree, path);
	if (volume && !S_ISDIR(volume->client.status.st_mode))
		tree.failed = complain(path, "is not a directory; name one that holds the files");
	json_t *reply = tree.failed ? NULL : client_call(&volume->client, "suggest", NULL);
	if (!reply) {
		files_free(&tree);
		return EXIT_FAILURE;
	}
	json_t *suggestions = field_list(reply, "suggestions"), *shown = json_array();
	if (json_array_size(suggestions))
		files_collect(&tree, path);
	if (tree.count)
		qsort(tree.files, tree.count, sizeof(*tree.files), by_inode);
	int status = go_through(&tree, suggestions, shown, apply, json);
	if (json)
		print_json(json_pack("{s:O, s:b}", "suggestions", shown, "applied", apply && !status));
	else if (!json_array_size(shown))
		puts("Nothing to suggest: no other layout would speed up the recent reads enough to be worth a move.");
	else if (!status)
		puts(apply ? "Done." : "Add --apply to do this.");
	json_decref(shown);
	json_decref(reply);
	status = status ? status : tree.failed;
	files_free(&tree);
	return status;
}
