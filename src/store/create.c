/* Making an empty store. It writes a few blocks a device, whatever the size. */
#include "base/bitmap.h"
#include "base/text.h"
#include "sched/calibrate.h"
#include "store/members.h"

static const struct sched_settings sched_settings = SCHED_SETTINGS_DEFAULT;

void member_draw_uuid(struct runtime *runtime, uint8_t uuid[UUID_BYTES])
{
	uint64_t halves[2] = {runtime->random(runtime), runtime->random(runtime)};
	memcpy(uuid, halves, UUID_BYTES);
}

static int check_disks(struct disk **disks, unsigned count, const struct format_settings *settings, struct error *error)
{
	if (!count || count > DEVICES_MAX)
		return error_set(error, -EINVAL, "a volume has 1 to %d devices", DEVICES_MAX);
	if (settings->name && strlen(settings->name) > VOLUME_NAME_MAX)
		return error_set(error, -EINVAL, "the label is longer than %d bytes", VOLUME_NAME_MAX);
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
		/* A slot has a bit for each node, which bounds how far the volume can grow. */
		.slot_blocks = smallest < BLOCKS_IN(16 * GIB) ? BLOCKS_IN(512 * KIB) : BLOCKS_IN(16 * MIB),
		.log_blocks = (uint32_t)MIN(smallest / 64, BLOCKS_IN(128 * MIB)),
	};
	label.log_blocks = settings->log_blocks ? settings->log_blocks : label.log_blocks;
	memcpy(label.volume, settings->volume, UUID_BYTES);
	if (!memcmp(label.volume, (uint8_t[UUID_BYTES]){0}, UUID_BYTES))
		member_draw_uuid(runtime, label.volume);
	if (settings->name)
		memcpy(label.name, settings->name, strlen(settings->name));
	return label;
}

/* Room for the checksums of a volume full of large files, at the fast edge. More zones come when they are needed. */
static void plan_first_zone(struct store *store, uint64_t total_blocks)
{
	struct checkpoint *state = &store->state;
	uint64_t mirror_blocks = MIN(state->members[0].blocks, state->members[state->mirror_count - 1].blocks);
	uint64_t blocks = MIN(MAX(total_blocks / 128, BLOCKS_IN(32 * MIB)), mirror_blocks / 16);
	uint64_t slot_bits = store->label.slot_blocks * BLOCK_BYTES * 8;
	uint64_t first = label_first_free_block(&store->label);
	state->zone_count = 1;
	state->zones = allocate(sizeof *state->zones);
	state->zones[0] = (struct zone){
		.nodes = (uint32_t)MIN(blocks / BLOCKS_IN(store->label.node_bytes), slot_bits / 2),
		.block = {first, state->mirror_count > 1 ? first : 0},
	};
	state->nodes_used = allocate(bitmap_bytes(state->zones[0].nodes));
}

static int write_store(struct store *store, bool calibrating, struct error *error)
{
	for (unsigned device = 0; device < store->state.member_count && calibrating; device++) {
		int result = calibrate(store->members[device].queue, &store->state.members[device].calibration);
		if (result)
			return error_set(error, result, "cannot read %s: %s", store->members[device].disk->name,
					 strerror(-result));
	}
	int result = slots_write(store, &store->state);
	if (result)
		return error_set(error, result, "cannot write to %s%s: %s", store->members[0].disk->name,
				 store->state.member_count > 1 ? " or another member" : "", strerror(-result));
	for (unsigned device = 0; device < store->state.member_count; device++) {
		struct member *member = &store->members[device];
		result = label_write(member->queue, &member->label);
		if (result)
			return error_set(error, result, "cannot write to %s: %s", member->disk->name,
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
	struct store *store = allocate(sizeof *store);
	store->runtime = runtime;
	store->label = shared_label(runtime, smallest, settings);
	store->state = (struct checkpoint){
		.generation = 1,
		.clean = true,
		.log.seed = runtime->random(runtime),
		.mirror_count = (uint8_t)MIN(count, MIRRORS_MAX),
		.mirrors = {0, count > 1},
		.member_count = (uint16_t)count,
	};
	memcpy(store->state.volume, store->label.volume, UUID_BYTES);
	for (unsigned device = 0; device < count; device++) {
		struct member_record *record = &store->state.members[device];
		struct label label = store->label;
		label.device = (uint16_t)device;
		label.blocks = disks[device]->blocks;
		member_draw_uuid(runtime, label.member);
		*record = (struct member_record){.state = MEMBER_ACTIVE, .blocks = label.blocks};
		memcpy(record->member, label.member, UUID_BYTES);
		member_attach(store, queue_start(runtime, disks[device], &sched_settings), &label);
	}
	plan_first_zone(store, total);
	result = write_store(store, settings->calibrate, error);
	for (unsigned device = 0; device < count; device++)
		queue_stop(store->members[device].queue);
	checkpoint_free(&store->state);
	free(store);
	return result;
}
