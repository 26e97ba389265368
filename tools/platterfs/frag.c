/* platterfs frag: how fragmented files and free space are, and what that costs. */
#include "command.h"
#include "output.h"
#include "scatter.h"

#include "base/text.h"

enum { WORST_SHOWN = 20, BAR_COLUMNS = 30 };

struct totals {
	uint64_t files, wanted;
	struct figures sum;
};

static struct totals add_up(const struct file_list *list)
{
	struct totals totals = {0};
	for (const struct found_file *file = list->files; file < list->files + list->count; file++) {
		if (!file->surveyed || file->repeat)
			continue;
		totals.files++;
		totals.wanted += file->figures.needs_repair;
		totals.sum.size += MIN(file->figures.size, FILE_BYTES_MAX - totals.sum.size);
		totals.sum.allocated += file->figures.allocated;
		totals.sum.fragments += file->figures.fragments;
		totals.sum.best_fragments += file->figures.best_fragments;
		totals.sum.read_seconds += file->figures.read_seconds;
		totals.sum.repaired_read_seconds += file->figures.repaired_read_seconds;
	}
	return totals;
}

/* The daemon cuts runs where its records end; only the disk's own breaks are of interest. */
static void append_run(json_t *runs, const json_t *numbers)
{
	json_int_t values[5];
	for (size_t index = 0; index < COUNT_OF(values); index++)
		values[index] = (json_int_t)item_number(numbers, index);
	json_t *last = json_array_get(runs, json_array_size(runs) - 1);
	uint64_t length = field_number(last, "length");
	if (last && field_number(last, "copy") == (uint64_t)values[4] &&
	    field_number(last, "device") == (uint64_t)values[0] &&
	    field_number(last, "logical") + length == (uint64_t)values[1] &&
	    field_number(last, "physical") + length == (uint64_t)values[2])
		json_object_set_new(last, "length", json_integer((json_int_t)length + values[3]));
	else
		json_array_append_new(runs,
				      json_pack("{s:I, s:I, s:I, s:I, s:I}", "device", values[0], "logical", values[1],
						"physical", values[2], "length", values[3], "copy", values[4]));
}

static json_t *fetch_runs(struct file_list *list, const struct found_file *file)
{
	json_t *runs = json_array(), *numbers;
	uint64_t next = 0;
	for (bool more = file->figures.allocated; more;) {
		json_t *reply =
			file_call(file, "runs",
				  json_pack("{s:I, s:I}", "inode", (json_int_t)file->inode, "next", (json_int_t)next));
		size_t index;
		json_array_foreach (field_list(reply, "runs"), index, numbers)
			append_run(runs, numbers);
		list->failed |= !reply;
		next = field_number(reply, "next");
		more = field_true(reply, "more");
		json_decref(reply);
	}
	return runs;
}

static json_t *fetch_free_space(struct file_list *list)
{
	json_t *devices = json_array(), *disk;
	LIST_EACH (struct volume, volume, &list->volumes, link) {
		json_t *disks = client_disks(&volume->client);
		size_t index;
		list->failed |= !disks;
		volume->client.harmless = -ENODEV; /* a device may be removed meanwhile */
		json_array_foreach (disks, index, disk)
			if (json_array_append_new(devices, free_space_report(&volume->client, disk)))
				list->failed |= volume->client.failure != volume->client.harmless;
		json_decref(disks);
	}
	return devices;
}

static json_t *describe_figures(const struct figures *figures)
{
	return json_pack("{s:I, s:I, s:I, s:I, s:f, s:f}", "size", (json_int_t)figures->size, "allocated",
			 (json_int_t)figures->allocated, "fragments", (json_int_t)figures->fragments, "best_fragments",
			 (json_int_t)figures->best_fragments, "read_seconds", figures->read_seconds,
			 "repaired_read_seconds", figures->repaired_read_seconds);
}

static json_t *describe_file(const struct found_file *file)
{
	const struct figures *figures = &file->figures;
	json_t *object = json_object();
	set_json_path(object, file->path);
	json_object_update_new(object, describe_figures(figures));
	json_object_set_new(object, "copy", json_integer((json_int_t)figures->copy));
	json_object_set_new(object, "needs_defrag", json_boolean(figures->needs_repair));
	json_object_set_new(object, "group", figures->group ? json_integer((json_int_t)figures->group) : json_null());
	json_object_set_new(object, "stripe_unit",
			    figures->group ? json_integer((json_int_t)figures->stripe_unit) : json_null());
	return object;
}

static void report_as_json(struct file_list *list, const struct scattering *scattered, bool verbose)
{
	json_t *files = json_array();
	for (const struct found_file *file = list->files; file < list->files + list->count; file++) {
		if (!file->surveyed)
			continue;
		json_t *object = describe_file(file);
		if (verbose)
			json_object_set_new(object, "runs", fetch_runs(list, file));
		json_array_append_new(files, object);
	}
	struct totals totals = add_up(list);
	json_t *total = json_pack("{s:I, s:I}", "files", (json_int_t)totals.files, "files_needing_defrag",
				  (json_int_t)totals.wanted);
	json_object_update_new(total, describe_figures(&totals.sum));
	print_json(json_pack("{s:o, s:o, s:o, s:o}", "files", files, "total", total, "scattered",
			     scattering_describe(scattered), "devices", fetch_free_space(list)));
}

static const char *verdict(const struct figures *figures)
{
	if (figures->needs_repair)
		return figures->fixed ? "fragmented, fixed" : "needs defrag";
	return figures->group ? "striped" : "good";
}

static void print_files(const struct file_list *list, bool verbose)
{
	struct libscols_table *table =
		TABLE(">SIZE", ">FRAGMENTS", ">BEST", ">EST. READ", ">REPAIRED", "STATE", "FILE");
	for (size_t index = 0; index < list->count; index++) {
		const struct found_file *file = &list->files[index];
		if (!file->surveyed || !(verbose || file->named || (file->figures.needs_repair && index < WORST_SHOWN)))
			continue;
		table_cell(table, "%s", size_rounded(file->figures.size).text);
		table_cell(table, "%" PRIu64, file->figures.fragments);
		table_cell(table, "%" PRIu64, file->figures.best_fragments);
		table_cell(table, "%s", duration_rounded(file->figures.read_seconds).text);
		table_cell(table, "%s", duration_rounded(file->figures.repaired_read_seconds).text);
		table_cell(table, "%s", verdict(&file->figures));
		table_name(table, file->path);
	}
	table_print(table);
}

static void print_runs(struct file_list *list, const struct found_file *file)
{
	json_t *runs = fetch_runs(list, file), *run;
	bool copies = field_number(json_array_get(runs, json_array_size(runs) - 1), "copy");
	struct libscols_table *table = copies ? TABLE(">COPY", ">DEVICE", ">LOGICAL", ">PHYSICAL", ">LENGTH")
					      : TABLE(">DEVICE", ">LOGICAL", ">PHYSICAL", ">LENGTH");
	static const char *const fields[] = {"copy", "device", "logical", "physical", "length"};
	size_t index;
	json_array_foreach (runs, index, run)
		for (size_t field = !copies; field < COUNT_OF(fields); field++)
			table_cell(table, "%" PRIu64, field_number(run, fields[field]));
	char *name = name_escape(file->path);
	printf("\nRuns of %s, in bytes:\n", name);
	table_print(table);
	free(name);
	json_decref(runs);
}

static void print_totals(const struct totals *totals, const struct scattering *scattered)
{
	const struct figures *sum = &totals->sum;
	printf("%" PRIu64 " file%s, %s in %" PRIu64 " fragment%s; the best possible is %" PRIu64 ".\n", totals->files,
	       plural(totals->files), size_rounded(sum->allocated).text, sum->fragments, plural(sum->fragments),
	       sum->best_fragments);
	if (scattered->files)
		printf("%" PRIu64
		       " small files are scattered. Reading them in the directories' order takes about %s now, "
		       "and %s after platterfs defrag.\n",
		       scattered->files, duration_rounded(scattered->read_seconds).text,
		       duration_rounded(scattered->packed_read_seconds).text);
	if (!totals->wanted && scattered->files)
		return;
	if (!totals->wanted) {
		printf("Nothing needs defragmenting. Reading takes about %s.\n",
		       duration_rounded(sum->read_seconds).text);
		return;
	}
	printf("%" PRIu64 " %s defragmenting. Reading takes about %s now, and %s after platterfs defrag: %s less.\n",
	       totals->wanted, totals->wanted == 1 ? "file needs" : "files need",
	       duration_rounded(sum->read_seconds).text, duration_rounded(sum->repaired_read_seconds).text,
	       duration_rounded(sum->read_seconds - sum->repaired_read_seconds).text);
}

static void print_free_space(const json_t *device)
{
	uint64_t free_bytes = field_number(device, "free");
	printf("\nDevice %" PRIu64 " (%s): %s free of %s; the largest run is %s.\n", field_number(device, "device"),
	       field_text(device, "name"), size_rounded(free_bytes).text,
	       size_rounded(field_number(device, "size")).text,
	       size_rounded(field_number(device, "largest_free_run")).text);
	struct libscols_table *table = TABLE(">RUNS FROM", ">COUNT", ">FREE", "SHARE");
	const json_t *histogram = field_list(device, "histogram");
	for (size_t index = 0; index < json_array_size(histogram); index++) {
		const json_t *bucket = json_array_get(histogram, index);
		double share = (double)field_number(bucket, "bytes") / (double)free_bytes;
		table_cell(table, "%s", size_exact(field_number(bucket, "at_least")).text);
		table_cell(table, "%" PRIu64, field_number(bucket, "runs"));
		table_cell(table, "%s", size_rounded(field_number(bucket, "bytes")).text);
		table_cell(table, "%3.0f%% %.*s", share * 100, (int)(share * BAR_COLUMNS),
			   "##############################");
	}
	table_print(table);
}

static void report(struct file_list *list, const struct scattering *scattered, bool verbose)
{
	struct totals totals = add_up(list);
	print_files(list, verbose);
	if (totals.files || !list->failed)
		print_totals(&totals, scattered);
	for (const struct found_file *file = list->files; verbose && file < list->files + list->count; file++)
		if (file->named && file->figures.allocated)
			print_runs(list, file);
	json_t *devices = verbose || list->has_directory ? fetch_free_space(list) : NULL;
	for (size_t index = 0; index < json_array_size(devices); index++)
		print_free_space(json_array_get(devices, index));
	json_decref(devices);
}

static int by_place(const void *one, const void *other)
{
	const struct found_file *a = one, *b = other;
	if (a->volume != b->volume)
		return a->volume->client.status.st_dev < b->volume->client.status.st_dev ? -1 : 1;
	if (a->figures.address != b->figures.address)
		return a->figures.address < b->figures.address ? -1 : 1;
	return strcmp(a->path, b->path);
}

/* As tar -T reads a line: it knows octal escapes but not \x, and strips the spaces at both ends. */
static void print_for_tar(const char *path)
{
	char *text = name_escape(path);
	for (const char *at = text; *at; at++) {
		if (at[0] == '\\' && at[1] == 'x') {
			printf("\\%03lo", strtoul((char[]){at[2], at[3], 0}, NULL, 16));
			at += 3;
		} else if (*at == '\\') {
			printf("\\%c", *++at);
		} else if (*at == ' ' && (at == text || !at[1])) {
			fputs("\\040", stdout);
		} else {
			putchar(*at);
		}
	}
	putchar('\n');
	free(text);
}

static void list_in_physical_order(struct file_list *list, bool null)
{
	if (list->count)
		qsort(list->files, list->count, sizeof(*list->files), by_place);
	for (const struct found_file *file = list->files; file < list->files + list->count; file++) {
		if (file->path[0] == '-')
			fputs("./", stdout);
		if (null)
			fwrite(file->path, strlen(file->path) + 1, 1, stdout);
		else
			print_for_tar(file->path);
	}
}

static int run_frag(const struct invocation *invocation)
{
	bool json = flag_given(invocation, "json"), verbose = flag_given(invocation, "verbose");
	bool ordering = flag_given(invocation, "physical-order"), null = flag_given(invocation, "null");
	if (ordering ? json || verbose : null)
		return complain_of_usage(invocation, "-0 goes with --physical-order, and --json and --verbose do not");
	struct file_list list = {.all_leaves = ordering};
	for (int index = 0; index < invocation->operand_count; index++)
		files_collect(&list, invocation->operands[index]);
	files_survey(&list);
	if (ordering) {
		list_in_physical_order(&list, null);
	} else if (list.volumes.count) {
		struct scattering scattered = {0};
		scattering_find(&scattered, &list);
		files_sort_worst_first(&list);
		(json ? report_as_json : report)(&list, &scattered, verbose);
		scattering_free(&scattered);
	}
	bool failed = list.failed;
	files_free(&list);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct subcommand frag_command = {
	.name = "frag",
	.operands = "PATH...",
	.summary = "Report fragmentation, and what it costs in read time",
	.flags =
		{
			{"verbose", 'v', NULL, "list every file, and where the data lies"},
			{"json", 0, NULL, "print JSON"},
			{"physical-order", 0, NULL, "list names by place on the disk, for tar -T"},
			{"null", '0', NULL, "end each of those names with a zero byte"},
		},
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.run = run_frag,
};
