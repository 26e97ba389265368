/* platterfs tune: shows and changes the options of a mounted volume. */
#include "client.h"
#include "command.h"
#include "output.h"

#include "base/text.h"
#include "fs/options.h"

#include <unistd.h>

static bool calibrate_all(struct client *client)
{
	json_t *disks = client_disks(client), *disk;
	bool fine = disks != NULL;
	size_t index;
	json_array_foreach (disks, index, disk)
		fine = fine && client_order(client, "calibrate",
					    json_pack("{s:I}", "device", (json_int_t)field_number(disk, "device")));
	json_decref(disks);
	return fine;
}

static void print_drives(const json_t *drives)
{
	struct libscols_table *table =
		TABLE(">DEVICE", ">OUTER", ">INNER", ">REVOLUTION", ">SEEK", ">SLICE", "FIGURES", "NAME");
	for (size_t index = 0; index < json_array_size(drives); index++) {
		const json_t *drive = json_array_get(drives, index);
		table_cell(table, "%" PRIu64, field_number(drive, "device"));
		table_cell(table, "%.0f MB/s", field_real(drive, "outer_bytes_per_second") / 1e6);
		table_cell(table, "%.0f MB/s", field_real(drive, "inner_bytes_per_second") / 1e6);
		table_cell(table, "%.1f ms", field_real(drive, "revolution_ms"));
		table_cell(table, "%.1f ms", field_real(drive, "average_seek_ms"));
		table_cell(table, "%s", size_exact(field_number(drive, "slice")).text);
		table_cell(table, "%s", field_true(drive, "calibrated") ? "measured" : "typical");
		table_cell(table, "%s", field_text(drive, "name"));
	}
	table_print(table);
}

/* The value of trace=, or NULL for any other setting. */
static const char *trace_value(const char *setting)
{
	setting += strspn(setting, " ");
	return strncasecmp(setting, "trace=", strlen("trace=")) == 0 ? setting + strlen("trace=") : NULL;
}

/* The daemon has another working directory. False after it has complained. */
static bool add_trace(json_t *arguments, const char *value)
{
	bool on = true, is_switch = switch_parse(value, &on, &(struct error){0}) == 0;
	if (!*value || (is_switch && on))
		return !complain(NULL, "trace needs a value: trace=FILE or trace=off");
	char *folder = *value == '/' ? text_copy("") : getcwd(NULL, 0), *path;
	if (!folder)
		return !complain(value, "%s", strerror(errno));
	ASSERT(asprintf(&path, "%s%s%s", folder, *folder && folder[1] ? "/" : "", value) > 0);
	char *escaped = name_escape(on ? path : "");
	json_object_set_new(arguments, "trace", json_string(escaped));
	free(escaped);
	free(path);
	free(folder);
	return true;
}

/* An operand may list several with commas, as after -o. */
static bool set_options(struct client *client, char **operands, int count)
{
	struct bytes settings = {0};
	const char *trace = NULL;
	for (int index = 0; index < count; index++) {
		for (char *rest = operands[index]; rest;) {
			char *setting = option_list_next(&rest);
			if (trace_value(setting))
				trace = trace_value(setting);
			else
				bytes_append(&settings, &setting, sizeof setting);
		}
	}
	json_t *arguments = settings_argument((char **)(void *)settings.data, (int)(settings.length / sizeof(char *)));
	bool fine = !trace || (client_is_current(client) && add_trace(arguments, trace));
	fine = fine && client_order(client, "set_options", json_incref(arguments));
	json_decref(arguments);
	bytes_free(&settings);
	return fine;
}

static int run_tune(const struct invocation *invocation)
{
	struct client client;
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	bool changing = invocation->operand_count > 1, calibrating = flag_given(invocation, "calibrate");
	bool fine = !changing || set_options(&client, invocation->operands + 1, invocation->operand_count - 1);
	fine = fine && (!calibrating || calibrate_all(&client));
	json_t *state = fine ? client_call(&client, "get_options", NULL) : NULL;
	client_close(&client);
	if (!state)
		return EXIT_FAILURE;
	if (flag_given(invocation, "json")) {
		print_json(json_incref(state));
	} else if (calibrating) {
		print_drives(field_list(state, "devices"));
	} else if (!changing) {
		print_assignments(field_object(state, "options"));
		if (field_given(state, "trace"))
			printf("trace=%s\n", field_text(state, "trace"));
		putchar('\n');
		print_drives(field_list(state, "devices"));
	}
	json_decref(state);
	return EXIT_SUCCESS;
}

static void explain_tune(void)
{
	puts("\nKeys, which last until unmount:");
	for (const struct mount_option *option = mount_option_table; option->name; option++)
		if (option->show)
			print_setting_help(option->name, option->argument, option->help);
	print_setting_help("trace", "FILE|off", "record every disk request in a new file");
}

const struct subcommand tune_command = {
	.name = "tune",
	.operands = "MOUNT [KEY=VALUE...]",
	.summary = "Show or change the options of a mounted volume",
	.flags =
		{
			{"calibrate", 0, NULL, "measure the drives by reading, and keep the figures"},
			{"json", 0, NULL, "print JSON"},
		},
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.run = run_tune,
	.explain = explain_tune,
};
