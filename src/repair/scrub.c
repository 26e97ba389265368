/* The order of a scrub's steps, and its progress, which the volume remembers. */
#include "repair/scrub.h"

#include "fs/health.h"
#include "store/zones.h"

/* A crash loses at most this much progress. Each save wakes the mirrors. */
static const nanos save_interval = 60 * SECOND;

static void remember_damage(struct scrub *scrub)
{
	ARRAY_EACH (const struct file_damage, damage, &scrub->files) {
		struct interval blocks = {BLOCKS_IN(damage->offset), BLOCKS_IN(damage->offset + damage->bytes)};
		/* The verifier has reported the other causes. */
		if (damage->cause == SCRUB_DEVICE_MISSING)
			health_keep(scrub->fs, damage->inode);
		else if (damage->cause == SCRUB_METADATA)
			health_note_damage(scrub->fs, damage->inode, blocks, damage->device);
	}
	ARRAY_EACH (const struct metadata_damage, damage, &scrub->metadata)
		scrub->unhealed += !damage->healed;
}

static void record_progress(struct scrub *scrub)
{
	struct scrub_record *record = &scrub->fs->health->scrub;
	record->current = scrub->before;
	record->current.read_bytes += scrub->counts.data_bytes + scrub->counts.metadata_bytes;
	record->current.damaged_bytes += scrub->counts.damaged_bytes;
	record->current.unverified_bytes += scrub->counts.protected_bytes + scrub->counts.unprotected_bytes;
	record->current.metadata_damage += scrub->unhealed;
	record->next_node = scrub->next_node;
	record->nodes_done = scrub->nodes_done;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		record->blocks[device] = scrub->cursors[device].block;
	if (scrub->done)
		health_end_scrub(scrub->fs);
	else if (runtime_now(scrub->fs->runtime) - scrub->saved_at >= save_interval)
		scrub_save(scrub);
}

void scrub_save(struct scrub *scrub)
{
	scrub->saved_at = runtime_now(scrub->fs->runtime);
	scrub->fs->health->scrub_unsaved |= scrub->recorded;
	health_save(scrub->fs);
}

void scrub_step(struct scrub *scrub)
{
	scrub->files.length = scrub->metadata.length = scrub->unverified.length = scrub->bad_copies.length = 0;
	if (!scrub->members_done)
		scrub_members(scrub);
	else if (!scrub->nodes_done)
		scrub_nodes(scrub);
	else if (!scrub->retired_done)
		scrub_retired(scrub);
	else
		scrub_data(scrub);
	remember_damage(scrub);
	if (scrub->recorded)
		record_progress(scrub);
}

struct scrub *scrub_start(struct fs *fs)
{
	struct scrub *scrub = allocate(sizeof(*scrub));
	uint64_t used = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		used += fs->space.devices[device].used;
	scrub->fs = fs;
	scrub->total_bytes =
		(used - MIN(used, fs->store.budget.unwritten_blocks)) * BLOCK_BYTES +
		store_nodes_in_use(&fs->store) * tree_copy_count(&fs->store) * store_node_bytes(&fs->store);
	return scrub;
}

struct scrub *scrub_resume(struct fs *fs, bool restart)
{
	struct scrub *scrub = scrub_start(fs);
	const struct scrub_record *record = &fs->health->scrub;
	if (fs->health->scrubbing)
		return scrub;
	if (restart || !record->current.time)
		health_begin_scrub(fs);
	fs->health->scrubbing = scrub->recorded = true;
	scrub->saved_at = runtime_now(fs->runtime);
	scrub->before = record->current;
	scrub->members_done = record->next_node || record->nodes_done;
	scrub->next_node = record->next_node;
	scrub->nodes_done = scrub->retired_done = record->nodes_done;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		scrub->cursors[device] = (struct scrub_cursor){record->blocks[device],
							       round_down(record->blocks[device], REGION_BLOCKS)};
	return scrub;
}

void scrub_end(struct scrub *scrub)
{
	if (scrub->recorded) {
		scrub->fs->health->scrubbing = false;
		scrub->fs->health->scrub_unsaved |= !scrub->done; /* for the unmount, if its client was killed */
	}
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		bytes_free(&scrub->cursors[device].rmaps);
	bytes_free(&scrub->files);
	bytes_free(&scrub->metadata);
	bytes_free(&scrub->unverified);
	bytes_free(&scrub->bad_copies);
	free(scrub);
}
