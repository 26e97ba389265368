/* The tables and the JSON of platterfs usage. */
#include "device.h"
#include "output.h"
#include "usage.h"

#include "base/text.h"

#include <stdio.h>

enum { FOLDERS_SHOWN = 20, BAR_COLUMNS = 20 };

/* By the number of copies. */
static const char bar_marks[COPIES_MAX + 2] = "!-=#";

void amounts_add(struct amounts *sum, const struct amounts *more)
{
	sum->files += more->files;
	for (unsigned copies = 0; copies <= COPIES_MAX; copies++)
		sum->by_copies[copies] += more->by_copies[copies];
	sum->lacking += more->lacking;
	sum->pending += more->pending;
	sum->stored += more->stored;
}

static uint64_t data_of(const struct amounts *amounts)
{
	uint64_t bytes = 0;
	for (unsigned copies = 0; copies <= COPIES_MAX; copies++)
		bytes += amounts->by_copies[copies];
	return bytes;
}

static int largest_first(const void *one, const void *other)
{
	const struct folder_amounts *a = one, *b = other;
	if (a->amounts.stored != b->amounts.stored)
		return COMPARE(b->amounts.stored, a->amounts.stored);
	return strcmp(a->name ? a->name : "", b->name ? b->name : "");
}

static const struct disk_amounts *disk_of(const struct usage_report *report, const json_t *device)
{
	return &report->disks[field_number(device, "device") % DEVICES_MAX];
}

/* Tables */

static void size_cell(struct libscols_table *table, uint64_t bytes)
{
	table_cell(table, "%s", bytes ? size_rounded(bytes).text : "-");
}

/* Each part that is not empty gets at least one mark, so that a little unprotected data shows. */
static void bar_cell(struct libscols_table *table, const uint64_t *parts, const char *marks, uint64_t full)
{
	char bar[BAR_COLUMNS + sizeof(bar_marks)] = "";
	size_t length = 0;
	for (uint64_t sum = 0; *marks && full; marks++, parts++) {
		sum += *parts;
		size_t end = (size_t)(MIN((double)sum / (double)full, 1) * BAR_COLUMNS + 0.5);
		for (end = MAX(end, length + (*parts != 0)); length < end; length++)
			bar[length] = *marks;
	}
	table_cell(table, "%s", bar);
}

static void add_folder_row(struct libscols_table *table, const struct amounts *amounts, uint64_t full, const char *name)
{
	table_cell(table, "%" PRIu64, amounts->files);
	size_cell(table, amounts->stored);
	for (unsigned copies = 1; copies <= COPIES_MAX; copies++)
		size_cell(table, amounts->by_copies[copies]);
	bar_cell(table, amounts->by_copies, bar_marks, full);
	table_cell(table, "%s", name);
}

static void print_folders(const struct usage_report *report, bool all)
{
	struct libscols_table *table =
		TABLE(">FILES", ">ON-DISKS", ">1-COPY", ">2-COPIES", ">3-COPIES", "DATA", "FOLDER");
	size_t count = ARRAY_COUNT(struct folder_amounts, &report->folders);
	size_t shown = all || count <= FOLDERS_SHOWN + 1 ? count : FOLDERS_SHOWN;
	const struct folder_amounts *folders = (const void *)report->folders.data;
	struct amounts rest = {0};
	uint64_t full = 0;
	for (size_t index = 0; index < count; index++) {
		if (index >= shown)
			amounts_add(&rest, &folders[index].amounts);
		full = MAX(full, data_of(index < shown ? &folders[index].amounts : &rest));
	}
	for (size_t index = 0; index < shown; index++) {
		char *name = name_escape(folders[index].name ? folders[index].name : ""), *label;
		ASSERT(asprintf(&label, "%s/", name) > 0);
		add_folder_row(table, &folders[index].amounts, full, folders[index].name ? label : "(files)");
		free(label);
		free(name);
	}
	if (shown < count)
		add_folder_row(table, &rest, full, setting_print("(%zu more)", count - shown).text);
	add_folder_row(table, &report->total, 0, "(total)");
	table_print(table);
}

static void print_disks(const struct usage_report *report)
{
	struct libscols_table *table =
		TABLE(">DEVICE", ">FILES", ">HOLDS", ">ONLY-HERE", ">IN-FILES", "OF ITS SIZE", "NAME");
	size_t index;
	json_t *device;
	json_array_foreach (report->devices, index, device) {
		const struct disk_amounts *disk = disk_of(report, device);
		char marks[] = {device_works(device) ? '-' : '!', '+', '.', 0};
		uint64_t size = field_number(device, "size");
		table_cell(table, "%" PRIu64, field_number(device, "device"));
		table_cell(table, "%" PRIu64, disk->files);
		size_cell(table, disk->bytes);
		size_cell(table, disk->sole_bytes);
		table_cell(table, "%" PRIu64, disk->sole_files);
		bar_cell(table,
			 (uint64_t[]){disk->sole_bytes, disk->bytes - disk->sole_bytes, size - MIN(size, disk->bytes)},
			 marks, size);
		bool plain = device_has_state(device, "active");
		table_cell(table, "%s%s%s", device_name(device), plain ? "" : ", ",
			   plain ? "" : field_text(device, "state"));
	}
	table_print(table);
}

static void print_notes(const struct usage_report *report)
{
	const struct amounts *total = &report->total;
	puts("\nBars: - one copy, = two, # three, + also on another disk. ONLY-HERE is lost with that disk.");
	if (total->by_copies[0])
		printf("%s (!) cannot be read: it is only on disks that are missing, failed or lost.\n",
		       size_rounded(total->by_copies[0]).text);
	if (total->lacking)
		printf("%s of the copies that were asked for are lacking; see 'platterfs status'.\n",
		       size_rounded(total->lacking).text);
	if (total->pending)
		printf("%s more is not written yet.\n", size_rounded(total->pending).text);
	if (report->metadata_disks == 1 && total->stored > data_of(total))
		puts("The metadata is on one disk only, so all data counts as having one copy.");
	if (report->kept_files)
		printf("Kept for undo, on all disks: %s more in %" PRIu64 " file%s, which counts as free.\n",
		       size_rounded(report->kept_bytes).text, report->kept_files, plural(report->kept_files));
	if (report->hidden)
		printf("Left out, since you may not read them: %" PRIu64 " files and directories.\n", report->hidden);
}

void usage_print_tables(struct usage_report *report, bool all)
{
	ARRAY_SORT(struct folder_amounts, &report->folders, largest_first);
	if (report->device)
		printf("The data that has a copy on device %" PRIu64 " (%s):\n\n",
		       field_number(report->device, "device"), device_name(report->device));
	print_folders(report, all);
	putchar('\n');
	print_disks(report);
	print_notes(report);
}

/* JSON */

static json_t *describe_amounts(const struct amounts *amounts)
{
	const uint64_t *copies = amounts->by_copies;
	return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "files", (json_int_t)amounts->files,
			 "data_bytes", (json_int_t)data_of(amounts), "stored_bytes", (json_int_t)amounts->stored,
			 "one_copy_bytes", (json_int_t)copies[1], "two_copies_bytes", (json_int_t)copies[2],
			 "three_copies_bytes", (json_int_t)copies[3], "unreadable_bytes", (json_int_t)copies[0],
			 "lacking_bytes", (json_int_t)amounts->lacking, "pending_bytes", (json_int_t)amounts->pending);
}

static json_t *describe_disk(const struct usage_report *report, const json_t *device)
{
	const struct disk_amounts *disk = disk_of(report, device);
	return json_pack("{s:I, s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:I}", "device",
			 (json_int_t)field_number(device, "device"), "name", device_name(device), "state",
			 field_text(device, "state"), "size", (json_int_t)field_number(device, "size"), "files",
			 (json_int_t)disk->files, "bytes", (json_int_t)disk->bytes, "only_here_files",
			 (json_int_t)disk->sole_files, "only_here_bytes", (json_int_t)disk->sole_bytes, "cached_bytes",
			 (json_int_t)disk->cached_bytes);
}

void usage_print_json(struct usage_report *report)
{
	json_t *folders = json_array(), *disks = json_array(), *whole = json_object(), *device;
	size_t index;
	ARRAY_SORT(struct folder_amounts, &report->folders, largest_first);
	ARRAY_EACH (struct folder_amounts, folder, &report->folders) {
		json_t *row = json_object();
		set_json_path(row, folder->name ? folder->name : ".");
		json_object_update_new(row, describe_amounts(&folder->amounts));
		json_array_append_new(folders, row);
	}
	json_array_foreach (report->devices, index, device)
		json_array_append_new(disks, describe_disk(report, device));
	set_json_path(whole, report->path);
	json_object_update_new(
		whole, json_pack("{s:O?, s:o, s:o, s:o, s:I, s:{s:I, s:I}}", "device",
				 json_object_get(report->device, "device"), "total", describe_amounts(&report->total),
				 "folders", folders, "devices", disks, "left_out", (json_int_t)report->hidden, "kept",
				 "files", (json_int_t)report->kept_files, "bytes", (json_int_t)report->kept_bytes));
	print_json(whole);
}
