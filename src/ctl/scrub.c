/* The "scrub" request: one step of the session's scrub. Its reply has the totals so far and this step's findings. */
#include "maint/scrub.h"

#include "ctl/request.h"
#include "fs/health.h"
#include "fs/links.h"

static const char *const cause_names[] = {
	[SCRUB_MISMATCH] = "checksum",
	[SCRUB_UNREADABLE] = "unreadable",
	[SCRUB_DEVICE_MISSING] = "missing",
	[SCRUB_METADATA] = "metadata",
};

static void close_job(void *state)
{
	scrub_end(state);
}

static json_t *describe_damage(const struct file_damage *damage)
{
	return json_pack("{s:I, s:I, s:I, s:i, s:s}", "inode", (json_int_t)damage->inode, "offset",
			 (json_int_t)damage->offset, "length", (json_int_t)damage->bytes, "device", damage->device,
			 "cause", cause_names[damage->cause]);
}

static json_t *describe_files(const struct bytes *found)
{
	json_t *list = json_array();
	ARRAY_EACH (struct file_damage, damage, found)
		json_array_append_new(list, describe_damage(damage));
	return list;
}

static json_t *describe_bad_copies(const struct bytes *found)
{
	json_t *list = json_array();
	ARRAY_EACH (struct bad_copy, bad, found) {
		json_t *range = describe_damage(&bad->where);
		json_object_set_new(range, "healed", json_boolean(bad->healed));
		json_array_append_new(list, range);
	}
	return list;
}

static json_t *describe_unverified(const struct bytes *found)
{
	json_t *list = json_array();
	ARRAY_EACH (struct unverified, range, found) {
		json_array_append_new(list, json_pack("{s:I, s:I, s:I, s:b, s:o*}", "inode", (json_int_t)range->inode,
						      "offset", (json_int_t)range->offset, "length",
						      (json_int_t)range->bytes, "protected", range->protected,
						      "copies_differ", range->differ ? json_true() : NULL));
	}
	return list;
}

static json_t *describe_metadata(const struct bytes *found)
{
	json_t *list = json_array();
	ARRAY_EACH (struct metadata_damage, damage, found) {
		json_array_append_new(list,
				      json_pack("{s:s, s:i, s:I, s:b}", "what", damage->what, "device", damage->device,
						"physical", (json_int_t)damage->block * (json_int_t)BLOCK_BYTES,
						"healed", damage->healed));
	}
	return list;
}

/* What is still known to be damaged, of that which was seen since this scrub began. */
static json_t *describe_earlier(const struct health *health)
{
	json_t *list = json_array();
	MAP_EACH (struct damaged_file, file, &health->files, node) {
		const struct damage_record *record = &file->record;
		if (record->scrub != health->scrub.number || record->device == DEVICES_MAX)
			continue;
		for (unsigned index = 0; index < record->count; index++) {
			struct damage_range range = record->ranges[index];
			json_array_append_new(list,
					      json_pack("{s:I, s:I, s:I, s:i, s:s}", "inode",
							(json_int_t)file->node.key.low, "offset", bytes_of(range.first),
							"length", bytes_of(range.end - range.first), "device",
							record->device, "cause", "earlier"));
		}
	}
	return list;
}

int request_scrub_stop(struct ctl_call *call)
{
	struct scrub *scrub = ctl_job_get(call, close_job);
	if (scrub)
		scrub_save(scrub);
	ctl_job_set(call, NULL, NULL);
	return 0;
}

int request_scrub(struct ctl_call *call)
{
	struct scrub *scrub = ctl_job_get(call, close_job);
	int restart = false;
	if (ctl_unpack(call, "{s?b}", "restart", &restart))
		return -EINVAL;
	if (!scrub) {
		scrub = scrub_resume(call->fs, restart);
		ctl_job_set(call, scrub, close_job);
		if (scrub->recorded)
			ctl_reply(call, "{s:o, s:I}", "earlier", describe_earlier(call->fs->health),
				  "earlier_metadata_damage", (json_int_t)scrub->before.metadata_damage);
	}
	scrub_step(scrub);
	json_t *counts = json_object();
#define SET_COUNT(name, meaning) json_object_set_new(counts, #name, json_integer((json_int_t)scrub->counts.name));
	SCRUB_COUNTERS(SET_COUNT)
	json_object_set_new(counts, "resumed_bytes", json_integer((json_int_t)scrub->before.read_bytes));
	ctl_reply(call, "{s:b, s:I, s:o, s:o, s:o}", "done", scrub->done, "total_bytes", (json_int_t)scrub->total_bytes,
		  "counts", counts, "files", describe_files(&scrub->files), "metadata",
		  describe_metadata(&scrub->metadata));
	ctl_reply(call, "{s:o, s:o}", "unverified", describe_unverified(&scrub->unverified), "bad_copies",
		  describe_bad_copies(&scrub->bad_copies));
	if (scrub->done)
		ctl_job_set(call, NULL, NULL);
	return 0;
}

static void add_link(void *list, uint64_t inode, const char *path)
{
	json_array_append_new(list, json_pack("{s:I, s:o}", "inode", (json_int_t)inode, "path", ctl_name(path)));
}

/* The paths of the "inodes": one of each, or with "all" every hard link. */
int request_links(struct ctl_call *call)
{
	uint64_t *numbers;
	int all = false;
	if (ctl_unpack(call, "{s?b}", "all", &all))
		return -EINVAL;
	int count = ctl_inodes(call, &numbers);
	json_t *list = json_array();
	fs_links(call->fs, numbers, (size_t)MAX(count, 0), all, add_link, list);
	free(numbers);
	ctl_reply(call, "{s:o}", "links", list);
	return MIN(count, 0);
}
