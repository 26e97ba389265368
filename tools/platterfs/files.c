#include "files.h"
#include "command.h"
#include "output.h"

#include <fts.h>
#include <libgen.h>

enum { SURVEYED_AT_ONCE = 1024 };
/* Each entry costs fts and us as much as its depth. No path that the kernel takes is even half as deep as this. */
enum { LEVELS_MAX = 4096 };

/* An owner may be unable to read the file itself. Its directory serves as well. */
static bool open_volume(struct volume *volume, const char *path, const struct stat *status)
{
	volume->path = text_copy(path);
	if (client_try_open(&volume->client, volume->path))
		return true;
	struct client first = volume->client;
	if (first.failure == -EACCES && S_ISREG(status->st_mode) &&
	    client_try_open(&volume->client, dirname(volume->path)) && volume->client.status.st_dev == status->st_dev)
		return true;
	client_close(&volume->client);
	complain(path, "%s", first.error.text);
	free(volume->path);
	return false;
}

static void make_room(struct file_list *list)
{
	if (list->count < list->capacity)
		return;
	list->capacity = MAX(2 * list->capacity, 64);
	list->files = reallocate(list->files, list->capacity * sizeof(*list->files));
}

struct volume *files_volume(struct file_list *list, const char *path)
{
	make_room(list); /* Loops over a list that stays empty must not compute with a null pointer. */
	struct stat status = {0};
	bool known = stat(path, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
	LIST_EACH (struct volume, volume, &list->volumes, link)
		if (known && volume->client.status.st_dev == status.st_dev)
			return volume;
	struct volume *volume = allocate(sizeof(*volume));
	if (open_volume(volume, path, &status)) {
		list_append(&list->volumes, &volume->link);
		return volume;
	}
	free(volume);
	list->failed = true;
	return NULL;
}

void files_add(struct file_list *list, struct volume *volume, const char *path, const struct stat *status, bool named)
{
	make_room(list);
	list->files[list->count++] = (struct found_file){
		.path = text_copy(path),
		.volume = volume,
		.inode = status->st_ino,
		.regular = S_ISREG(status->st_mode),
		.named = named,
		.repeat = number_set_holds(&volume->linked, status->st_ino),
	};
	if (status->st_nlink > 1 || named)
		number_set_add(&volume->linked, status->st_ino);
}

static void visit(struct file_list *list, struct volume *volume, FTSENT *entry)
{
	if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
		/* It may have gone, or been replaced, since its directory was read. */
		if (entry->fts_errno != ENOENT && entry->fts_errno != ENOTDIR)
			list->failed = complain(entry->fts_path, "%s", strerror(entry->fts_errno));
		return;
	}
	entry->fts_parent->fts_number++;
	bool leaf = entry->fts_info == FTS_DP ? entry->fts_number == 0 : entry->fts_info != FTS_D;
	bool wanted = list->all_leaves ? leaf : entry->fts_info == FTS_F;
	if (wanted && entry->fts_statp->st_dev == volume->client.status.st_dev)
		files_add(list, volume, entry->fts_path, entry->fts_statp, entry->fts_level == FTS_ROOTLEVEL);
	list->has_directory |= entry->fts_info == FTS_D;
}

void files_collect(struct file_list *list, const char *path)
{
	struct volume *volume = files_volume(list, path);
	if (!volume)
		return;
	char *roots[] = {text_copy(path), NULL};
	FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_XDEV, NULL);
	if (!tree)
		list->failed = complain(path, "%s", strerror(errno));
	bool too_deep = false;
	for (FTSENT *entry; tree && !interrupted() && (entry = fts_read(tree));) {
		if (entry->fts_level <= LEVELS_MAX) {
			visit(list, volume, entry);
			continue;
		}
		fts_set(tree, entry, FTS_SKIP);
		entry->fts_parent->fts_number++;
		if (!too_deep)
			list->failed = complain(path, "what lies more than %d levels below it is left out", LEVELS_MAX);
		too_deep = true;
	}
	if (tree)
		fts_close(tree);
	free(roots[0]);
}

static json_t *call_on_file(const struct found_file *file, const char *request, json_t *arguments)
{
	struct client client;
	if (!client_open(&client, file->path)) {
		json_decref(arguments);
		return NULL;
	}
	json_t *reply = client_call(&client, request, arguments);
	client_close(&client);
	return reply;
}

json_t *file_call(const struct found_file *file, const char *request, json_t *arguments)
{
	struct client *client = &file->volume->client;
	json_t *reply = client_try(client, request, json_copy(arguments));
	if (!reply && client->failure == -EACCES)
		return call_on_file(file, request, arguments);
	if (!reply)
		complain(file->path, "%s", client->error.text);
	json_decref(arguments);
	return reply;
}

static struct figures figures_of(const json_t *report)
{
	return (struct figures){
		.size = field_number(report, "size"),
		.allocated = field_number(report, "allocated"),
		.fragments = field_number(report, "fragments"),
		.best_fragments = field_number(report, "best_fragments"),
		.read_seconds = field_real(report, "read_seconds"),
		.repaired_read_seconds = field_real(report, "repaired_read_seconds"),
		.address = field_number(report, "address"),
		.group = field_number(report, "group"),
		.copy = field_number(report, "copy"),
		.stripe_unit = field_number(report, "stripe_unit"),
		.needs_repair = field_true(report, "needs_repair"),
		.imperfect = field_true(report, "imperfect"),
		.fixed = field_true(report, "fixed"),
		.owned = field_true(report, "owned"),
	};
}

static int failure_of(const json_t *report)
{
	return field_given(report, "failure") ? (int)field_number(report, "failure") : 0;
}

static void take_report(struct file_list *list, struct found_file *file, const json_t *report)
{
	json_t *own_reply = NULL;
	if (failure_of(report) == EACCES) {
		own_reply = call_on_file(file, "survey", json_pack("{s:[I]}", "inodes", (json_int_t)file->inode));
		report = json_array_get(field_list(own_reply, "files"), 0);
	}
	int failure = failure_of(report);
	if (failure && (failure != ESTALE || file->named))
		list->failed = complain(file->path, "%s", strerror(failure == ESTALE ? ENOENT : failure));
	list->failed |= !report;
	file->surveyed = report && !failure;
	file->figures = figures_of(failure ? NULL : report);
	json_decref(own_reply);
}

/* Surveys files from `first` on, as long as they are on one volume. Returns where it stopped. */
static size_t survey_some(struct file_list *list, size_t first)
{
	struct volume *volume = list->files[first].volume;
	json_t *inodes = json_array();
	size_t end = first;
	for (; end < list->count && end - first < SURVEYED_AT_ONCE && list->files[end].volume == volume; end++)
		if (list->files[end].regular)
			json_array_append_new(inodes, json_integer((json_int_t)list->files[end].inode));
	json_t *reply = client_call(&volume->client, "survey", json_pack("{s:o}", "inodes", inodes));
	for (size_t index = first, taken = 0; index < end; index++)
		if (list->files[index].regular)
			take_report(list, &list->files[index], json_array_get(field_list(reply, "files"), taken++));
	json_decref(reply);
	return reply ? end : list->count;
}

void files_survey(struct file_list *list)
{
	for (size_t first = 0; first < list->count;)
		first = survey_some(list, first);
}

static int worst_first(const void *one, const void *other)
{
	const struct found_file *a = one, *b = other;
	double loss_a = a->figures.read_seconds - a->figures.repaired_read_seconds;
	double loss_b = b->figures.read_seconds - b->figures.repaired_read_seconds;
	if (a->figures.needs_repair != b->figures.needs_repair)
		return a->figures.needs_repair ? -1 : 1;
	if (loss_a < loss_b || loss_a > loss_b)
		return loss_a > loss_b ? -1 : 1;
	return strcmp(a->path, b->path);
}

void files_sort_worst_first(struct file_list *list)
{
	if (list->count)
		qsort(list->files, list->count, sizeof(*list->files), worst_first);
}

void files_free(struct file_list *list)
{
	for (size_t index = 0; index < list->count; index++)
		free(list->files[index].path);
	free(list->files);
	for (struct volume *volume; (volume = HOLDER(list_pop(&list->volumes), struct volume, link)); free(volume)) {
		client_close(&volume->client);
		number_set_free(&volume->linked);
		free(volume->path);
	}
}

static json_t *describe_free_space(const json_t *disk, const uint64_t *runs, const uint64_t *bytes, uint64_t longest)
{
	json_t *histogram = json_array();
	uint64_t total_runs = 0, total_bytes = 0;
	for (unsigned bucket = 0; bucket < FREE_BUCKETS; bucket++) {
		total_runs += runs[bucket];
		total_bytes += bytes[bucket];
		if (runs[bucket])
			json_array_append_new(histogram,
					      json_pack("{s:I, s:I, s:I}", "at_least",
							(json_int_t)(BLOCK_BYTES << bucket), "runs",
							(json_int_t)runs[bucket], "bytes", (json_int_t)bytes[bucket]));
	}
	return json_pack("{s:I, s:s, s:I, s:I, s:I, s:I, s:o}", "device", (json_int_t)field_number(disk, "device"),
			 "name", field_text(disk, "name"), "size", (json_int_t)field_number(disk, "size"), "free",
			 (json_int_t)total_bytes, "free_runs", (json_int_t)total_runs, "largest_free_run",
			 (json_int_t)longest, "histogram", histogram);
}

json_t *free_space_report(struct client *client, const json_t *disk)
{
	uint64_t runs[FREE_BUCKETS] = {0}, bytes[FREE_BUCKETS] = {0}, longest = 0, next = 0;
	for (bool more = true; more;) {
		json_t *reply = client_call(client, "free_space",
					    json_pack("{s:I, s:I}", "device", (json_int_t)field_number(disk, "device"),
						      "next", (json_int_t)next));
		if (!reply)
			return NULL;
		for (unsigned bucket = 0; bucket < FREE_BUCKETS; bucket++) {
			const json_t *counts = json_array_get(field_list(reply, "buckets"), bucket);
			runs[bucket] += field_number(counts, "runs");
			bytes[bucket] += field_number(counts, "bytes");
		}
		longest = MAX(longest, field_number(reply, "longest"));
		next = field_number(reply, "next");
		more = field_true(reply, "more");
		json_decref(reply);
		if (more)
			progress_show("Free space", next * BLOCK_BYTES, field_number(disk, "size"));
	}
	return describe_free_space(disk, runs, bytes, longest);
}
