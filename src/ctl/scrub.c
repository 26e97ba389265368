/* The "scrub" request: one step of the session's scrub. Its reply has the totals so far and this step's findings. */
#include "maint/scrub.h"

#include "ctl/request.h"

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

static json_t *describe_files(struct fs *fs, const struct bytes *found)
{
	json_t *list = json_array();
	uint64_t named = 0;
	for (size_t at = 0; at < found->length; at += sizeof(struct file_damage)) {
		const struct file_damage *damage = (const void *)(found->data + at);
		char *path = damage->inode == named ? NULL : fs_path(fs, damage->inode);
		named = damage->inode;
		json_array_append_new(list,
				      json_pack("{s:I, s:o*, s:I, s:I, s:i, s:s}", "inode", (json_int_t)damage->inode,
						"path", path ? ctl_name(path) : NULL, "offset",
						(json_int_t)damage->offset, "length", (json_int_t)damage->bytes,
						"device", damage->device, "cause", cause_names[damage->cause]));
		free(path);
	}
	return list;
}

static json_t *describe_metadata(const struct bytes *found)
{
	json_t *list = json_array();
	for (size_t at = 0; at < found->length; at += sizeof(struct metadata_damage)) {
		const struct metadata_damage *damage = (const void *)(found->data + at);
		json_array_append_new(list,
				      json_pack("{s:s, s:i, s:I, s:b}", "what", damage->what, "device", damage->device,
						"physical", (json_int_t)damage->block * (json_int_t)BLOCK_BYTES,
						"healed", damage->healed));
	}
	return list;
}

int request_scrub(struct ctl_call *call)
{
	struct scrub *scrub = ctl_job_get(call, close_job);
	if (!scrub) {
		scrub = scrub_start(call->fs);
		ctl_job_set(call, scrub, close_job);
	}
	scrub_step(scrub);
	json_t *counts = json_object();
#define SET_COUNT(name, meaning) json_object_set_new(counts, #name, json_integer((json_int_t)scrub->counts.name));
	SCRUB_COUNTERS(SET_COUNT)
	ctl_reply(call, "{s:b, s:I, s:o, s:o, s:o}", "done", scrub->done, "total_bytes", (json_int_t)scrub->total_bytes,
		  "counts", counts, "files", describe_files(call->fs, &scrub->files), "metadata",
		  describe_metadata(&scrub->metadata));
	if (scrub->done)
		ctl_job_set(call, NULL, NULL);
	return 0;
}
