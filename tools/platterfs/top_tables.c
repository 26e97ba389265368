/* The tables of `platterfs top`, for the screen and for plain text alike. */
#include "output.h"
#include "top.h"

#include "base/text.h"

#include <pwd.h>

static char *table_text(struct libscols_table *table)
{
	char *text = NULL;
	if (scols_table_get_nlines(table))
		scols_print_table_to_string(table, &text);
	scols_unref_table(table);
	return text ? text : text_copy("");
}

char *top_disks(const json_t *report)
{
	struct libscols_table *table =
		TABLE(">DISK", "STATE", ">BUSY", ">SEEKING", ">SEEKS/S", ">READ MB/S", ">WRITE MB/S", ">QUEUE", "NAME");
	size_t index;
	json_t *disk;
	json_array_foreach (field_list(report, "devices"), index, disk) {
		table_cell(table, "%" PRIu64, field_number(disk, "device"));
		table_cell(table, "%-6s", field_true(disk, "asleep") ? "asleep" : "awake");
		table_cell(table, "%.0f%%", 100 * field_real(disk, "busy"));
		table_cell(table, "%.0f%%", 100 * field_real(disk, "seeking"));
		table_cell(table, "%.0f", field_real(disk, "seeks_per_second"));
		table_cell(table, "%.1f", field_real(disk, "read_bytes_per_second") / 1e6);
		table_cell(table, "%.1f", field_real(disk, "written_bytes_per_second") / 1e6);
		table_cell(table, "%" PRIu64, field_number(disk, "queue"));
		table_cell(table, "%s", field_text(disk, "name"));
	}
	return table_text(table);
}

struct actor_text {
	char text[160];
};

static struct actor_text actor_name(const json_t *actor, bool with_user)
{
	struct actor_text name = {"(another user)"};
	if (field_given(actor, "job")) {
		snprintf(name.text, sizeof name.text, "[%s]", field_text(actor, "job"));
	} else if (field_given(actor, "pid")) {
		const struct passwd *user = with_user ? getpwuid((uid_t)field_number(actor, "uid")) : NULL;
		char *login =
			name_escape(user ? user->pw_name : setting_print("%" PRIu64, field_number(actor, "uid")).text);
		snprintf(name.text, sizeof name.text, "%.64s (%" PRIu64 "%s%.32s)", field_text(actor, "command"),
			 field_number(actor, "pid"), with_user ? ", " : "", with_user ? login : "");
		free(login);
	}
	return name;
}

static void file_cell(struct libscols_table *table, const char *before, const json_t *file)
{
	if (field_given(file, "path") || !field_given(file, "inode"))
		table_cell(table, "%s%s", before, field_text(file, "path"));
	else
		table_cell(table, "%s(inode %" PRIu64 "%s)", before, field_number(file, "inode"),
			   field_true(file, "path_pending") ? "" : ": not yours, or deleted");
}

static void bytes_cell(struct libscols_table *table, uint64_t bytes)
{
	table_cell(table, "%10s", bytes ? size_rounded(bytes).text : "-");
}

static void usage_cells(struct libscols_table *table, const json_t *usage, double seconds)
{
	const json_t *devices = field_list(usage, "devices");
	table_cell(table, "%s", duration_rounded(field_real(usage, "disk_seconds")).text);
	table_cell(table, "%3.0f%%", 100 * field_real(usage, "disk_seconds") / seconds);
	bytes_cell(table, field_number(usage, "bytes_read"));
	bytes_cell(table, field_number(usage, "bytes_written"));
	if (json_array_size(devices) == 1)
		table_cell(table, "%" PRIu64, item_number(devices, 0));
	else if (json_array_size(devices) == 2)
		table_cell(table, "%" PRIu64 ",%" PRIu64, item_number(devices, 0), item_number(devices, 1));
	else
		table_cell(table, "many");
}

char *top_processes(const json_t *report, size_t files_each)
{
	struct libscols_table *table = TABLE(">DISK TIME", ">BUSY", ">READ", ">WRITTEN", ">DISK", "PROCESS AND FILE");
	double seconds = MAX(field_real(report, "seconds"), 1e-9);
	size_t index;
	json_t *process;
	json_array_foreach (field_list(report, "processes"), index, process) {
		const json_t *metadata = field_object(process, "metadata"), *files = field_list(process, "files");
		usage_cells(table, process, seconds);
		table_cell(table, "%s", actor_name(process, true).text);
		size_t shown = json_array_size(files) > files_each + 1 ? files_each : json_array_size(files);
		for (size_t file = 0; file < shown; file++) {
			usage_cells(table, json_array_get(files, file), seconds);
			file_cell(table, "  ", json_array_get(files, file));
		}
		if (shown < json_array_size(files)) {
			for (size_t column = 1; column < scols_table_get_ncols(table); column++)
				table_cell(table, "%s", "");
			table_cell(table, "  and %zu more files", json_array_size(files) - shown);
		}
		if (metadata) {
			usage_cells(table, metadata, seconds);
			table_cell(table, "  (metadata)");
		}
	}
	return table_text(table);
}

static void cause_cell(struct libscols_table *table, const json_t *cause)
{
	char before[sizeof(struct actor_text) + 32];
	snprintf(before, sizeof before, "%s%s%.16s ", actor_name(cause, false).text,
		 field_given(cause, "operation") ? ": " : "", field_text(cause, "operation"));
	file_cell(table, before, cause);
}

/* The latest spin-up is always among those shown, since that is what the user asks for. */
char *top_wakeups(const json_t *report, size_t most_per_disk)
{
	struct libscols_table *table = TABLE(">DISK", ">AGO", ">IDLE FOR", "SPUN UP", "WOKEN BY");
	size_t index, at;
	json_t *disk, *wakeup;
	json_array_foreach (field_list(report, "devices"), index, disk) {
		const json_t *wakeups = field_list(disk, "woken_by");
		size_t spin_up = SIZE_MAX;
		json_array_foreach (wakeups, at, wakeup)
			spin_up = field_true(wakeup, "spun_up") ? MIN(spin_up, at) : spin_up;
		json_array_foreach (wakeups, at, wakeup) {
			if (at != spin_up && at + (spin_up != SIZE_MAX && spin_up > at) >= most_per_disk)
				continue;
			table_cell(table, "%" PRIu64, field_number(disk, "device"));
			table_cell(table, "%s", duration_rounded(field_real(wakeup, "seconds_ago")).text);
			table_cell(table, "%s", duration_rounded(field_real(wakeup, "rest_seconds")).text);
			table_cell(table, "%s", field_true(wakeup, "spun_up") ? "yes" : "no");
			cause_cell(table, wakeup);
		}
	}
	return table_text(table);
}

char *top_visitors(const json_t *report, size_t most_per_disk)
{
	struct libscols_table *table = TABLE(">DISK", ">AGO", ">EVERY", ">TIMES", "KEPT AWAKE BY");
	size_t index, at;
	json_t *disk, *visitor;
	json_array_foreach (field_list(report, "devices"), index, disk) {
		json_array_foreach (field_list(disk, "kept_awake_by"), at, visitor) {
			if (at >= most_per_disk || field_true(disk, "asleep") || !field_given(visitor, "every_seconds"))
				break;
			table_cell(table, "%" PRIu64, field_number(disk, "device"));
			table_cell(table, "%s", duration_rounded(field_real(visitor, "seconds_ago")).text);
			table_cell(table, "%s", duration_rounded(field_real(visitor, "every_seconds")).text);
			table_cell(table, "%" PRIu64, field_number(visitor, "visits"));
			cause_cell(table, visitor);
		}
	}
	return table_text(table);
}
