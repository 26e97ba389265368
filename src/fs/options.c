/* Parsing lists of mount options. The options themselves are in option_table.c. */
#include "fs/options.h"

#include "base/nearest.h"
#include "base/text.h"
#include "pool/find.h"

#include <ctype.h>
#include <strings.h>
#include <sys/mount.h>

/* Accepted and ignored: meant for mount(8) or systemd, always true, or repeated from the kernel's list on a remount. */
static const char *const harmless_names[] = {
	"defaults", "auto",	  "noauto",	   "nofail",	"_netdev",  "user",	  "users",
	"nouser",   "owner",	  "group",	   "comment",	"lazytime", "nolazytime", "norelatime",
	"iversion", "noiversion", "silent",	   "loud",	"nomand",   "acl",	  "user_xattr",
	"user_id",  "group_id",	  "blksize",	   "helper",	"uhelper",  "seclabel",	  "default_permissions",
	"barrier",  "delalloc",	  "auto_da_alloc", "nodiscard", "noquota",
};

static bool is_harmless(const char *name)
{
	for (size_t index = 0; index < COUNT_OF(harmless_names); index++)
		if (strcasecmp(name, harmless_names[index]) == 0)
			return true;
	return !*name || strncasecmp(name, "x-", 2) == 0;
}

static const struct mount_option *option_named(const char *name)
{
	for (const struct mount_option *option = mount_option_table; option->name; option++)
		if (setting_is_named(option->name, name))
			return option;
	return NULL;
}

static char *trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
		*--end = 0;
	return text;
}

struct setting {
	const char *name, *value; /* `value` is NULL without an equals sign */
};

static struct setting split_setting(char *text)
{
	char *name = strsep(&text, "=");
	return (struct setting){trim(name), text ? trim(text) : NULL};
}

static int refuse_name(const char *name, const char *way_out, struct error *error)
{
	char *shown = name_escape(name);
	struct nearest nearest = {name};
	for (const struct mount_option *option = mount_option_table; option->name; option++)
		nearest_consider(&nearest, option->name);
	for (size_t index = 0; index < COUNT_OF(harmless_names); index++)
		nearest_consider(&nearest, harmless_names[index]);
	error_set(error, -EINVAL, "unknown option '%.64s'%s; %s", shown, nearest.hint, way_out);
	free(shown);
	return -EINVAL;
}

static int apply(const struct mount_option *option, struct mount_options *options, const char *value,
		 struct error *error)
{
	if (option->argument && (!value || !*value))
		return error_set(error, -EINVAL, "%s needs a value: %s=%s", option->name, option->name,
				 option->argument);
	if (!option->argument && value)
		return error_set(error, -EINVAL, "%s takes no value", option->name);
	return option->set(option, options, value, error);
}

/* As in fstab, a comma in double quotes separates nothing. Nor does one between digits: cache=1,5G is one bad value. */
char *option_list_next(char **list)
{
	char *item = *list, *in = item, *out = item;
	for (bool quoted = false; *in; in++) {
		bool in_number = out > item && isdigit((unsigned char)out[-1]) && isdigit((unsigned char)in[1]);
		if (*in == ',' && !quoted && !in_number)
			break;
		if (*in == '"')
			quoted = !quoted;
		else
			*out++ = *in;
	}
	*list = *in ? in + 1 : NULL;
	*out = 0;
	return item;
}

int mount_options_parse(struct mount_options *options, const char *list, bool sloppy, struct error *error)
{
	char *copy = text_copy(list);
	int result = 0;
	for (char *rest = copy; rest && result == 0;) {
		struct setting setting = split_setting(option_list_next(&rest));
		const struct mount_option *option = option_named(setting.name);
		if (option)
			result = apply(option, options, setting.value, error);
		else if (!sloppy && !is_harmless(setting.name))
			result = refuse_name(setting.name, "mount.platterfs --help lists the options", error);
	}
	free(copy);
	if (options->kernel_flags & MS_SYNCHRONOUS)
		options->fs.directory_sync = true;
	return result;
}

int option_tune(struct fs_options *options, const char *text, struct error *error)
{
	char *copy = text_copy(text);
	struct setting setting = split_setting(copy);
	const struct mount_option *option = option_named(setting.name);
	struct mount_options changed = {.fs = *options};
	int result;
	if (!option)
		result = refuse_name(setting.name, "platterfs tune MOUNT lists the options", error);
	else if (!option->show)
		result = error_set(error, -EINVAL, "%s cannot be tuned; give it to mount with -o", option->name);
	else
		result = apply(option, &changed, setting.value, error);
	if (result == 0)
		*options = changed.fs;
	free(copy);
	return result;
}

struct mount_options mount_options_default(void)
{
	return (struct mount_options){.fs = fs_options_default(), .device_wait = WAIT_AUTO};
}

void mount_options_free(struct mount_options *options)
{
	free(options->trace_path);
	for (size_t index = 0; index < COUNT_OF(options->contexts); index++)
		free(options->contexts[index]);
	for (unsigned index = 0; index < options->device_count; index++)
		free(options->devices[index]);
}

void mount_options_help(FILE *out)
{
	for (const struct mount_option *option = mount_option_table; option->name; option++) {
		if (!option->help)
			continue;
		char usage[64];
		snprintf(usage, sizeof usage, "%s%s%s", option->name, option->argument ? "=" : "",
			 option->argument ? option->argument : "");
		fprintf(out, "  %-27s %s\n", usage, option->help);
	}
}
