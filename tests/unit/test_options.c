#include "fs/options.h"
#include "unit.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static struct mount_options parsed(const char *list)
{
	struct mount_options options = mount_options_default();
	struct error error;
	if (mount_options_parse(&options, list, false, &error) < 0)
		FAIL("%s: %s", list, error.text);
	return options;
}

TEST(each_option_reaches_its_setting)
{
	struct mount_options options = parsed("readahead=132K,kernel_readahead=0,cache=64m,cache_policy=lru,commit=30,"
					      "sched=fifo,short_max=64K,slice=2M,power=save,checksums=off,degraded,ro,"
					      "noatime,dirsync,nosuid,device=/dev/b,device=\"/a,b\",trace=t.csv");
	const struct fs_options *fs = &options.fs;
	EXPECT_EQUAL(fs->readahead.window_bytes, 132 * KIB);
	EXPECT_EQUAL(fs->kernel_readahead_bytes, 0);
	EXPECT_EQUAL(fs->cache.bytes, 64 * MIB);
	EXPECT_EQUAL(fs->cache.policy, CACHE_LRU);
	EXPECT_EQUAL(fs->commit_seconds, 30);
	EXPECT_EQUAL(fs->sched.short_max_bytes, 64 * KIB);
	EXPECT_EQUAL(fs->sched.slice_bytes, 2 * MIB);
	EXPECT_EQUAL(fs->atime, ATIME_NEVER);
	EXPECT(fs->sched.fifo && fs->cache.power_save && fs->write.no_checksums);
	EXPECT(fs->degraded && fs->read_only && fs->directory_sync);
	EXPECT_EQUAL(options.kernel_flags, MS_NOSUID);
	EXPECT_EQUAL(options.device_count, 2);
	ck_assert_str_eq(options.devices[1], "/a,b");
	ck_assert_str_eq(options.trace_path, "t.csv");
	mount_options_free(&options);
}

TEST(the_last_word_wins_however_it_is_typed)
{
	struct mount_options options = parsed("ro,noexec,sched=fifo,,rw, exec ,Sched = PRIORITY,Short-Max=1MiB,");
	EXPECT(!options.fs.read_only && !options.fs.sched.fifo && !options.kernel_flags);
	EXPECT_EQUAL(options.fs.sched.short_max_bytes, MIB);
}

TEST(options_take_sizes_switches_and_times_as_people_type_them)
{
	struct fs_options fs =
		parsed("readahead=937K,kernel_readahead=1MB,checksums=no,commit=1m,cache=8M,cache=auto").fs;
	EXPECT_EQUAL(fs.readahead.window_bytes, 940 * KIB);
	EXPECT_EQUAL(fs.kernel_readahead_bytes, 980 * KIB);
	EXPECT_EQUAL(fs.commit_seconds, 60);
	EXPECT_EQUAL(fs.cache.bytes, fs_options_default().cache.bytes);
	EXPECT(fs.write.no_checksums);

	fs = parsed("readahead=off,kernel_readahead=0,kernel_readahead=on,checksums=0,checksums=Yes,cache=50%").fs;
	EXPECT_EQUAL(fs.readahead.window_bytes, 0);
	EXPECT_EQUAL(fs.kernel_readahead_bytes, READAHEAD_AUTO);
	EXPECT_EQUAL(fs.cache.bytes / MIB, (uint64_t)(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 2 / MIB);
	EXPECT(!fs.write.no_checksums);
}

TEST(what_mount_passes_along_is_accepted)
{
	struct mount_options options = parsed("defaults,nofail,_netdev,x-systemd.device-timeout=5,lazytime,user=ann,"
					      "user_id=0,group_id=0,default_permissions,blksize=4096");
	EXPECT(!options.fs.read_only && !options.kernel_flags);
}

static const struct {
	const char *list, *message;
} refusals[] = {
	{"ro,turbo", "unknown option 'turbo'"},
	{"cache", "cache needs a value"},
	{"cache=", "cache needs a value"},
	{"ro=1", "ro takes no value"},
	{"cache=lots", "cache: 'lots' is not a size"},
	{"cache=1K", "from 4M"},
	{"cache=1,5G", "'1,5G' is ambiguous"},
	{"cache=101%", "up to 100%"},
	{"cache=off", "from 4M"},
	{"cahce=1G", "unknown option 'cahce' (did you mean 'cache'?)"},
	{"nofial", "(did you mean 'nofail'?)"},
	{"slice=0", "from 4K to 4M"},
	{"sched=fast", "priority or fifo"},
	{"checksums=o", "on or off"},
	{"commit=-1", "is not a time"},
	{"commit=1.5", "whole number of seconds"},
	{"commit=99999999999999999999", "whole number of seconds"},
};

TEST_EACH(a_bad_option_is_refused_by_name, COUNT_OF(refusals))
{
	struct mount_options options = mount_options_default();
	struct error error;
	EXPECT_EQUAL(mount_options_parse(&options, refusals[row].list, false, &error), -EINVAL);
	if (!strstr(error.text, refusals[row].message))
		FAIL("%s", error.text);
}

TEST(sloppy_forgives_only_unknown_names)
{
	struct mount_options options = mount_options_default();
	struct error error;
	EXPECT_OK(mount_options_parse(&options, "turbo,ro", true, &error));
	EXPECT(options.fs.read_only);
	EXPECT_EQUAL(mount_options_parse(&options, "cache=lots", true, &error), -EINVAL);
}

TEST(what_tune_shows_can_be_tuned)
{
	struct fs_options wanted = parsed("readahead=0,kernel_readahead=1M,cache=5000000,cache_policy=lru,commit=9,"
					  "sched=fifo,short_max=1000,slice=8K,power=save,checksums=off")
					   .fs;
	struct fs_options tuned = fs_options_default();
	for (const struct mount_option *option = mount_option_table; option->name; option++) {
		if (!option->show)
			continue;
		char setting[128];
		struct error error;
		snprintf(setting, sizeof setting, "%s=%s", option->name, option->show(option, &wanted).text);
		EXPECT_OK(option_tune(&tuned, setting, &error));
		EXPECT(strcmp(option->show(option, &tuned).text, option->show(option, &wanted).text) == 0);
	}
	EXPECT_EQUAL(tuned.cache.bytes, 5000000);
}

TEST(a_refused_tuning_changes_nothing)
{
	struct fs_options options = fs_options_default();
	struct error error;
	EXPECT_EQUAL(option_tune(&options, "ro", &error), -EINVAL);
	EXPECT_EQUAL(option_tune(&options, "trace=/tmp/x", &error), -EINVAL);
	EXPECT_EQUAL(option_tune(&options, "readahead=lots", &error), -EINVAL);
	EXPECT(!options.read_only && options.readahead.window_bytes == READAHEAD_AUTO);
}

static void put_file(const char *folder, const char *name, const char *text)
{
	char path[128];
	snprintf(path, sizeof path, "%s/%s", folder, name);
	FILE *file = text ? fopen(path, "w") : NULL;
	EXPECT(text ? file && fputs(text, file) >= 0 && !fclose(file) : !remove(path));
}

TEST(memory_is_the_least_of_the_machine_and_the_control_groups_above_the_process)
{
	char root[] = "/tmp/platterfs-groups-XXXXXX", membership[64], group[64];
	EXPECT(mkdtemp(root));
	snprintf(membership, sizeof membership, "%s/cgroup", root);
	snprintf(group, sizeof group, "%s/job", root);
	EXPECT_OK(mkdir(group, 0700));
	uint64_t physical = memory_limit_under(membership, root);
	EXPECT(physical > 64 * MIB);
	put_file(root, "cgroup", "1:name=systemd:/other\n0::/job/step\n");
	put_file(group, "memory.max", "max\n");
	EXPECT_EQUAL(memory_limit_under(membership, root), physical);
	put_file(root, "memory.max", "67108864\n");
	EXPECT_EQUAL(memory_limit_under(membership, root), 64 * MIB);
	put_file(group, "memory.high", "33554432\n");
	EXPECT_EQUAL(memory_limit_under(membership, root), 32 * MIB);
	put_file(root, "cgroup", "0::/\n");
	EXPECT_EQUAL(memory_limit_under(membership, root), 64 * MIB);
	const char *made[] = {"job/memory.max", "job/memory.high", "job", "memory.max", "cgroup", ""};
	for (size_t index = 0; index < COUNT_OF(made); index++)
		put_file(root, made[index], NULL);
}
