/* Each mount option: how its value is read, what it sets, and how it is shown. */
#include "fs/options.h"

#include "pool/find.h"

#include <strings.h>
#include <sys/mount.h>
#include <unistd.h>

struct fs_options fs_options_default(void)
{
	uint64_t memory_bytes = memory_limit();
	return (struct fs_options){
		/* Long enough to mend a cable, and short beside the day or two that a large disk takes to copy. */
		.rebuild_after_seconds = 6 * UINT64_C(3600),
		.kernel_readahead_bytes = READAHEAD_AUTO,
		.sched = SCHED_SETTINGS_DEFAULT,
		.cache = {.bytes = MAX(round_down(memory_bytes / 8, MIB), CACHE_BYTES_MIN), .policy = CACHE_ATCA},
		.readahead = {READAHEAD_AUTO},
	};
}

#define MEMORY_BYTES_MAX (KIB * GIB)
#define SECONDS_MAX 86400

/* The `constant` of an option that sets this field. With NEGATED, a bool that the option clears. */
#define FIELD(field) offsetof(struct mount_options, field)
#define NEGATED (1UL << 31)
#define VALUE(type, option, options) (*(type *)(void *)((char *)(options) + ((option)->constant & ~NEGATED)))
_Static_assert(FIELD(fs) == 0, "the same offsets serve a struct fs_options");

#define SETTER(name)                                                                                         \
	static int name(const struct mount_option *option, struct mount_options *options, const char *value, \
			struct error *error)
#define GETTER(name) \
	static struct setting_text name(const struct mount_option *option, const struct fs_options *options)

static int refuse_value(const struct mount_option *option, const char *value, const char *rule, struct error *error)
{
	char *shown = name_escape(value);
	error_set(error, -EINVAL, "%s=%.64s: the value must be %s", option->name, shown, rule);
	free(shown);
	return -EINVAL;
}

static bool is_in_range(const struct mount_option *option, uint64_t bytes)
{
	return bytes >= option->least && bytes <= option->most;
}

SETTER(check_size)
{
	struct error rule;
	error_set(&rule, 0, "from %s to %s", size_exact(option->least).text, size_exact(option->most).text);
	return is_in_range(option, VALUE(uint64_t, option, options)) ? 0
								     : refuse_value(option, value, rule.text, error);
}

/* "auto" gives the default. */
SETTER(set_size)
{
	struct error cause;
	struct fs_options defaults = fs_options_default();
	int given = size_or_auto_parse(value, option->unit, &VALUE(uint64_t, option, options), &cause);
	if (given < 0)
		return error_set(error, -EINVAL, "%s: %s", option->name, cause.text);
	if (!given)
		VALUE(uint64_t, option, options) = VALUE(uint64_t, option, &defaults);
	return given ? check_size(option, options, value, error) : 0;
}

/* A default that lies outside the range leaves the choice to the daemon. */
GETTER(show_size)
{
	uint64_t bytes = VALUE(const uint64_t, option, options);
	return setting_print("%s", is_in_range(option, bytes) ? size_exact(bytes).text : "auto");
}

SETTER(set_cache)
{
	if (!strchr(value, '%'))
		return set_size(option, options, value, error);
	char *end;
	double percent = strtod(value, &end);
	if (strcmp(end + strspn(end, " "), "%") != 0 || !(percent > 0 && percent <= 100))
		return refuse_value(option, value, "a size, or up to 100% of memory, such as 12.5%", error);
	double memory_bytes = (double)memory_limit();
	options->fs.cache.bytes = round_down((uint64_t)(memory_bytes * percent / 100), MIB);
	return check_size(option, options, value, error);
}

/* The index of the value among the words of the option's `argument`. */
static int parse_choice(const struct mount_option *option, const char *value, struct error *error)
{
	struct error rule;
	error_set(&rule, 0, "%s or %s", choice_show(option->argument, 0).text, choice_show(option->argument, 1).text);
	int index = choice_parse(option->argument, value);
	return index < 0 ? refuse_value(option, value, rule.text, error) : index;
}

/* The second word sets the bool. */
SETTER(set_choice)
{
	int index = parse_choice(option, value, error);
	VALUE(bool, option, options) = index == 1;
	return MIN(index, 0);
}

GETTER(show_choice)
{
	return choice_show(option->argument, VALUE(const bool, option, options));
}

SETTER(set_cache_policy)
{
	int index = parse_choice(option, value, error);
	options->fs.cache.policy = index == 1 ? CACHE_LRU : CACHE_ATCA;
	return MIN(index, 0);
}

GETTER(show_cache_policy)
{
	return choice_show(option->argument, options->cache.policy == CACHE_LRU);
}

/* A time of up to a day, rounded to the millisecond, since 0.1m is not exactly 6 s in binary. `word` means 0. */
static int parse_time(const struct mount_option *option, const char *value, const char *word, nanos unit, nanos *time,
		      struct error *error)
{
	double seconds = 0;
	struct error cause;
	if (strcasecmp(value, word) != 0 && duration_parse(value, &seconds, &cause) < 0)
		return error_set(error, -EINVAL, "%s: %s", option->name, cause.text);
	nanos parsed = (nanos)(MIN(seconds, SECONDS_MAX + 1) * 1000 + 0.5) * MILLISECOND;
	if (parsed % unit || parsed > SECONDS_MAX * SECOND || (unit == SECOND && seconds > 0 && !parsed)) {
		error_set(&cause, 0, "%s, or %s",
			  unit == SECOND ? "a whole number of seconds up to 86400" : "a time of up to a day", word);
		return refuse_value(option, value, cause.text, error);
	}
	*time = parsed;
	return 0;
}

SETTER(set_commit)
{
	nanos interval = 0;
	int result = parse_time(option, value, "auto", SECOND, &interval, error);
	options->fs.commit_seconds = (uint64_t)(interval / SECOND);
	return result;
}

GETTER(show_commit)
{
	return setting_print("%" PRIu64, fs_commit_seconds(options));
}

SETTER(set_time)
{
	return parse_time(option, value, "off", SECOND, &VALUE(nanos, option, options), error);
}

GETTER(show_time)
{
	nanos time = VALUE(const nanos, option, options);
	return time ? setting_print("%" PRId64, time / SECOND) : setting_print("off");
}

/* The rest is for the volume's users, who must not be shut out. */
SETTER(set_rebuild_share)
{
	char *end;
	long percent = strtol(value, &end, 10);
	end += end == value ? 0 : strspn(end, " ");
	if (end == value || (*end && strcmp(end, "%") != 0) || percent < 0 || percent > 95)
		return refuse_value(option, value, "a whole percentage from 0 to 95, such as 50%", error);
	options->fs.sched.rebuild_share = (unsigned)percent;
	return 0;
}

GETTER(show_rebuild_share)
{
	return setting_print("%u%%", options->sched.rebuild_share);
}

SETTER(set_rebuild_after)
{
	double seconds = 0;
	struct error cause;
	bool off = strcasecmp(value, "off") == 0 || strcasecmp(value, "never") == 0;
	if (!off && duration_parse(value, &seconds, &cause) < 0)
		return error_set(error, -EINVAL, "%s: %s", option->name, cause.text);
	if (seconds > 365 * SECONDS_MAX)
		return refuse_value(option, value, "a time of up to 365 days, or off", error);
	options->fs.rebuild_after_seconds = off ? REBUILD_NEVER : (uint64_t)(seconds + 0.5);
	return 0;
}

GETTER(show_rebuild_after)
{
	return options->rebuild_after_seconds == REBUILD_NEVER
		       ? setting_print("off")
		       : setting_print("%" PRIu64, options->rebuild_after_seconds);
}

/* Like set_choice for "on|off", but it takes "yes", "0" and the like too. */
SETTER(set_switch)
{
	bool on;
	struct error cause;
	if (switch_parse(value, &on, &cause) < 0)
		return error_set(error, -EINVAL, "%s: %s", option->name, cause.text);
	VALUE(bool, option, options) = !on;
	return 0;
}

SETTER(set_flag)
{
	VALUE(bool, option, options) = !(option->constant & NEGATED);
	return 0;
}

SETTER(set_kernel_flag)
{
	options->kernel_flags |= option->constant;
	return 0;
}

SETTER(clear_kernel_flag)
{
	options->kernel_flags &= ~option->constant;
	return 0;
}

SETTER(set_atime)
{
	options->fs.atime = (enum atime_rule)option->constant;
	return 0;
}

SETTER(set_trace)
{
	free(options->trace_path);
	options->trace_path = text_copy(value);
	return 0;
}

SETTER(set_context)
{
	char **context = &options->contexts[option->constant];
	free(*context);
	ASSERT(asprintf(context, "%s=\"%s\"", option->name, value) > 0);
	return 0;
}

/* For an option of other filesystems, of which only the value in `argument` is true here. */
SETTER(confirm)
{
	return strcasecmp(value, option->argument) == 0 ? 0 : refuse_value(option, value, option->argument, error);
}

SETTER(add_device)
{
	if (options->device_count == DEVICES_MAX - 1)
		return error_set(error, -E2BIG, "too many devices: a volume has at most %d", DEVICES_MAX);
	options->devices[options->device_count++] = text_copy(value);
	return 0;
}

SETTER(set_device_wait)
{
	options->device_wait = WAIT_AUTO;
	return strcasecmp(value, "auto") == 0
		       ? 0
		       : parse_time(option, value, "auto", MILLISECOND, &options->device_wait, error);
}

const struct mount_option mount_option_table[] = {
	{"readahead", "auto|SIZE", "the daemon's readahead window; off for none", set_size, show_size,
	 FIELD(fs.readahead.window_bytes), BLOCK_BYTES, 0, MEMORY_BYTES_MAX},
	{"kernel_readahead", "auto|SIZE", "the kernel's own readahead for this mount", set_size, show_size,
	 FIELD(fs.kernel_readahead_bytes), BLOCK_BYTES, 0, GIB},
	{"cache", "auto|SIZE|N%", "memory for file data and metadata (auto: an eighth of memory)", set_cache, show_size,
	 FIELD(fs.cache.bytes), 1, CACHE_BYTES_MIN, MEMORY_BYTES_MAX},
	{"cache_policy", "atca|lru", "evict by access time and recency, or by recency alone", set_cache_policy,
	 show_cache_policy},
	{"commit", "auto|TIME", "how soon unsynced changes reach the disk (default: 5)", set_commit, show_commit},
	{"sched", "priority|fifo", "short requests first, or arrival order", set_choice, show_choice,
	 FIELD(fs.sched.fifo)},
	{"short_max", "auto|SIZE", "the longest read that counts as short", set_size, show_size,
	 FIELD(fs.sched.short_max_bytes), 1, 0, GIB},
	{"slice", "auto|SIZE", "how much long work goes to the disk at once", set_size, show_size,
	 FIELD(fs.sched.slice_bytes), BLOCK_BYTES, BLOCK_BYTES, SLICE_BLOCKS_MAX *BLOCK_BYTES},
	{"power", "normal|save", "save: use the disk in rare, large bursts", set_choice, show_choice,
	 FIELD(fs.cache.power_save)},
	{"spindown", "off|TIME", "put a hard disk to sleep when it has been idle for so long", set_time, show_time,
	 FIELD(fs.sched.spindown)},
	{"rebuild_share", "N%", "how much of a busy disk's time goes to restoring copies (default: 50%)",
	 set_rebuild_share, show_rebuild_share},
	{"rebuild_after", "off|TIME", "copy again what a member had when it is away for so long (default: 6h)",
	 set_rebuild_after, show_rebuild_after},
	{"disk_timeout", "off|TIME", "go on without a member that answers nothing for so long (default: 60)", set_time,
	 show_time, FIELD(fs.sched.timeout)},
	{"checksums", "on|off", "whether newly written data gets checksums", set_switch, show_choice,
	 FIELD(fs.write.no_checksums)},
	{"learn", "on|off", "move files to suit reads that repeat, while the disks are idle", set_switch, show_choice,
	 FIELD(fs.no_learning)},

	{"device", "DEVICE", "another member of the volume; once for each", add_device},
	{"device_wait", "auto|TIME", "how long to wait for members that are not here yet", set_device_wait},
	{"degraded", NULL, "mount although members are missing", set_flag, NULL, FIELD(fs.degraded)},
	{"trace", "FILE", "record every disk request, as MSR Cambridge CSV", set_trace},
	{"foreground", NULL, "stay in the foreground, and log to standard error", set_flag, NULL, FIELD(foreground)},
	{"allow_other", NULL, "serve other users too (always so when root mounts)", set_flag, NULL, FIELD(allow_other)},
	{"allow_idmap", NULL, "allow idmapped mounts, as container runtimes make", set_flag, NULL, FIELD(allow_idmap)},
	{"remount", NULL, "change the options of a mounted volume", set_flag, NULL, FIELD(remount)},
	{"ro", NULL, "read-only: write nothing to the devices", set_flag, NULL, FIELD(fs.read_only)},
	{"rw", NULL, "read and write (the default)", set_flag, NULL, FIELD(fs.read_only) | NEGATED},
	{"relatime", NULL, "update access times after a change, or daily (the default)", set_atime, NULL,
	 ATIME_RELATIVE},
	{"noatime", NULL, "never update access times", set_atime, NULL, ATIME_NEVER},
	{"strictatime", NULL, "update access times on every access", set_atime, NULL, ATIME_STRICT},
	{"nodiratime", NULL, "never update access times of directories", set_flag, NULL, FIELD(fs.no_directory_atime)},
	{"sync", NULL, "make every write and change to a directory durable at once", set_kernel_flag, NULL,
	 MS_SYNCHRONOUS},
	{"dirsync", NULL, "make every change to a directory durable at once", set_flag, NULL, FIELD(fs.directory_sync)},
	{"nosuid", NULL, "ignore set-user-ID and set-group-ID bits", set_kernel_flag, NULL, MS_NOSUID},
	{"nodev", NULL, "refuse to open device files", set_kernel_flag, NULL, MS_NODEV},
	{"noexec", NULL, "refuse to run programs", set_kernel_flag, NULL, MS_NOEXEC},
	{"nosymfollow", NULL, "refuse to follow symbolic links", set_kernel_flag, NULL, MS_NOSYMFOLLOW},
	{"errors", "remount-ro", "write nothing more after a disk error (always so)", confirm},
	{"context", "CONTEXT", "the SELinux context of all files", set_context, NULL, 0},

	{"fscontext", "CONTEXT", NULL, set_context, NULL, 1},
	{"defcontext", "CONTEXT", NULL, set_context, NULL, 2},
	{"rootcontext", "CONTEXT", NULL, set_context, NULL, 3},
	{"data", "ordered", NULL, confirm},
	{"symfollow", NULL, NULL, clear_kernel_flag, NULL, MS_NOSYMFOLLOW},
	{"atime", NULL, NULL, set_atime, NULL, ATIME_RELATIVE},
	{"nostrictatime", NULL, NULL, set_atime, NULL, ATIME_RELATIVE},
	{"diratime", NULL, NULL, set_flag, NULL, FIELD(fs.no_directory_atime) | NEGATED},
	{"async", NULL, NULL, clear_kernel_flag, NULL, MS_SYNCHRONOUS},
	{"suid", NULL, NULL, clear_kernel_flag, NULL, MS_NOSUID},
	{"dev", NULL, NULL, clear_kernel_flag, NULL, MS_NODEV},
	{"exec", NULL, NULL, clear_kernel_flag, NULL, MS_NOEXEC},
	{NULL},
};
