#include "pool.h"

#include <stdio.h>

struct name pool_name(unsigned number)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "%u", number);
	return name;
}

uint64_t pool_file_bytes(unsigned number)
{
	return number % 2 ? 300 * KIB + number : 1000 * (number + 1ULL);
}

void make_apart(struct machine *machine, const char *path, uint64_t tag, uint64_t bytes)
{
	EXPECT_OK(path_create(machine, "apart", S_IFDIR | 0755));
	file_make(machine, "apart/file", tag, bytes);
	struct inode *inode;
	EXPECT_OK(path_find(machine, "apart/file", &inode));
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	inode_put(&machine->fs->meta, inode);
	EXPECT_OK(path_rename(machine, "apart/file", path, 0));
	EXPECT_OK(path_remove(machine, "apart"));
}

struct machine *pool_start(struct plan plan)
{
	plan.disk_bytes = plan.disk_bytes ? plan.disk_bytes : DISK_BYTES;
	plan.node_bytes = NODE_BYTES_MIN;
	struct machine *machine = machine_start(plan);
	for (unsigned number = 0; number < POOL_FILES; number++)
		make_apart(machine, pool_name(number).text, number + 1, pool_file_bytes(number));
	EXPECT_OK(fs_sync(machine->fs));
	return machine;
}

void pool_expect(struct machine *machine)
{
	for (unsigned number = 0; number < POOL_FILES; number++)
		file_expect(machine, pool_name(number).text, number + 1, pool_file_bytes(number));
}

void pool_stop(struct machine *machine)
{
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

unsigned copy_devices(struct machine *machine, const char *path, unsigned copy)
{
	struct inode *inode;
	uint64_t devices;
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	EXPECT_OK(extents_devices(&machine->fs->meta, inode, 1U << copy, 0, END_OF_FILE, &devices));
	inode_put(&machine->fs->meta, inode);
	return (unsigned)devices;
}

unsigned devices_of(struct machine *machine, const char *path)
{
	return copy_devices(machine, path, 0);
}

void make_on(struct machine *machine, const char *path, unsigned device, uint64_t tag, uint64_t bytes)
{
	struct inode *inode = file_open(machine, path);
	inode->record.policy.has_device = true;
	inode->record.policy.device = (uint16_t)device;
	pattern_write(machine, inode, tag, 0, bytes);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
}

struct medium *plug_in(struct machine *machine, uint64_t bytes)
{
	struct medium *medium = medium_create(bytes, NULL, dice_roll(&machine->dice));
	snprintf(medium->name, sizeof medium->name, "disk%u", machine->disk_count);
	return machine->media[machine->disk_count++] = medium;
}

void unplug(struct machine *machine, unsigned index)
{
	medium_free(machine->media[index]);
	machine->media[index] = NULL;
}

int add_disk(struct machine *machine, unsigned index)
{
	return device_add(machine->fs, medium_open(machine->media[index], machine->runtime), &(struct addition){0},
			  &machine->error);
}

int device_remove_missing(struct fs *fs, struct error *error)
{
	uint64_t absent = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		absent |= (uint64_t)pool_member_is_absent(fs->pool, device) << device;
	return fs_give_up(fs, absent, error);
}

int migrate(struct machine *machine, struct job *job)
{
	int result;
	while ((result = job_step(job)) == JOB_MORE && !job->awaits_room)
		continue;
	result = job->awaits_room ? -ENOSPC : result;
	machine->error = job->error;
	job_free(job);
	return result;
}

struct job *begin_removal(struct machine *machine, unsigned device)
{
	struct job *job = removal_start(machine->fs, device, ANY_DEVICE);
	EXPECT_EQUAL(job_step(job), JOB_MORE);
	return job;
}

int drain(struct machine *machine, unsigned device)
{
	return migrate(machine, removal_start(machine->fs, device, ANY_DEVICE));
}

int try_mount_with(struct machine *machine, unsigned disks)
{
	struct medium *all[MACHINE_DISKS_MAX];
	memcpy(all, machine->media, sizeof all);
	for (unsigned index = 0; index < machine->disk_count; index++)
		machine->media[index] = disks >> index & 1 ? all[index] : NULL;
	machine->options.degraded = true;
	int result = machine_try_mount(machine);
	machine->options.degraded = false;
	memcpy(machine->media, all, sizeof all);
	return result;
}

struct scrub_outcome scrub_all(struct machine *machine)
{
	struct scrub_outcome outcome = {0};
	struct scrub *scrub = scrub_start(machine->fs);
	while (!scrub->done) {
		scrub_step(scrub);
		ARRAY_EACH (struct file_damage, damage, &scrub->files)
			outcome.files[outcome.file_count++ % COUNT_OF(outcome.files)] = *damage;
		ARRAY_EACH (struct metadata_damage, damage, &scrub->metadata) {
			outcome.metadata_count++;
			outcome.healed += damage->healed;
		}
	}
	outcome.totals = *scrub;
	scrub_end(scrub);
	return outcome;
}
