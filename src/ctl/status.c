/* Requests about the safety of the data. "status" answers from memory, so that it wakes no disk. */
#include "ctl/request.h"

#include "fs/health.h"
#include "meta/directory.h"
#include "pool/failure.h"
#include "pool/mirrors.h"
#include "repair/census.h"
#include "repair/exposure.h"
#include "repair/rebuilder.h"

enum { INODES_PER_REPLY = 1024 };

static json_t *describe_scrub(const struct scrub_totals *totals, const char *time_name)
{
	if (!totals->time)
		return json_null();
	return json_pack("{s:I, s:I, s:I, s:I, s:I}", time_name, (json_int_t)totals->time, "read_bytes",
			 (json_int_t)totals->read_bytes, "damaged_bytes", (json_int_t)totals->damaged_bytes,
			 "unverified_bytes", (json_int_t)totals->unverified_bytes, "metadata_damage",
			 (json_int_t)totals->metadata_damage);
}

static json_t *describe_file(const struct ctl_call *call, uint64_t inode, const char *path, uint64_t blocks,
			     unsigned device, uint64_t time)
{
	return json_pack("{s:I, s:o?, s:I, s:o?, s:I}", "inode", (json_int_t)inode, "path",
			 path && *path && ctl_is_administrator(call) ? ctl_name(path) : NULL, "bytes", bytes_of(blocks),
			 "device", device < DEVICES_MAX ? json_integer(device) : NULL, "found", (json_int_t)time);
}

static json_t *describe_damaged(const struct ctl_call *call)
{
	json_t *list = json_array();
	MAP_EACH (struct damaged_file, file, &call->fs->health->files, node) {
		const struct damage_record *record = &file->record;
		uint64_t blocks = 0;
		for (unsigned index = 0; index < record->count; index++)
			blocks += record->ranges[index].end - record->ranges[index].first;
		json_array_append_new(list, describe_file(call, file->node.key.low, record->path, blocks,
							  record->device, record->time));
	}
	return list;
}

static json_t *add_unreadable(const struct ctl_call *call, json_t *list, const struct unreadable_files *files,
			      uint64_t time)
{
	ARRAY_EACH (struct unreadable_file, file, &files->named)
		json_array_append_new(list,
				      describe_file(call, file->inode, file->path, file->blocks, file->device, time));
	return list;
}

static void reply_with_files(struct ctl_call *call, const struct census_totals *totals)
{
	const struct health *health = call->fs->health;
	uint64_t damaged = health->files.count + totals->lost.count;
	ctl_reply(call, "{s:o, s:b, s:I, s:I, s:I}", "damaged_files",
		  add_unreadable(call, describe_damaged(call), &totals->lost, totals->time), "more_damaged_files",
		  health->scrub.overflow || totals->lost.count > CENSUS_NAMES_MAX, "damaged_count", (json_int_t)damaged,
		  "lost_count", (json_int_t)totals->lost.count, "lost_bytes", bytes_of(totals->lost.blocks));
	ctl_reply(call, "{s:o, s:I, s:I, s:b, s:b}", "unavailable_files",
		  add_unreadable(call, json_array(), &totals->unavailable, totals->time), "unavailable_count",
		  (json_int_t)totals->unavailable.count, "unavailable_bytes", bytes_of(totals->unavailable.blocks),
		  "counted", totals->complete, "counting", totals->counting);
}

static json_t *add_exposure(json_t *copies, struct exposure_totals totals)
{
	if (!totals.time)
		return ctl_add(copies, "{s:n, s:n, s:n}", "data_bytes", "one_copy_bytes", "counted_at");
	return ctl_add(copies, "{s:I, s:I, s:I}", "data_bytes", bytes_of(totals.data_blocks), "one_copy_bytes",
		       bytes_of(totals.one_copy_blocks), "counted_at", (json_int_t)totals.time);
}

/* "recount" says whether to count unsafe files afresh; see enum recount. Without it they are if that is cheap. */
int request_status(struct ctl_call *call)
{
	struct fs *fs = call->fs;
	const struct health *health = fs->health;
	int recount = -1;
	if (ctl_unpack(call, "{s?b}", "recount", &recount))
		return -EINVAL;
	/* A damaged file must be gone as soon as rm has returned, however large it is. */
	if (health->files.count)
		fs_finish_deletions(fs);
	else
		fs_blocks_being_deleted(fs);
	struct exposure_totals exposure = exposure_get(fs, recount < 0);
	struct census_totals totals =
		census_get(fs, recount < 0 ? RECOUNT_IF_CHEAP : (recount ? RECOUNT_NOW : RECOUNT_NEVER));
	reply_with_files(call, &totals);
	bool metadata =
		fs->store.damaged || health->scrub.last.metadata_damage || health->scrub.current.metadata_damage;
	ctl_reply(call, "{s:b, s:b, s:b, s:o, s:o, s:b}", "read_only", fs->options.read_only, "stopped",
		  fs->store.failure != 0, "metadata_damaged", metadata, "last_scrub",
		  describe_scrub(&health->scrub.last, "ended"), "current_scrub",
		  describe_scrub(&health->scrub.current, "began"), "scrubbing", health->scrubbing);
	ctl_reply(call, "{s:o, s:b}", "read_only_because",
		  *fs->held_back.text ? ctl_error_text(-EROFS, &fs->held_back) : json_null(), "dormant", fs->dormant);
	bool exposed = safety_lacks_mirrors(fs->pool);
	ctl_reply(call, "{s:i, s:i, s:b}", "metadata_disks", pool_mirrored_disks(fs->pool), "metadata_disks_wanted",
		  fs->pool->mirrors_wanted, "metadata_lacks_copies", exposed);
	json_t *copies = json_pack("{s:I, s:I, s:b}", "pending_files", (json_int_t)totals.lacking_files,
				   "missing_bytes", bytes_of(totals.lacking_blocks), "working",
				   rebuilder_is_busy(fs) || (exposed && fs->maintaining.owner));
	ctl_reply(call, "{s:o}", "copies", add_exposure(copies, exposure));
	ctl_reply(call, "{s:o, s:o}", "jobs", ctl_describe_jobs(fs), "kept", ctl_describe_kept(fs));
	const struct inode *root = inode_cached(&fs->meta, ROOT_INODE);
	ctl_reply(call, "{s:I}", "created", (json_int_t)(root ? MAX(root->record.btime.tv_sec, 0) : 0));
	return ctl_reply(call, "{s:o}", "devices", ctl_describe_devices(call, true));
}

/* The files from the inode "from" on that are not safe, each with its bytes that cannot be read; "next" goes on. */
int request_unsafe(struct ctl_call *call)
{
	struct safety_walk walk = {0};
	if (ctl_number(call, "from", ID_MAX + 1, &walk.next))
		return -EINVAL;
	json_t *files = json_array();
	int result = 0;
	for (unsigned seen = 0; seen < INODES_PER_REPLY && !(result = safety_walk_step(call->fs, &walk)); seen++)
		if (walk.safety.level != FILE_SAFE)
			json_array_append_new(files, json_pack("{s:I, s:I}", "inode", (json_int_t)walk.inode,
							       "lost_bytes", bytes_of(walk.safety.unreadable_blocks)));
	ctl_reply(call, "{s:o, s:I, s:b}", "files", files, "next", (json_int_t)walk.next, "more", !result);
	if (result && result != -ENOENT)
		return error_set(
			&call->error, result,
			"cannot tell which files are safe, because metadata is unreadable; connect any disk that is "
			"missing, or else unmount and run fsck.platterfs, with --degraded if a disk is gone for good");
	return 0;
}

struct single_copies {
	json_t *files, *directories;
	bool skipped; /* a file of another user */
};

static int look_for_single_copy(struct ctl_call *call, uint64_t number, struct single_copies *found)
{
	struct inode *inode;
	struct safety safety = {0};
	int result = inode_get(&call->fs->meta, number, &inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	const struct inode_record *record = &inode->record;
	if (S_ISDIR(record->mode))
		json_array_append_new(found->directories, json_integer((json_int_t)number));
	else if (inode != call->inode && !ctl_is_administrator(call) && record->uid != call->caller->uid)
		found->skipped = true;
	else if (S_ISREG(record->mode) && inode->size)
		result = safety_of_file(call->fs, inode, &safety);
	if (!result && safety.disks && safety.level == FILE_SAFE && (safety.disks == 1 || !record->policy.more_copies))
		json_array_append_new(found->files, json_pack("[I, I, i]", (json_int_t)number,
							      bytes_of(MAX(record->blocks, 1)), MIN(record->links, 2)));
	inode_put(&call->fs->meta, inode);
	return result;
}

/*
 * The files in "directory" that are meant to have one copy, as [inode, bytes, links], and its subdirectories. "next"
 * goes on. Without "directory" it looks at the open inode alone.
 */
int request_single_copies(struct ctl_call *call)
{
	uint64_t directory = 0, cookie = 0;
	if (ctl_number(call, "directory", ID_MAX, &directory) || ctl_number(call, "next", INT64_MAX, &cookie))
		return -EINVAL;
	struct single_copies found = {json_array(), json_array()};
	struct entry_record entry;
	int result = directory ? 0 : look_for_single_copy(call, call->inode->number, &found);
	if (!result && (!directory || !ctl_reaches(call, directory)))
		result = -ENOENT;
	for (unsigned seen = 0; !result && seen < INODES_PER_REPLY; seen++)
		if (!(result = directory_next(&call->fs->meta, directory, &cookie, &entry)))
			result = look_for_single_copy(call, entry.inode, &found);
	ctl_reply(call, "{s:o, s:o, s:b, s:I, s:b}", "files", found.files, "directories", found.directories, "skipped",
		  found.skipped, "next", (json_int_t)cookie, "more", !result);
	ctl_reply(call, "{s:b}", "several_disks", space_copies_possible(&call->fs->space, 2) == 2);
	return result == -ENOENT ? 0 : result;
}

int request_reset_errors(struct ctl_call *call)
{
	for (unsigned device = 0; device < call->fs->pool->device_count; device++)
		pool_reset_errors(call->fs->pool, device);
	return store_checkpoint(&call->fs->store);
}
