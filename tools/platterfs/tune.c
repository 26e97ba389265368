/* platterfs tune: shows and changes the options of a mounted volume. */
#include "client.h"
#include "command.h"
#include "output.h"

#include "base/text.h"
#include "fs/options.h"

static bool succeeds(json_t *reply)
{
	json_decref(reply);
	return reply != NULL;
}

static bool calibrate_all(struct client *client)
{
	json_t *disks = client_disks(client), *disk;
	bool fine = disks != NULL;
	size_t index;
	json_array_foreach (disks, index, disk)
		fine = fine &&
		       succeeds(client_call(client, "calibrate",
					    json_pack("{s:I}", "device", (json_int_t)field_number(disk, "device"))));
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

/* An operand may list several with commas, as after -o. */
static bool set_options(struct client *client, char **operands, int count)
{
	struct bytes settings = {0};
	for (int index = 0; index < count; index++)
		for (char *rest = operands[index]; rest;)
			bytes_append(&settings, &(char *){option_list_next(&rest)}, sizeof(char *));
	bool fine = client_order(
		client, "set_options",
		settings_argument((char **)(void *)settings.data, (int)(settings.length / sizeof(char *))));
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
