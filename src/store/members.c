/* Opening and closing a store: which disks belong to it, and which checkpoint counts. */
#include "store/members.h"

#include <uuid/uuid.h>

static const uint64_t default_node_cache_bytes = 20 * MIB, default_table_bytes = 8 * MIB;
static const struct sched_settings default_sched = SCHED_SETTINGS_DEFAULT;

int label_read(struct queue *queue, uint64_t block, struct label *label)
{
	uint8_t *bytes = allocate_aligned(BLOCK_BYTES);
	int result = queue_transfer(queue, QUEUE_SHORT, DISK_READ, block, 1, bytes);
	result = result ? result : label_decode(label, bytes);
	free(bytes);
	return result;
}

bool label_is_at(struct queue *queue, uint64_t block, const struct label *label)
{
	uint8_t *bytes = allocate_aligned(2 * BLOCK_BYTES);
	label_encode(label, bytes + BLOCK_BYTES);
	bool same = !queue_transfer(queue, QUEUE_SHORT, DISK_READ, block, 1, bytes) &&
		    !memcmp(bytes, bytes + BLOCK_BYTES, BLOCK_BYTES);
	free(bytes);
	return same;
}

/* Writes the label, or zeros for NULL, to one block and then to another. */
static int write_twice(struct queue *queue, uint64_t first, uint64_t second, const struct label *label)
{
	struct transfers writes = {.runtime = queue->runtime, .class = QUEUE_SHORT};
	uint8_t *bytes = memset(allocate_aligned(BLOCK_BYTES), 0, BLOCK_BYTES);
	if (label)
		label_encode(label, bytes);
	transfers_add_durable(&writes, queue, first, 1, bytes);
	if (!transfers_wait(&writes))
		transfers_add_durable(&writes, queue, second, 1, bytes);
	int result = transfers_wait(&writes);
	free(bytes);
	return result;
}

int label_write(struct queue *queue, const struct label *label)
{
	return write_twice(queue, label->blocks - 1, 0, label);
}

int labels_erase(struct queue *queue, const struct label *label)
{
	return write_twice(queue, label->blocks - 1, 0, NULL);
}

int slots_erase(struct queue *queue, const struct label *label)
{
	return write_twice(queue, label_slot_block(label, 0), label_slot_block(label, 1), NULL);
}

uint64_t stamps_read(struct queue *queue, const struct label *label, unsigned *valid)
{
	uint8_t *bytes = allocate_aligned(BLOCK_BYTES);
	uint64_t newest = 0;
	*valid = 0;
	for (unsigned copy = 0; copy < 2; copy++) {
		uint64_t generation;
		if (!queue_transfer(queue, QUEUE_SHORT, DISK_READ, STAMP_BLOCK + copy, 1, bytes) &&
		    !stamp_decode(label->member, &generation, bytes)) {
			newest = MAX(newest, generation);
			++*valid;
		}
	}
	free(bytes);
	return newest;
}

int slot_read(struct queue *queue, const struct label *label, unsigned slot, struct checkpoint *checkpoint,
	      struct bytes *image)
{
	uint8_t *bytes = allocate_aligned(BLOCK_BYTES);
	int result = queue_transfer(queue, QUEUE_SHORT, DISK_READ, label_slot_block(label, slot), 1, bytes);
	uint32_t blocks = result ? 0 : checkpoint_blocks(label, bytes);
	if (blocks > 1) {
		free(bytes);
		bytes = allocate_aligned(blocks * BLOCK_BYTES);
		result = queue_transfer(queue, QUEUE_SHORT, DISK_READ, label_slot_block(label, slot), blocks, bytes);
	}
	result = result ? result : checkpoint_decode(checkpoint, label, bytes, blocks * BLOCK_BYTES);
	if (!result && image)
		bytes_append(image, bytes, blocks * BLOCK_BYTES);
	free(bytes);
	return result;
}

void member_attach(struct store *store, struct queue *queue, const struct label *label)
{
	const struct member_record *record = &store->state.members[label->device];
	store->members[label->device] =
		(struct member){.disk = queue->disk, .queue = queue, .label = *label, .stamped = UINT64_MAX};
	queue->device = label->device;
	model_init(&queue->sched.model, &record->calibration, record->blocks);
}

int store_missing_member(const struct store *store)
{
	for (unsigned device = 0; device < store->state.member_count; device++)
		if (store->state.members[device].state == MEMBER_ACTIVE && !store->members[device].queue)
			return (int)device;
	return -1;
}

/* A disk that was given to store_open. */
struct candidate {
	struct queue *queue;
	struct label label;
	uint64_t slots[2]; /* their generations; 0: not valid */
};

static const char *name_of(const struct candidate *candidate)
{
	return candidate->queue->disk->name;
}

static int identify(struct candidate *candidate, bool forgiving, struct error *error)
{
	const struct disk *disk = candidate->queue->disk;
	struct label *label = &candidate->label;
	int result = disk->blocks ? label_read(candidate->queue, 0, label) : -EMEDIUMTYPE;
	if (result == -EPROTONOSUPPORT && label->version != FORMAT_VERSION)
		return error_set(error, result, "%s has format version %" PRIu32 "; it needs a newer platterfs",
				 disk->name, label->version);
	if (result == -EPROTONOSUPPORT)
		return error_set(error, result,
				 "%s has an unknown incompatible feature (%#" PRIx64 "); it needs a newer platterfs",
				 disk->name, label->incompatible);
	/* The copy may be left from before another filesystem was made here, so only fsck is trusted with it. */
	bool by_copy = result && disk->blocks && !label_read(candidate->queue, disk->blocks - 1, label);
	result = by_copy ? 0 : result;
	if (by_copy && !forgiving)
		return error_set(
			error, -EUCLEAN,
			"%s has no valid platterfs label at its start, but a copy at its end; fsck.platterfs can "
			"restore it",
			disk->name);
	if (result == -EMEDIUMTYPE)
		return error_set(error, result, "%s is not a platterfs volume", disk->name);
	if (result)
		return error_set(error, result, "%s: its label is %s", disk->name,
				 result == -EIO ? "unreadable (I/O error)" : "damaged");
	if (disk->blocks < label->blocks)
		return error_set(error, -EINVAL,
				 "%s is too small: it has %" PRIu64 " bytes, and its volume needs %" PRIu64, disk->name,
				 disk->blocks * BLOCK_BYTES, label->blocks * BLOCK_BYTES);
	return 0;
}

static int check_kinship(const struct candidate *candidates, unsigned index, struct error *error)
{
	const struct label *label = &candidates[index].label;
	const struct label *first = &candidates[0].label;
	if (memcmp(label->volume, first->volume, UUID_BYTES) != 0 || label->node_bytes != first->node_bytes ||
	    label->slot_blocks != first->slot_blocks || label->log_blocks != first->log_blocks)
		return error_set(error, -EINVAL, "%s is foreign: it belongs to another volume than %s",
				 name_of(&candidates[index]), name_of(&candidates[0]));
	for (unsigned other = 0; other < index; other++)
		if (!memcmp(label->member, candidates[other].label.member, UUID_BYTES))
			return error_set(error, -EINVAL, "%s is repeated: it is the same member as %s, or a copy of it",
					 name_of(&candidates[index]), name_of(&candidates[other]));
	return 0;
}

static void read_slots(struct store *store, struct candidate *candidate)
{
	for (unsigned slot = 0; slot < 2; slot++) {
		struct checkpoint found;
		struct bytes image = {0};
		if (slot_read(candidate->queue, &candidate->label, slot, &found, &image))
			continue;
		candidate->slots[slot] = found.generation;
		if (found.generation > store->state.generation) {
			struct checkpoint older = store->state;
			struct bytes older_image = store->recovered;
			store->state = found;
			store->recovered = image;
			found = older;
			image = older_image;
		}
		checkpoint_free(&found);
		bytes_free(&image);
	}
}

static int admit_member(struct store *store, const struct candidate *candidate, const char *newest, struct error *error)
{
	const struct member_record *record = &store->state.members[candidate->label.device];
	if (record->state != MEMBER_ACTIVE || memcmp(record->member, candidate->label.member, UUID_BYTES) != 0)
		return error_set(
			error, -EINVAL,
			"%s is not a member of this volume: it was removed, or never fully added; leave it out",
			name_of(candidate));
	if (candidate->queue->disk->blocks < record->blocks)
		return error_set(error, -EINVAL, "%s is too small: its volume needs %" PRIu64 " bytes",
				 name_of(candidate), record->blocks * BLOCK_BYTES);
	unsigned valid;
	uint64_t stamp = stamps_read(candidate->queue, &candidate->label, &valid);
	if (!valid && !store->settings.forgiving)
		return error_set(error, -EUCLEAN, "%s: its generation stamps are damaged; run fsck.platterfs",
				 name_of(candidate));
	if (valid && stamp < record->generation)
		return error_set(error, -ESTALE,
				 "%s is an outdated copy: it has generation %" PRIu64 ", and the volume needs %" PRIu64,
				 name_of(candidate), stamp, record->generation);
	/* A power cut leaves a stamp at most one ahead of the slots. */
	if (stamp > store->state.generation + 1)
		return error_set(error, -ESTALE,
				 "%s is an outdated copy: it has generation %" PRIu64 ", and %s has %" PRIu64, newest,
				 store->state.generation, name_of(candidate), stamp);
	member_attach(store, candidate->queue, &candidate->label);
	for (unsigned slot = 0; slot < 2; slot++)
		store->members[candidate->label.device].stale_slots |=
			(unsigned)(candidate->slots[slot] != store->state.generation) << slot;
	return 0;
}

static int check_complete(const struct store *store, struct error *error)
{
	int missing = store_missing_member(store);
	bool metadata = false;
	for (unsigned mirror = 0; mirror < store->state.mirror_count; mirror++)
		metadata |= store_queue(store, store->state.mirrors[mirror]) != NULL;
	if (missing < 0 || (store->settings.degraded && metadata))
		return 0;
	char member[UUID_STR_LEN];
	uuid_unparse_lower(store->state.members[missing].member, member);
	return error_set(
		error, -ENXIO, "device %d (%s) is missing; name it %s%s", missing, member,
		store->settings.forgiving ? "too" : "with -o device=", metadata ? ", or mount with -o degraded" : "");
}

static int assemble(struct store *store, struct candidate *candidates, unsigned count, struct error *error)
{
	const char *newest = name_of(&candidates[0]);
	for (unsigned index = 0; index < count; index++) {
		int result = identify(&candidates[index], store->settings.forgiving, error);
		result = result ? result : check_kinship(candidates, index, error);
		if (result)
			return result;
		uint64_t before = store->state.generation;
		read_slots(store, &candidates[index]);
		newest = store->state.generation > before ? name_of(&candidates[index]) : newest;
	}
	store->label = candidates[0].label;
	if (!store->state.generation)
		return error_set(
			error, -EUCLEAN,
			"%s holds no valid checkpoint: it is damaged, or the members with the metadata are missing",
			newest);
	for (unsigned index = 0; index < count; index++) {
		int result = admit_member(store, &candidates[index], newest, error);
		if (result)
			return result;
	}
	int result = check_complete(store, error);
	if (result)
		return result;
	store->was_clean = store->state.clean;
	store->node_limit = checkpoint_node_count(&store->state);
	store->log.unreadable = log_replay(store) != 0;
	if (store->log.unreadable && !store->settings.forgiving)
		return error_set(error, -EIO, "%s: its log is damaged or unreadable; fsck.platterfs can cut it short",
				 newest);
	return 0;
}

static void free_memory(struct store *store)
{
	tree_drop_cache(store);
	table_clear(&store->active);
	table_clear(&store->frozen);
	bytes_free(&store->log.pending);
	bytes_free(&store->recovered);
	checkpoint_free(&store->state);
}

int store_open(struct store *store, struct runtime *runtime, struct disk **disks, unsigned count,
	       const struct store_settings *settings, struct error *error)
{
	if (!count || count > DEVICES_MAX)
		return error_set(error, -EINVAL, "a volume has 1 to %d devices", DEVICES_MAX);
	*store = (struct store){.runtime = runtime, .settings = *settings, .unsynced_since = NEVER};
	store->settings.node_cache_bytes =
		settings->node_cache_bytes ? settings->node_cache_bytes : default_node_cache_bytes;
	store->settings.table_bytes = settings->table_bytes ? settings->table_bytes : default_table_bytes;
	store->settings.sched = settings->sched ? settings->sched : &default_sched;

	struct candidate *candidates = allocate(count * sizeof *candidates);
	for (unsigned index = 0; index < count; index++)
		candidates[index].queue = queue_start(runtime, disks[index], store->settings.sched);
	int result = assemble(store, candidates, count, error);
	for (unsigned index = 0; index < count && result; index++)
		queue_stop(candidates[index].queue);
	if (result)
		free_memory(store);
	free(candidates);
	return result;
}

int store_close(struct store *store)
{
	int result = store_end_writing(store);
	for (struct member *member = store->members; member < store->members + DEVICES_MAX; member++) {
		if (!member->queue)
			continue;
		queue_stop(member->queue);
		if (!store->settings.borrows_disks)
			member->disk->close(member->disk);
	}
	free_memory(store);
	return result;
}
