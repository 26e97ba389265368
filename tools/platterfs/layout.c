/* platterfs layout: shows and sets the policy of a file or directory. */
#include "client.h"
#include "command.h"
#include "output.h"

#include "fs/layout.h"

static int run_layout(const struct invocation *invocation)
{
	struct client client;
	if (!client_open(&client, invocation->operands[0]))
		return EXIT_FAILURE;
	bool changing = invocation->operand_count > 1;
	bool changed =
		!changing || client_set(&client, "set_layout", invocation->operands + 1, invocation->operand_count - 1);
	json_t *policy = changed ? client_call(&client, "get_layout", NULL) : NULL;
	client_close(&client);
	if (!policy)
		return EXIT_FAILURE;
	if (flag_given(invocation, "json"))
		print_json(json_incref(policy));
	else if (!changing)
		print_assignments(policy);
	json_decref(policy);
	return EXIT_SUCCESS;
}

static void explain_layout(void)
{
	puts("\nSettings, also as the xattrs " LAYOUT_XATTR_PREFIX "NAME:");
	for (const struct layout_setting *setting = layout_settings; setting->name; setting++)
		print_setting_help(setting->name, setting->values, setting->help);
	puts("\nA directory passes them on to new files. platterfs defrag moves existing data.");
}

const struct subcommand layout_command = {
	.name = "layout",
	.operands = "PATH [NAME=VALUE...]",
	.summary = "Show or set how a file or directory is placed and served",
	.flags = {{"json", 0, NULL, "print JSON"}},
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.run = run_layout,
	.explain = explain_layout,
};
