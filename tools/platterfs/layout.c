/* platterfs layout: shows and sets the policy of a file or directory. */
#include "device.h"
#include "output.h"

#include "base/text.h"
#include "fs/layout.h"

#include <fts.h>

struct errand {
	char **typed, **settings; /* the same, but with the number of a device that was named by its path */
	int setting_count;
	unsigned copies; /* that the settings may lower a directory to, or 0 */
	bool recursive, json, names_paths;
	json_t *policies;      /* for JSON */
	json_t *lowered;       /* the escaped paths of the directories that lose copies with the current operand */
	struct client changed; /* open on the volume whose changes are not committed yet */
};

enum outcome { FAILED, DONE, DONE_WITH_ALL_BELOW };

typedef enum outcome visitor(struct errand *errand, struct client *client, bool is_top);

static bool set(const struct errand *errand, struct client *client, bool is_top)
{
	json_t *arguments = settings_argument(errand->settings, errand->setting_count);
	json_object_set_new(arguments, "from_above", json_boolean(!is_top));
	return client_order(client, "set_layout", arguments);
}

static enum outcome set_and_show(struct errand *errand, struct client *client, bool is_top)
{
	if (errand->setting_count && !set(errand, client, is_top))
		return FAILED;
	json_t *policy = client_call(client, "get_layout", NULL);
	if (!policy)
		return FAILED;
	if (errand->json && errand->names_paths)
		set_json_path(policy, client->path);
	if (!errand->json && !errand->setting_count) {
		char *name = name_escape(client->path);
		if (errand->names_paths)
			printf("%s:\n", name);
		print_assignments(policy);
		free(name);
	}
	if (errand->json)
		json_array_append(errand->policies, policy);
	json_decref(policy);
	return errand->recursive ? DONE : DONE_WITH_ALL_BELOW;
}

/* With --recursive each directory is set. Without, the daemon passes the number on to those that follow their parent.
 */
static enum outcome foresee_lowering(struct errand *errand, struct client *client, bool is_top)
{
	bool by_number = is_top || errand->recursive;
	json_t *reply = client_call(client, by_number ? "get_layout" : "follows_parent", NULL);
	bool lowered = by_number ? strtoul(field_text(reply, "copies"), NULL, 10) > errand->copies
				 : field_true(reply, "follows");
	json_decref(reply);
	if (lowered && !is_top) {
		char *name = name_escape(client->path);
		json_array_append_new(errand->lowered, json_string(name));
		free(name);
	}
	return !reply ? FAILED : lowered || errand->recursive ? DONE : DONE_WITH_ALL_BELOW;
}

/* An entry may have been removed or replaced since its directory was read. */
static bool has_vanished(int error)
{
	return error == ENOENT || error == ENOTDIR || error == ESTALE;
}

static enum outcome visit_entry(struct errand *errand, const char *path, visitor *visit)
{
	struct client client;
	enum outcome outcome = FAILED;
	if (client_try_open(&client, path)) {
		client.harmless = -ESTALE;
		outcome = visit(errand, &client, false);
	} else if (!has_vanished(-client.failure)) {
		complain(path, "%s", client.error.text);
	}
	client_close(&client);
	return outcome == FAILED && has_vanished(-client.failure) ? DONE_WITH_ALL_BELOW : outcome;
}

/* Visits what lies below a directory on the same volume. False if anything was complained of. */
static bool visit_below(struct errand *errand, char *path, visitor *visit, bool files_too)
{
	FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_XDEV | FTS_NOCHDIR, NULL);
	if (!tree)
		return !complain(path, "%s", strerror(errno));
	bool fine = true;
	dev_t volume = 0;
	for (FTSENT *entry; (entry = fts_read(tree));) {
		enum outcome outcome = DONE;
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
			fine &= has_vanished(entry->fts_errno) ||
				!complain(entry->fts_path, "%s", strerror(entry->fts_errno));
		else if (entry->fts_level == FTS_ROOTLEVEL)
			volume = entry->fts_statp->st_dev;
		else if ((entry->fts_info == FTS_D || (files_too && entry->fts_info == FTS_F)) &&
			 entry->fts_statp->st_dev == volume)
			outcome = visit_entry(errand, entry->fts_path, visit);
		if (outcome == DONE_WITH_ALL_BELOW)
			fts_set(tree, entry, FTS_SKIP);
		fine &= outcome != FAILED;
	}
	fts_close(tree);
	return fine;
}

static void name_lowered(const struct errand *errand)
{
	FILE *out = errand->json ? stderr : stdout;
	size_t index;
	json_t *path;
	if (!json_array_size(errand->lowered))
		return;
	fprintf(out, "These directories go down to copies=%u too, with the files in them:\n", errand->copies);
	json_array_foreach (errand->lowered, index, path)
		fprintf(out, "  %s\n", json_string_value(path));
	fputs("If one should keep more, set that again: platterfs layout DIRECTORY copies=NUMBER\n", out);
}

static bool predates_given_copies(struct client *client)
{
	json_t *reply = client_call(client, "follows_parent", NULL);
	bool predates = field_true(reply, "may_be_given");
	json_decref(reply);
	return predates;
}

static void explain_kept_copies(const struct errand *errand, const char *path)
{
	char *quoted = shell_quote(path);
	fprintf(errand->json ? stderr : stdout,
		"What had several copies before this volume's format was upgraded keeps them, in case they were asked "
		"for.\n"
		"To lower everything: platterfs layout -r %s copies=%u\n",
		quoted, errand->copies);
	free(quoted);
}

static bool commit(struct errand *errand)
{
	bool done = errand->changed.descriptor < 0 || client_commit(&errand->changed);
	client_close(&errand->changed);
	return done;
}

/* The operands on one volume share a commit. This may take the client's descriptor over. */
static bool commit_later(struct errand *errand, struct client *client)
{
	if (errand->changed.descriptor >= 0 && errand->changed.status.st_dev == client->status.st_dev)
		return true;
	bool done = commit(errand);
	errand->changed = *client;
	client->descriptor = -1;
	return done;
}

/* 0 if the settings cannot lower the copies, or are wrong. The daemon says what is wrong. */
static unsigned copies_asked(const struct errand *errand)
{
	struct policy policy = {.more_copies = COPIES_MAX};
	struct error unheard;
	bool valid =
		!layout_assign(&policy, (const char *const *)errand->settings, (size_t)errand->setting_count, &unheard);
	return valid && policy.more_copies < COPIES_MAX - 1 ? policy_copies(&policy) : 0;
}

/* The device's path if the setting names it by one, or NULL. */
static const char *device_path(const char *setting)
{
	const char *value = strchr(setting, '=');
	const struct layout_setting *named = layout_setting_of(setting);
	if (!value || !named || strcmp(named->name, "device") != 0)
		return NULL;
	struct policy policy = {0};
	struct error unheard;
	struct stat status;
	bool is_plain = layout_assign(&policy, &setting, 1, &unheard) == 0;
	return !is_plain && (strchr(value, '/') || stat(value + 1, &status) == 0) ? value + 1 : NULL;
}

/* Fills in `settings` for the client's volume. False after it has complained. */
static bool number_devices(struct errand *errand, struct client *client)
{
	bool fine = true;
	for (int index = 0; fine && index < errand->setting_count; index++) {
		const char *path = device_path(errand->typed[index]);
		json_t *devices = path ? devices_fetch(client) : NULL;
		const json_t *device = devices ? device_find_working(devices, path) : NULL;
		free(errand->settings[index]);
		errand->settings[index] =
			text_copy(device ? setting_print("device=%" PRIu64, field_number(device, "device")).text
					 : errand->typed[index]);
		fine = !path || device;
		json_decref(devices);
	}
	return fine;
}

/* If the top fails, as for a bad setting, so would everything below it. */
static bool serve_operand(struct errand *errand, char *path)
{
	struct client top;
	if (!client_open(&top, path))
		return false;
	if (!number_devices(errand, &top)) {
		client_close(&top);
		return false;
	}
	errand->copies = copies_asked(errand);
	bool directory = S_ISDIR(top.status.st_mode), fine = true;
	json_array_clear(errand->lowered);
	/* This comes first, since the daemon begins to pass the new number on at once. */
	bool lowers = directory && errand->copies && foresee_lowering(errand, &top, true) == DONE;
	bool ready = !lowers || errand->recursive || client_is_current(&top);
	if (lowers && ready)
		visit_below(errand, path, foresee_lowering, false);
	bool keeps_old = lowers && ready && !errand->recursive && predates_given_copies(&top);
	enum outcome outcome = ready ? set_and_show(errand, &top, true) : FAILED;
	if (outcome != FAILED)
		name_lowered(errand);
	if (outcome != FAILED && keeps_old)
		explain_kept_copies(errand, path);
	if (outcome == DONE && directory)
		fine = visit_below(errand, path, set_and_show, true);
	if (outcome != FAILED && errand->setting_count)
		fine &= commit_later(errand, &top);
	client_close(&top);
	return fine && outcome != FAILED;
}

/*
 * A word with "=" is a setting, even a misspelt one, unless it is an existing path that does not begin with a setting's
 * name. So is such a name alone, for which the daemon says what values it takes.
 */
static bool is_setting(const char *word)
{
	struct stat status;
	size_t name_length = strcspn(word, "=/");
	if (word[name_length] == '/')
		return false;
	bool named = layout_setting_of(word), exists = lstat(word, &status) == 0;
	return word[name_length] ? named || !exists : named && !exists;
}

static int serve_operands(struct errand *errand, const struct bytes *paths)
{
	bool fine = true;
	errand->names_paths = errand->recursive || ARRAY_COUNT(char *, paths) > 1;
	ARRAY_EACH (char *, path, paths)
		fine &= serve_operand(errand, *path);
	fine &= commit(errand);
	if (errand->json && (errand->names_paths || fine))
		print_json(json_incref(errand->names_paths ? errand->policies : json_array_get(errand->policies, 0)));
	return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_layout(const struct invocation *invocation)
{
	size_t words = (size_t)invocation->operand_count;
	struct bytes paths = {0};
	struct errand errand = {.typed = allocate(words * sizeof(char *)),
				.settings = allocate(words * sizeof(char *)),
				.recursive = flag_given(invocation, "recursive"),
				.json = flag_given(invocation, "json"),
				.policies = json_array(),
				.lowered = json_array(),
				.changed.descriptor = -1};
	for (char **word = invocation->operands; word < invocation->operands + words; word++) {
		if (is_setting(*word))
			errand.typed[errand.setting_count++] = *word;
		else
			bytes_append(&paths, word, sizeof(*word));
	}
	/* With no other path, a first word that exists is one, whatever it looks like. */
	struct stat status;
	if (!paths.length && lstat(errand.typed[0], &status) == 0) {
		bytes_append(&paths, errand.typed, sizeof(char *));
		memmove(errand.typed, errand.typed + 1, (size_t)--errand.setting_count * sizeof(char *));
	}
	int exit_status = paths.length ? serve_operands(&errand, &paths)
				       : complain_of_usage(invocation, "layout needs a PATH that exists");
	for (size_t index = 0; index < words; index++)
		free(errand.settings[index]);
	free(errand.settings);
	free(errand.typed);
	bytes_free(&paths);
	json_decref(errand.policies);
	json_decref(errand.lowered);
	return exit_status;
}

static void explain_layout(void)
{
	puts("\nSettings, also as the xattrs " LAYOUT_XATTR_PREFIX "NAME:");
	for (const struct layout_setting *setting = layout_settings; setting->name; setting++)
		print_setting_help(setting->name, setting->values, setting->help);
	puts("\nSettings may stand before or after the paths, and device= also takes a disk's path.\n"
	     "A directory passes them on to new files. platterfs defrag moves existing data.\n"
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
