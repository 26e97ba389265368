/* platterfs defrag: repairs files, or gathers the free space. */
#include "command.h"
#include "output.h"
#include "scatter.h"

#include "base/text.h"

enum { FILES_SHOWN = 20 };

struct settings {
	bool dry_run, json;
	struct moves moves;
};

static json_t *stop_reason(const struct moves *moves)
{
	return moves->stopped ? json_string(interrupted() ? "signal" : "time_limit") : json_null();
}

static void print_ending(const struct settings *settings)
{
	if (settings->dry_run)
		puts("This was a dry run: nothing was moved.");
	else
		printf("Moved %s.%s\n", size_rounded(settings->moves.moved_bytes).text,
		       settings->moves.stopped ? " Stopped early; run it again to go on." : "");
}

struct outcome {
	size_t examined, fixed, foreign;
	struct scattering scattered;
	struct figures *before; /* of each file that is left in the list */
};

/* Leaves in the list only the files that need repair and may move, worst first. */
static void select_files(struct file_list *list, struct outcome *outcome)
{
	files_sort_worst_first(list);
	outcome->before = allocate((list->count + 1) * sizeof(*outcome->before));
	size_t kept = 0;
	for (struct found_file *file = list->files; file < list->files + list->count; file++) {
		bool counts = file->surveyed && !file->repeat, wanted = counts && file->figures.needs_repair;
		outcome->examined += counts;
		outcome->fixed += wanted && file->figures.fixed;
		outcome->foreign += wanted && !file->figures.fixed && !file->figures.owned;
		if (counts && file->named && !file->figures.owned)
			list->failed = complain(file->path, "only its owner or root may defragment it%s",
						file->figures.group ? " and its stripe group" : "");
		if (wanted && file->figures.owned && !file->figures.fixed) {
			outcome->before[kept] = file->figures;
			list->files[kept++] = *file;
		} else {
			free(file->path);
		}
	}
	list->count = kept;
}

static void estimate_repair(struct file_list *list)
{
	for (struct found_file *file = list->files; file < list->files + list->count; file++) {
		file->figures.fragments = file->figures.best_fragments;
		file->figures.read_seconds = file->figures.repaired_read_seconds;
		file->figures.needs_repair = false;
	}
}

static void add_figures(struct figures *sum, const struct figures *figures)
{
	sum->fragments += figures->fragments;
	sum->read_seconds += figures->read_seconds;
}

static json_t *describe_figures(const struct figures *figures)
{
	return json_pack("{s:I, s:f}", "fragments", (json_int_t)figures->fragments, "read_seconds",
			 figures->read_seconds);
}

static void print_repairs_as_json(const struct settings *settings, const struct file_list *list,
				  const struct outcome *outcome)
{
	struct figures before = {0}, after = {0};
	json_t *files = json_array();
	for (size_t index = 0; index < list->count; index++) {
		json_t *file = json_object();
		set_json_path(file, list->files[index].path);
		json_object_update_new(file,
				       json_pack("{s:I, s:o, s:o}", "size", (json_int_t)outcome->before[index].size,
						 "before", describe_figures(&outcome->before[index]), "after",
						 describe_figures(&list->files[index].figures)));
		json_array_append_new(files, file);
		add_figures(&before, &outcome->before[index]);
		add_figures(&after, &list->files[index].figures);
	}
	print_json(json_pack("{s:b, s:o, s:I, s:I, s:I, s:I, s:o, s:o, s:o, s:o}", "dry_run", settings->dry_run,
			     "stopped", stop_reason(&settings->moves), "moved", (json_int_t)settings->moves.moved_bytes,
			     "examined", (json_int_t)outcome->examined, "skipped_never_defragment",
			     (json_int_t)outcome->fixed, "skipped_not_owned", (json_int_t)outcome->foreign, "before",
			     describe_figures(&before), "after", describe_figures(&after), "files", files, "scattered",
			     scattering_describe(&outcome->scattered)));
}

static void add_row(struct libscols_table *table, const struct figures *before, const struct figures *after)
{
	table_cell(table, "%" PRIu64, before->fragments);
	table_cell(table, "%" PRIu64, after->fragments);
	table_cell(table, "%s", duration_rounded(before->read_seconds).text);
	table_cell(table, "%s", duration_rounded(after->read_seconds).text);
}

static void print_repairs(const struct settings *settings, const struct file_list *list, const struct outcome *outcome)
{
	struct libscols_table *table = TABLE(">FRAGMENTS", ">AFTER", ">EST. READ", ">AFTER", "FILE");
	struct figures before = {0}, after = {0};
	size_t remaining = 0;
	for (size_t index = 0; index < list->count; index++) {
		add_figures(&before, &outcome->before[index]);
		add_figures(&after, &list->files[index].figures);
		remaining += list->files[index].figures.needs_repair;
		if (index < FILES_SHOWN) {
			add_row(table, &outcome->before[index], &list->files[index].figures);
			table_name(table, list->files[index].path);
		}
	}
	if (list->count > 1) {
		add_row(table, &before, &after);
		table_cell(table, "(all %zu files)", list->count);
	}
	table_print(table);
	const struct scattering *scattered = &outcome->scattered;
	if (scattered->files)
		printf("Packing %" PRIu64 " scattered small files takes reading them from about %s to %s.\n",
		       scattered->files, duration_rounded(scattered->read_seconds).text,
		       duration_rounded(scattered->packed_read_seconds).text);
	if (list->count || scattered->files)
		print_ending(settings);
	else
		printf("Nothing to do (files examined: %zu).\n", outcome->examined);
	if (outcome->fixed)
		printf("Left alone because of never_defragment: %zu.\n", outcome->fixed);
	if (outcome->foreign)
		printf("Left alone because they are other users': %zu.\n", outcome->foreign);
	if (remaining && !settings->moves.stopped && !settings->moves.failed)
		printf("Still fragmented: %zu. If the free space is scattered, defrag --compact helps.\n", remaining);
}

static void repair(struct settings *settings, struct file_list *list)
{
	struct outcome outcome = {0};
	files_survey(list);
	scattering_find(&outcome.scattered, list);
	select_files(list, &outcome);
	if (settings->dry_run) {
		estimate_repair(list);
	} else {
		moves_repair(&settings->moves, list, false);
		scattering_repair(&outcome.scattered, &settings->moves);
		if (!settings->moves.failed)
			files_survey(list);
	}
	settings->moves.stopped |= interrupted();
	if (settings->json)
		print_repairs_as_json(settings, list, &outcome);
	else if (outcome.examined || !list->failed)
		print_repairs(settings, list, &outcome);
	scattering_free(&outcome.scattered);
	free(outcome.before);
}

static void compact_volume(struct settings *settings, struct client *client, json_t *devices)
{
	if (!client->administrator && !settings->dry_run) {
		settings->moves.failed =
			complain(client->path, "only root or the user who mounted it may compact a volume");
		return;
	}
	json_t *disks = client_disks(client), *disk;
	size_t index;
	settings->moves.failed |= !disks;
	client->harmless = -ENODEV; /* a device may be removed meanwhile */
	json_array_foreach (disks, index, disk) {
		json_t *before = free_space_report(client, disk);
		if (before && !settings->dry_run)
			moves_run(&settings->moves, client, "compact_start",
				  json_pack("{s:I}", "device", (json_int_t)field_number(disk, "device")));
		json_t *after = before && !settings->dry_run ? free_space_report(client, disk) : json_incref(before);
		if (after)
			json_array_append_new(devices, json_pack("{s:O, s:o}", "before", before, "after", after));
		settings->moves.failed |= !after && client->failure != client->harmless;
		json_decref(before);
	}
	json_decref(disks);
}

static void print_compaction(const struct settings *settings, const json_t *devices)
{
	struct libscols_table *table = TABLE(">DEVICE", ">FREE", ">RUNS", ">AFTER", ">LARGEST", ">AFTER", "NAME");
	for (size_t index = 0; index < json_array_size(devices); index++) {
		const json_t *before = field_object(json_array_get(devices, index), "before");
		const json_t *after = field_object(json_array_get(devices, index), "after");
		table_cell(table, "%" PRIu64, field_number(before, "device"));
		table_cell(table, "%s", size_rounded(field_number(after, "free")).text);
		table_cell(table, "%" PRIu64, field_number(before, "free_runs"));
		table_cell(table, "%" PRIu64, field_number(after, "free_runs"));
		table_cell(table, "%s", size_rounded(field_number(before, "largest_free_run")).text);
		table_cell(table, "%s", size_rounded(field_number(after, "largest_free_run")).text);
		table_cell(table, "%s", field_text(before, "name"));
	}
	table_print(table);
	if (json_array_size(devices))
		print_ending(settings);
}

static void compact(struct settings *settings, struct file_list *list)
{
	json_t *devices = json_array();
	LIST_EACH (struct volume, volume, &list->volumes, link)
		compact_volume(settings, &volume->client, devices);
	if (settings->json)
		print_json(json_pack("{s:b, s:o, s:I, s:O}", "dry_run", settings->dry_run, "stopped",
				     stop_reason(&settings->moves), "moved", (json_int_t)settings->moves.moved_bytes,
				     "devices", devices));
	else
		print_compaction(settings, devices);
	json_decref(devices);
}

static int run_defrag(const struct invocation *invocation)
{
	bool compacting = flag_given(invocation, "compact");
	struct settings settings = {
		.dry_run = flag_given(invocation, "dry-run"),
		.json = flag_given(invocation, "json"),
		.moves = {.label = compacting ? "Compacting" : "Defragmenting"},
	};
	if (moves_limit(&settings.moves, invocation))
		return EXIT_USAGE;
	struct file_list list = {0};
	catch_interrupts();
	for (int index = 0; index < invocation->operand_count; index++) {
		if (compacting)
			files_volume(&list, invocation->operands[index]);
		else
			files_collect(&list, invocation->operands[index]);
	}
	if (list.volumes.count)
		(compacting ? compact : repair)(&settings, &list);
	int status = list.failed ? EXIT_FAILURE : moves_exit_status(&settings.moves);
	files_free(&list);
	return status;
}

const struct subcommand defrag_command = {
	.name = "defrag",
	.operands = "PATH...",
	.summary = "Defragment files, trees or the volume while they are in use",
	.flags =
		{
			{"compact", 0, NULL, "gather the whole volume's free space instead"},
			{"dry-run", 'n', NULL, "show what there is to gain, and move nothing"},
			{"time-limit", 't', "TIME", "stop after so long: 90, 90s, 15m or 2h"},
			{"json", 0, NULL, "print JSON"},
		},
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.run = run_defrag,
};
