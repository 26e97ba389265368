/* Each mount option: how its value is read, what it sets, and how it is shown. */
#include "fs/options.h"

#include "base/text.h"
#include "pool/find.h"

#include <strings.h>
#include <sys/mount.h>
#include <unistd.h>

#define MEMORY_BYTES_MAX (KIB * GIB)
#define KERNEL_READAHEAD_BYTES_MAX GIB
#define SHORT_BYTES_MAX GIB
#define SECONDS_MAX 86400

/* The `constant` of an option that sets a bool, or with NEGATED clears it. */
#define FLAG(field) offsetof(struct mount_options, field)
#define NEGATED (1UL << 31)

static struct option_text text_of(const char *text)
{
	struct option_text shown;
	snprintf(shown.text, sizeof shown.text, "%s", text);
	return shown;
}

static int refuse_value(const struct mount_option *option, const char *value, const char *rule, struct error *error)
{
	char *shown = name_escape(value);
	error_set(error, -EINVAL, "%s=%.64s: the value must be %s", option->name, shown, rule);
	free(shown);
	return -EINVAL;
}

static int check_size(const struct mount_option *option, const char *value, uint64_t least, uint64_t most,
		      uint64_t bytes, struct error *error)
{
	if (bytes >= least && bytes <= most)
		return 0;
	char rule[80];
	snprintf(rule, sizeof rule, "from %s to %s", size_exact(least).text, size_exact(most).text);
	return refuse_value(option, value, rule, error);
}

/* A multiple of `unit`, or "auto", which gives `automatic`. */
static int parse_size(const struct mount_option *option, const char *value, uint64_t unit, uint64_t least,
		      uint64_t most, uint64_t automatic, uint64_t *bytes, struct error *error)
{
	struct error cause;
	int given = size_or_auto_parse(value, unit, bytes, &cause);
	if (given < 0)
		return error_set(error, -EINVAL, "%s: %s", option->name, cause.text);
	if (!given)
		*bytes = automatic;
	return given ? check_size(option, value, least, most, *bytes, error) : 0;
}

static struct option_text show_window(uint64_t bytes, uint64_t automatic)
{
	return text_of(bytes == automatic ? "auto" : size_exact(bytes).text);
}

/* For an option whose argument reads "first|second". */
static int parse_choice(const struct mount_option *option, const char *value, bool *is_second, struct error *error)
{
	const char *second = strchr(option->argument, '|') + 1;
	size_t first_length = (size_t)(second - 1 - option->argument);
	*is_second = strcasecmp(value, second) == 0;
	if (*is_second || (strlen(value) == first_length && strncasecmp(value, option->argument, first_length) == 0))
		return 0;
	char rule[80];
	snprintf(rule, sizeof rule, "%.*s or %s", (int)first_length, option->argument, second);
	return refuse_value(option, value, rule, error);
}

#define SETTER(name)                                                                                         \
	static int name(const struct mount_option *option, struct mount_options *options, const char *value, \
			struct error *error)

SETTER(set_readahead)
{
	return parse_size(option, value, BLOCK_BYTES, 0, MEMORY_BYTES_MAX, READAHEAD_AUTO,
			  &options->fs.readahead.window_bytes, error);
}

static struct option_text show_readahead(const struct fs_options *options)
{
	return show_window(options->readahead.window_bytes, READAHEAD_AUTO);
}

SETTER(set_kernel_readahead)
{
	return parse_size(option, value, BLOCK_BYTES, 0, KERNEL_READAHEAD_BYTES_MAX, READAHEAD_AUTO,
			  &options->fs.kernel_readahead_bytes, error);
}

static struct option_text show_kernel_readahead(const struct fs_options *options)
{
	return show_window(options->kernel_readahead_bytes, READAHEAD_AUTO);
}

SETTER(set_cache)
{
	uint64_t *bytes = &options->fs.cache.bytes;
	if (!strchr(value, '%'))
		return parse_size(option, value, 1, CACHE_BYTES_MIN, MEMORY_BYTES_MAX, fs_options_default().cache.bytes,
				  bytes, error);
	char *end;
	double percent = strtod(value, &end);
	if (strcmp(end + strspn(end, " "), "%") != 0 || !(percent > 0 && percent <= 100))
		return refuse_value(option, value, "a size, or up to 100% of memory, such as 12.5%", error);
	double memory_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
	*bytes = round_down((uint64_t)(memory_bytes * percent / 100), MIB);
	return check_size(option, value, CACHE_BYTES_MIN, MEMORY_BYTES_MAX, *bytes, error);
}

static struct option_text show_cache(const struct fs_options *options)
{
	return text_of(size_exact(options->cache.bytes).text);
}

SETTER(set_cache_policy)
{
	bool lru;
	int result = parse_choice(option, value, &lru, error);
	options->fs.cache.policy = lru ? CACHE_LRU : CACHE_ATCA;
	return result;
}

static struct option_text show_cache_policy(const struct fs_options *options)
{
	return text_of(options->cache.policy == CACHE_LRU ? "lru" : "atca");
}

/* A time of up to a day, to the millisecond, since 0.1m is not exactly 6 in binary. `word` stands for 0. */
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

static struct option_text show_commit(const struct fs_options *options)
{
	struct option_text shown;
	snprintf(shown.text, sizeof shown.text, "%" PRIu64, fs_commit_seconds(options));
	return shown;
}

SETTER(set_spindown)
{
	return parse_time(option, value, "off", SECOND, &options->fs.sched.spindown, error);
}

static struct option_text show_spindown(const struct fs_options *options)
{
	struct option_text shown = {"off"};
	if (options->sched.spindown)
		snprintf(shown.text, sizeof shown.text, "%" PRId64, options->sched.spindown / SECOND);
	return shown;
}

SETTER(set_short_max)
{
	return parse_size(option, value, 1, 0, SHORT_BYTES_MAX, fs_options_default().sched.short_max_bytes,
			  &options->fs.sched.short_max_bytes, error);
}

static struct option_text show_short_max(const struct fs_options *options)
{
	return text_of(size_exact(options->sched.short_max_bytes).text);
}

SETTER(set_slice)
{
	return parse_size(option, value, BLOCK_BYTES, BLOCK_BYTES, SLICE_BLOCKS_MAX * BLOCK_BYTES, 0,
			  &options->fs.sched.slice_bytes, error);
}

static struct option_text show_slice(const struct fs_options *options)
{
	return show_window(options->sched.slice_bytes, 0);
}

static struct option_text show_sched(const struct fs_options *options)
{
	return text_of(options->sched.fifo ? "fifo" : "priority");
}

static struct option_text show_power(const struct fs_options *options)
{
	return text_of(options->cache.power_save ? "save" : "normal");
}

static struct option_text show_checksums(const struct fs_options *options)
{
	return text_of(options->write.no_checksums ? "off" : "on");
}

static struct option_text show_learn(const struct fs_options *options)
{
	return text_of(options->no_learning ? "off" : "on");
}

static bool *flag_of(const struct mount_option *option, struct mount_options *options)
{
	return (bool *)((char *)options + (option->constant & ~NEGATED));
}

SETTER(set_choice)
{
	return parse_choice(option, value, flag_of(option, options), error);
}

SETTER(set_switch)
{
	bool on;
	struct error cause;
	if (switch_parse(value, &on, &cause) < 0)
		return error_set(error, -EINVAL, "%s: %s", option->name, cause.text);
	*flag_of(option, options) = on == !(option->constant & NEGATED);
	return 0;
}

SETTER(set_flag)
{
	*flag_of(option, options) = !(option->constant & NEGATED);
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

/* For an option of other filesystems whose `argument` is the one way that we have. */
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
	{"readahead", "auto|SIZE", "the daemon's readahead window; off for none", set_readahead, show_readahead},
	{"kernel_readahead", "auto|SIZE", "the kernel's own readahead for this mount", set_kernel_readahead,
	 show_kernel_readahead},
	{"cache", "auto|SIZE|N%", "memory for file data (auto: an eighth of memory, at most 1G)", set_cache,
	 show_cache},
	{"cache_policy", "atca|lru", "evict by access time and recency, or by recency alone", set_cache_policy,
	 show_cache_policy},
	{"commit", "auto|TIME", "how soon unsynced changes reach the disk (default: 5)", set_commit, show_commit},
	{"sched", "priority|fifo", "short requests first, or arrival order", set_choice, show_sched,
	 FLAG(fs.sched.fifo)},
	{"short_max", "auto|SIZE", "the longest read that counts as short", set_short_max, show_short_max},
	{"slice", "auto|SIZE", "how much long work goes to the disk at once", set_slice, show_slice},
	{"power", "normal|save", "save: use the disk in rare, large bursts", set_choice, show_power,
	 FLAG(fs.cache.power_save)},
	{"spindown", "off|TIME", "put a hard disk to sleep when it has been idle for so long", set_spindown,
	 show_spindown},
	{"checksums", "on|off", "whether newly written data gets checksums", set_switch, show_checksums,
	 FLAG(fs.write.no_checksums) | NEGATED},
	{"learn", "on|off", "move files to suit reads that repeat, while the disks are idle", set_switch, show_learn,
	 FLAG(fs.no_learning) | NEGATED},

	{"device", "DEVICE", "another member of the volume; once for each", add_device},
	{"device_wait", "auto|TIME", "how long to wait for members that are not here yet", set_device_wait},
	{"degraded", NULL, "mount although members are missing", set_flag, NULL, FLAG(fs.degraded)},
	{"trace", "FILE", "record every disk request, as MSR Cambridge CSV", set_trace},
	{"foreground", NULL, "stay in the foreground, and log to standard error", set_flag, NULL, FLAG(foreground)},
	{"allow_other", NULL, "serve other users too (always so when root mounts)", set_flag, NULL, FLAG(allow_other)},
	{"allow_idmap", NULL, "allow idmapped mounts, as container runtimes make", set_flag, NULL, FLAG(allow_idmap)},
	{"remount", NULL, "change the options of a mounted volume", set_flag, NULL, FLAG(remount)},
	{"ro", NULL, "read-only: write nothing to the devices", set_flag, NULL, FLAG(fs.read_only)},
	{"rw", NULL, "read and write (the default)", set_flag, NULL, FLAG(fs.read_only) | NEGATED},
	{"relatime", NULL, "update access times after a change, or daily (the default)", set_atime, NULL,
	 ATIME_RELATIVE},
	{"noatime", NULL, "never update access times", set_atime, NULL, ATIME_NEVER},
	{"strictatime", NULL, "update access times on every access", set_atime, NULL, ATIME_STRICT},
	{"nodiratime", NULL, "never update access times of directories", set_flag, NULL, FLAG(fs.no_directory_atime)},
	{"sync", NULL, "make every write and change to a directory durable at once", set_kernel_flag, NULL,
	 MS_SYNCHRONOUS},
	{"dirsync", NULL, "make every change to a directory durable at once", set_flag, NULL, FLAG(fs.directory_sync)},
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
	{"diratime", NULL, NULL, set_flag, NULL, FLAG(fs.no_directory_atime) | NEGATED},
	{"async", NULL, NULL, clear_kernel_flag, NULL, MS_SYNCHRONOUS},
	{"suid", NULL, NULL, clear_kernel_flag, NULL, MS_NOSUID},
	{"dev", NULL, NULL, clear_kernel_flag, NULL, MS_NODEV},
	{"exec", NULL, NULL, clear_kernel_flag, NULL, MS_NOEXEC},
	{NULL},
};
