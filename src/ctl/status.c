/* The state of the volume. "status" answers from memory, so that it wakes no disk. */
#include "ctl/request.h"

#include "fs/health.h"
#include "pool/failure.h"
#include "pool/mirrors.h"

enum { NEEDS_PER_REPLY = 1024 };

static json_t *describe_scrub(const struct scrub_totals *totals, const char *time_name)
{
	if (!totals->time)
		return json_null();
	return json_pack("{s:I, s:I, s:I, s:I, s:I}", time_name, (json_int_t)totals->time, "read_bytes",
			 (json_int_t)totals->read_bytes, "damaged_bytes", (json_int_t)totals->damaged_bytes,
			 "unverified_bytes", (json_int_t)totals->unverified_bytes, "metadata_damage",
			 (json_int_t)totals->metadata_damage);
}

static json_t *describe_file(const struct damaged_file *file, bool named)
{
	const struct damage_record *record = &file->record;
	uint64_t blocks = 0;
	for (unsigned index = 0; index < record->count; index++)
		blocks += record->ranges[index].end - record->ranges[index].first;
	return json_pack("{s:I, s:o?, s:I, s:o?, s:I}", "inode", (json_int_t)file->node.key.low, "path",
			 named && *record->path ? ctl_name(record->path) : NULL, "bytes", bytes_of(blocks), "device",
			 record->device < DEVICES_MAX ? json_integer(record->device) : NULL, "found",
			 (json_int_t)record->time);
}

int request_status(struct ctl_call *call)
{
	struct fs *fs = call->fs;
	const struct health *health = fs->health;
	json_t *files = json_array();
	fs_finish_deletions(fs); /* so that a damaged file is gone as soon as rm has returned */
	MAP_EACH (struct damaged_file, file, &health->files, node)
		json_array_append_new(files, describe_file(file, ctl_is_administrator(call)));
	bool metadata =
		fs->store.damaged || health->scrub.last.metadata_damage || health->scrub.current.metadata_damage;
	ctl_reply(call, "{s:b, s:b, s:b, s:o, s:b, s:o, s:o, s:b}", "read_only", fs->options.read_only, "stopped",
		  fs->store.failure != 0, "metadata_damaged", metadata, "damaged_files", files, "more_damaged_files",
		  health->scrub.overflow != 0, "last_scrub", describe_scrub(&health->scrub.last, "ended"),
		  "current_scrub", describe_scrub(&health->scrub.current, "began"), "scrubbing", health->scrubbing);
	ctl_reply(call, "{s:i, s:i}", "metadata_disks", pool_mirrored_disks(fs->pool), "metadata_disks_wanted",
		  pool_mirrors_wanted(fs->pool));
	ctl_reply(call, "{s:{s:I, s:I, s:b}}", "copies", "pending_files", (json_int_t)fs->meta.needs.inodes,
		  "missing_bytes", bytes_of(fs->meta.needs.blocks), "working", copier_is_busy(fs));
	return request_devices(call);
}

/* The inodes from "from" on that lack copies; "next" goes on. */
int request_needs(struct ctl_call *call)
{
	uint64_t next = 0;
	struct item item;
	struct need_record need;
	int result = ctl_number(call, "from", ID_MAX, &next);
	json_t *inodes = json_array();
	for (unsigned seen = 0; !result && seen < NEEDS_PER_REPLY; seen++) {
		result = store_seek(&call->fs->store, ITEM_NEED, 0, next, &item);
		if (result || (result = need_decode(&need, &item)))
			break;
		next = item.key.low + 1;
		if (need.blocks)
			json_array_append_new(inodes, json_integer((json_int_t)item.key.low));
	}
	ctl_reply(call, "{s:o, s:I, s:b}", "inodes", inodes, "next", (json_int_t)next, "more", !result);
	return result == -ENOENT ? 0 : result;
}

int request_reset_errors(struct ctl_call *call)
{
	for (unsigned device = 0; device < pool_device_count(call->fs->pool); device++)
		pool_reset_errors(call->fs->pool, device);
	return store_checkpoint(&call->fs->store);
}
