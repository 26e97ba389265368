/* platterfs layout: shows and sets the policy of a file or directory. */
#include "client.h"
#include "command.h"
#include "output.h"

#include "base/text.h"
#include "fs/layout.h"

#include <fts.h>

struct errand {
	char **settings;
	int setting_count;
	bool json, names_paths;
	json_t *policies; /* for JSON */
};

static bool visit(struct errand *errand, const char *path)
{
	struct client client;
	if (!client_open(&client, path))
		return false;
	bool set = !errand->setting_count || client_set(&client, "set_layout", errand->settings, errand->setting_count);
	json_t *policy = set ? client_call(&client, "get_layout", NULL) : NULL;
	client_close(&client);
	if (!policy)
		return false;
	if (errand->json && errand->names_paths)
		set_json_path(policy, path);
	if (!errand->json && !errand->setting_count) {
		char *name = name_escape(path);
		if (errand->names_paths)
			printf("%s:\n", name);
		print_assignments(policy);
		free(name);
	}
	if (errand->json)
		json_array_append(errand->policies, policy);
	json_decref(policy);
	return true;
}

static bool visit_tree(struct errand *errand, char *path)
{
	FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_XDEV | FTS_NOCHDIR, NULL);
	if (!tree)
		return !complain(path, "%s", strerror(errno));
	bool fine = true;
	dev_t volume = 0;
	/* If the top fails, as for a bad setting, so would everything below it. */
	for (FTSENT *entry; (entry = fts_read(tree));) {
		bool is_top = entry->fts_level == FTS_ROOTLEVEL;
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
			fine = !complain(entry->fts_path, "%s", strerror(entry->fts_errno));
		} else if (entry->fts_info == FTS_D || entry->fts_info == FTS_F) {
			volume = is_top ? entry->fts_statp->st_dev : volume;
			if (entry->fts_statp->st_dev == volume && !visit(errand, entry->fts_path))
				fine = false;
		}
		if (is_top && !fine)
			break;
	}
	fts_close(tree);
	return fine;
}

/* After the first, a word is a path if it exists and could not be a setting. */
static bool is_path(const char *word)
{
	struct stat status;
	return (!strchr(word, '=') || strchr(word, '/')) && lstat(word, &status) == 0;
}

static int run_layout(const struct invocation *invocation)
{
	bool recursive = flag_given(invocation, "recursive"), fine = true;
	int paths = 1;
	while (paths < invocation->operand_count && is_path(invocation->operands[paths]))
		paths++;
	struct errand errand = {invocation->operands + paths, invocation->operand_count - paths,
				flag_given(invocation, "json"), recursive || paths > 1, json_array()};
	for (char **path = invocation->operands; path < invocation->operands + paths; path++)
		fine &= recursive ? visit_tree(&errand, *path) : visit(&errand, *path);
	if (errand.json && (errand.names_paths || fine))
		print_json(json_incref(errand.names_paths ? errand.policies : json_array_get(errand.policies, 0)));
	json_decref(errand.policies);
	return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void explain_layout(void)
{
	puts("\nSettings, also as the xattrs " LAYOUT_XATTR_PREFIX "NAME:");
	for (const struct layout_setting *setting = layout_settings; setting->name; setting++)
		print_setting_help(setting->name, setting->values, setting->help);
	puts("\nA directory passes them on to new files. platterfs defrag moves existing data.\n"
	     "A change of copies also reaches what exists, in the background; platterfs protect waits for that.");
}

const struct subcommand layout_command = {
	.name = "layout",
	.operands = "PATH... [NAME=VALUE...]",
	.summary = "Show or set how a file or directory is placed and served",
	.flags = {{"recursive", 'r', NULL, "also everything below the directories"}, {"json", 0, NULL, "print JSON"}},
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.run = run_layout,
	.explain = explain_layout,
};
