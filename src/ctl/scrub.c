/* The "scrub" request. Each reply about its job has the totals so far, and the findings that are new. */
#include "ctl/request.h"

#include "fs/health.h"
#include "maint/scrub_job.h"

static const char *const cause_names[] = {
	[SCRUB_MISMATCH] = "checksum",
	[SCRUB_UNREADABLE] = "unreadable",
	[SCRUB_DEVICE_MISSING] = "missing",
	[SCRUB_METADATA] = "metadata",
};

static json_t *describe_damage(const struct file_damage *damage)
{
	return json_pack("{s:I, s:I, s:I, s:i, s:s}", "inode", (json_int_t)damage->inode, "offset",
			 (json_int_t)damage->offset, "length", (json_int_t)damage->bytes, "device", damage->device,
			 "cause", cause_names[damage->cause]);
}

static json_t *describe_finding(const struct finding *finding)
{
	const struct unverified *range = &finding->unverified;
	const struct metadata_damage *damage = &finding->metadata;
	if (finding->kind == FOUND_UNVERIFIED)
		return json_pack("{s:I, s:I, s:I, s:b, s:o*}", "inode", (json_int_t)range->inode, "offset",
				 (json_int_t)range->offset, "length", (json_int_t)range->bytes, "protected",
				 range->protected, "copies_differ", range->differ ? json_true() : NULL);
	if (finding->kind == FOUND_METADATA)
		return json_pack("{s:s, s:i, s:I, s:b}", "what", damage->what, "device", damage->device, "physical",
				 bytes_of(damage->block), "healed", damage->healed);
	if (finding->kind == FOUND_DAMAGE)
		return describe_damage(&finding->damage);
	return ctl_add(describe_damage(&finding->bad_copy.where), "{s:b}", "healed", finding->bad_copy.healed);
}

static void describe_scrub(struct ctl_call *call, const struct job *job, size_t seen)
{
	const struct scrub_job *scrubbing = (const struct scrub_job *)job;
	json_t *lists[] = {json_array(), json_array(), json_array(), json_array()}, *counts = json_object();
	for (size_t index = seen / sizeof(struct finding); index < ARRAY_COUNT(struct finding, &job->findings);
	     index++) {
		const struct finding *finding = ARRAY_AT(struct finding, &job->findings, index);
		json_array_append_new(lists[finding->kind], describe_finding(finding));
	}
#define SET_COUNT(name, meaning) json_object_set_new(counts, #name, json_integer((json_int_t)scrubbing->counts.name));
	SCRUB_COUNTERS(SET_COUNT)
	json_object_set_new(counts, "resumed_bytes", json_integer((json_int_t)scrubbing->resumed_bytes));
	ctl_reply(call, "{s:o, s:o, s:o, s:o, s:o}", "counts", counts, "files", lists[FOUND_DAMAGE], "bad_copies",
		  lists[FOUND_BAD_COPY], "unverified", lists[FOUND_UNVERIFIED], "metadata", lists[FOUND_METADATA]);
}

/* For a resumed scrub: the damage that was found since it first began, and is still listed. */
static json_t *describe_earlier(const struct health *health)
{
	json_t *list = json_array();
	MAP_EACH (struct damaged_file, file, &health->files, node) {
		const struct damage_record *record = &file->record;
		if (record->scrub != health->scrub.number || record->device == DEVICES_MAX)
			continue;
		for (unsigned index = 0; index < record->count; index++) {
			struct interval range = record->ranges[index];
			json_array_append_new(list,
					      json_pack("{s:I, s:I, s:I, s:i, s:s}", "inode",
							(json_int_t)file->node.key.low, "offset", bytes_of(range.first),
							"length", bytes_of(range.end - range.first), "device",
							record->device, "cause", "earlier"));
		}
	}
	return list;
}

int request_scrub(struct ctl_call *call)
{
	const struct health *health = call->fs->health;
	int restart = false;
	int result = ctl_unpack(call, "{s?b}", "restart", &restart);
	result = result ? result : ctl_submit(call, scrub_job_start(call->fs, restart), describe_scrub);
	return result ? result
		      : ctl_reply(call, "{s:o, s:I}", "earlier", describe_earlier(health), "earlier_metadata_damage",
				  (json_int_t)health->scrub.current.metadata_damage);
}

static void add_link(void *list, uint64_t inode, const char *path)
{
	json_array_append_new(list, json_pack("{s:I, s:o}", "inode", (json_int_t)inode, "path", ctl_name(path)));
}

/* The paths of the "inodes": one of each, or with "all" every hard link. */
int request_links(struct ctl_call *call)
{
	int all = false;
	if (ctl_unpack(call, "{s?b}", "all", &all))
		return -EINVAL;
	json_t *list = json_array();
	fs_links(call->fs, call->inodes, call->count, all, add_link, list);
	return ctl_reply(call, "{s:o}", "links", list);
}
