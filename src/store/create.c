/* Formatting: making an empty store. It writes a few blocks on each device, whatever the size. */
#include "base/bitmap.h"
#include "base/text.h"
#include "pool/assemble.h"
#include "pool/backups.h"
#include "pool/labels.h"
#include "pool/members.h"
#include "pool/slots.h"
#include "sched/calibrate.h"
#include "store/checkpointer.h"
#include "store/zones.h"

static const struct sched_settings sched_settings = SCHED_SETTINGS_DEFAULT;

static int check_disks(struct disk **disks, unsigned count, const struct format_settings *settings, struct error *error)
{
	if (!count || count > DEVICES_MAX)
		return error_set(error, -EINVAL, "a volume has 1 to %d devices", DEVICES_MAX);
	if (settings->name && strlen(settings->name) > VOLUME_NAME_MAX)
		return error_set(error, -EINVAL, "the label is longer than %d bytes", VOLUME_NAME_MAX);
	if (settings->copies > MIRRORS_MAX)
		return error_set(error, -EINVAL, "the metadata has at most %d copies", MIRRORS_MAX);
	for (unsigned index = 0; index < count; index++) {
		uint64_t blocks = disks[index]->blocks;
		if (blocks < BLOCKS_IN(DEVICE_BYTES_MIN) || blocks > DEVICE_BLOCKS_MAX)
			return error_set(error, -EINVAL, "%s is too %s: it has %s, and a device has 64 MiB to 1 PiB",
					 disks[index]->name, blocks > DEVICE_BLOCKS_MAX ? "large" : "small",
					 size_rounded(blocks * BLOCK_BYTES).text);
	}
	return 0;
}

static struct label shared_label(struct runtime *runtime, uint64_t smallest, const struct format_settings *settings)
{
	struct label label = {
		.version = FORMAT_VERSION,
		.node_bytes = settings->node_bytes ? settings->node_bytes : NODE_BYTES_DEFAULT,
		.slot_blocks = smallest < BLOCKS_IN(16 * GIB) ? BLOCKS_IN(512 * KIB) : BLOCKS_IN(16 * MIB),
		/*
		 * The log is long, because syncs in a row leave gaps in it, and a checkpoint is due when half is used.
		 * It is no longer, because replaying half of it takes a second.
		 */
		.log_blocks = (uint32_t)MIN(smallest / 64, BLOCKS_IN(256 * MIB)),
	};
	label.log_blocks = settings->log_blocks ? settings->log_blocks : label.log_blocks;
	memcpy(label.volume, settings->volume, UUID_BYTES);
	if (!memcmp(label.volume, (uint8_t[UUID_BYTES]){0}, UUID_BYTES))
		draw_uuid(runtime, label.volume);
	if (settings->name)
		memcpy(label.name, settings->name, strlen(settings->name));
	return label;
}

/*
 * After a short log the first zone would be exposed to whatever overwrites the start of the disk. It then lies behind
 * the first backup area, unless that exposes it at the end.
 */
static uint64_t first_zone_block(const struct label *label, uint64_t blocks)
{
	uint64_t sheltered = backup_area_block(0) + BACKUP_AREA_BLOCKS;
	bool fits = backup_areas_possible(label, label->blocks) & 1 && !is_exposed(label->blocks, sheltered, blocks);
	return fits ? sheltered : label_first_free_block(label);
}

/*
 * The first zone lies at the disk's fast outer edge, and file data begins behind it. More zones are added when they are
 * needed. A lone mirror's duplicate is rarely read, so it goes to the slow end. On a small disk the two copies share
 * the room of one.
 */
static void plan_first_zone(struct store *store, uint64_t total_blocks)
{
	struct checkpoint *state = &store->state;
	const struct pool *pool = store->pool;
	uint64_t mirror_blocks = UINT64_MAX;
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		mirror_blocks = MIN(mirror_blocks, pool_device_blocks(pool, pool_mirror_device(pool, mirror)));
	state->duplicated = pool->mirror_count == 1;
	unsigned shares = 1U + state->duplicated;
	uint64_t blocks = MIN(MAX(total_blocks / 128, BLOCKS_IN(32 * MIB) / shares), mirror_blocks / 16 / shares);
	state->zone_count = 1;
	state->zones = allocate(sizeof *state->zones);
	state->zones[0].nodes = (uint32_t)(MIN(blocks, BLOCKS_IN(FIRST_ZONE_BYTES)) / store_node_blocks(store));
	blocks = store_mirror_blocks(store);
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		state->zones[0].block[mirror] =
			first_zone_block(pool_device_label(pool, pool_mirror_device(pool, mirror)), blocks);
	if (state->duplicated)
		state->zones[0].block[1] = mirror_blocks - 1 - blocks;
	state->nodes_used = allocate(bitmap_bytes(state->zones[0].nodes));
}

/* Each member gets the backup areas that no zone is in the way of. */
static void create_backup_areas(struct store *store, unsigned device)
{
	const struct label *label = pool_device_label(store->pool, device);
	unsigned areas = backup_areas_possible(label, label->blocks);
	uint64_t first, end;
	for (uint32_t zone = 0; store_zone_blocks(store, device, zone, &first, &end); zone++)
		areas &= ~backup_areas_within(first, end);
	store->pool->members[device].record.backup_areas = (uint8_t)areas;
	pool_write_backup_labels(store->pool, label, areas, true);
}

static int write_store(struct store *store, bool calibrating, struct error *error)
{
	struct pool *pool = store->pool;
	for (unsigned device = 0; device < pool->device_count && calibrating; device++) {
		int result = calibrate(pool_queue(pool, device), &pool->members[device].record.calibration);
		if (result)
			return error_set(error, result, "cannot read %s: %s", pool_device_name(pool, device),
					 strerror(-result));
	}
	for (unsigned device = 0; device < pool->device_count; device++)
		create_backup_areas(store, device);
	int result = checkpoint_write_slots(store, &store->state);
	if (result)
		return error_set(error, result, "cannot write to %s%s: %s", pool_any_name(pool),
				 pool->device_count > 1 ? " or another member" : "", strerror(-result));
	for (unsigned device = 0; device < pool->device_count; device++) {
		result = label_write(pool_queue(pool, device), pool_device_label(pool, device));
		if (result)
			return error_set(error, result, "cannot write to %s: %s", pool_device_name(pool, device),
					 strerror(-result));
	}
	return 0;
}

int store_format(struct runtime *runtime, struct disk **disks, unsigned count, const struct format_settings *settings,
		 struct error *error)
{
	int result = check_disks(disks, count, settings, error);
	if (result)
		return result;
	uint64_t smallest = UINT64_MAX;
	uint64_t total = 0;
	for (unsigned device = 0; device < count; device++) {
		smallest = MIN(smallest, disks[device]->blocks);
		total += disks[device]->blocks;
	}
	struct pool *pool = allocate(sizeof *pool);
	*pool = (struct pool){runtime, &sched_settings, .label = shared_label(runtime, smallest, settings)};
	struct store *store = allocate(sizeof *store);
	*store = (struct store){.runtime = runtime, .pool = pool};
	store->state = (struct checkpoint){
		.version = FORMAT_VERSION, .generation = 1, .clean = true, .log.seed = runtime->random(runtime)};
	memcpy(store->state.volume, pool->label.volume, UUID_BYTES);
	for (unsigned device = 0; device < count; device++) {
		struct label label = pool_new_label(pool, device, disks[device]->blocks);
		pool_add_member(pool, queue_start(pool->runtime, disks[device], pool->sched), &label,
				(struct calibration){0});
		if (pool_is_ssd(pool, device))
			queue_discard(pool_queue(pool, device), 0, label.blocks);
	}
	pool_choose_mirrors(pool, settings->copies);
	plan_first_zone(store, total);
	/*
	 * An earlier volume with the same UUID may have left checkpoints of a higher generation, which would win. If
	 * erasing them fails, so will writing the new checkpoint.
	 */
	for (unsigned device = 0; device < count && !memcmp(settings->volume, pool->label.volume, UUID_BYTES); device++)
		pool_erase_slots(pool, device);
	result = write_store(store, settings->calibrate, error);
	pool_free(pool, false);
	checkpoint_free(&store->state);
	free(store);
	return result;
}
