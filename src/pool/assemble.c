#include "pool/assemble.h"

#include "pool/absence.h"
#include "pool/blame.h"
#include "pool/describe.h"
#include "pool/labels.h"
#include "pool/members.h"

/* A disk that was given to pool_assemble. */
struct candidate {
	struct queue *queue;
	struct label label;
	bool by_backup;
	uint64_t slots[2]; /* the generation in each slot; 0 if it is not valid */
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
	if (result == -EPROTONOSUPPORT && label->version > FORMAT_VERSION)
		return error_set(error, result, "%s has format version %" PRIu32 "; it needs a newer platterfs",
				 disk->name, label->version);
	if (result == -EPROTONOSUPPORT)
		return error_set(error, result,
				 "%s has an unknown incompatible feature (%#" PRIx64 "); it needs a newer platterfs",
				 disk->name, label->incompatible);
	/* If the first block is no label at all, the backup may be left from before a wipe. Only fsck may use it. */
	bool wiped = result == -EMEDIUMTYPE;
	bool by_backup = candidate->by_backup =
		result && disk->blocks && !label_read(candidate->queue, disk->blocks - 1, label);
	result = by_backup ? 0 : result;
	if (by_backup && wiped && !forgiving)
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

static int check_same_volume(const struct candidate *candidates, unsigned index, struct error *error)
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

/*
 * Two different checkpoints share a generation only if one was written while the disk with the other was away. The
 * checkpoint that leaves that disk out is the later one.
 */
static bool supersedes(const struct checkpoint *found, const struct assembly *assembly)
{
	return found->generation > assembly->checkpoint.generation ||
	       (found->generation == assembly->checkpoint.generation &&
		found->members[assembly->source_device].flags & MEMBER_LEFT_OUT);
}

static void read_slots(struct assembly *assembly, struct candidate *candidate)
{
	for (unsigned slot = 0; slot < 2; slot++) {
		struct checkpoint found;
		struct bytes image = {0};
		if (slot_read(candidate->queue, &candidate->label, slot, &found, &image))
			continue;
		candidate->slots[slot] = found.generation;
		if (!supersedes(&found, assembly)) {
			checkpoint_free(&found);
			bytes_free(&image);
			continue;
		}
		checkpoint_free(&assembly->checkpoint);
		bytes_free(&assembly->image);
		assembly->checkpoint = found;
		assembly->image = image;
		assembly->source = name_of(candidate);
		assembly->source_device = candidate->label.device;
	}
}

static int admit_member(struct pool *pool, const struct candidate *candidate, const struct assembly *assembly,
			struct error *error)
{
	const struct member_record *record = &pool->members[candidate->label.device].record;
	uint64_t generation = assembly->checkpoint.generation;
	if (!member_has_label(record, &candidate->label))
		return error_set(
			error, -EINVAL,
			"%s is not a member of this volume: it was removed, or never fully added; leave it out",
			name_of(candidate));
	unsigned valid;
	uint64_t stamp = stamps_read(candidate->queue, &candidate->label, &valid).generation;
	/* A disk that failed while it was being added never got a stamp. */
	if (!valid && record->generation && !assembly->forgiving)
		return error_set(error, -EUCLEAN, "%s: its generation stamps are damaged; run fsck.platterfs",
				 name_of(candidate));
	uint64_t newest = valid ? stamp : MAX(record->generation, MAX(candidate->slots[0], candidate->slots[1]));
	int result = member_check_disk(record, name_of(candidate), candidate->queue->disk->blocks, newest, error);
	if (result)
		return result;
	/* A power cut leaves a stamp at most one ahead of the slots. */
	if (stamp > generation + 1)
		return error_set(error, -ESTALE,
				 "%s is an outdated copy: it has generation %" PRIu64 ", and %s has %" PRIu64
				 "; connect the volume's other disks, one of which has newer metadata",
				 assembly->source, generation, name_of(candidate), stamp);
	pool_attach(pool, candidate->queue, &candidate->label);
	pool_note_early_damage(pool, candidate->label.device, candidate->by_backup);
	for (unsigned slot = 0; slot < 2; slot++)
		pool->members[candidate->label.device].stale_slots |= (unsigned)(candidate->slots[slot] != generation)
								      << slot;
	return 0;
}

static bool lacks_only_ssds(const struct pool *pool)
{
	bool hard_disk = false;
	for (unsigned device = 0; device < pool->device_count; device++) {
		if (pool_device_state(pool, device) != MEMBER_ACTIVE || pool_is_ssd(pool, device))
			continue;
		if (!pool_queue(pool, device))
			return false;
		hard_disk = true;
	}
	return hard_disk;
}

static int check_complete(const struct pool *pool, const struct assembly *assembly, struct error *error)
{
	int missing = pool_missing_member(pool);
	bool metadata = false;
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		metadata |= pool_mirror_queue(pool, mirror) != NULL;
	bool accepted = missing < 0 ||
			(metadata && (assembly->degraded || (assembly->ssds_are_optional && lacks_only_ssds(pool))));
	/* The error names one missing member, and the log gets the others. */
	for (unsigned device = 0; device < pool->device_count; device++)
		if (pool_member_status(pool, device) == STATUS_MISSING && (accepted || (int)device != missing))
			log_line("%s", pool_describe_missing(pool, device).text);
	if (accepted)
		return 0;
	return error_set(error, -ENXIO, "%s; connect it, or name it %s%s",
			 pool_describe_missing(pool, (unsigned)missing).text,
			 assembly->forgiving ? "too" : "with -o device=",
			 !metadata ? ""
			 : assembly->forgiving
				 ? ", or give --degraded"
				 : ", or mount with -o degraded,ro to read without it (leave out ro to write too)");
}

static int assemble(struct pool *pool, struct candidate *candidates, unsigned count, struct assembly *assembly,
		    struct error *error)
{
	for (unsigned index = 0; index < count; index++) {
		int result = identify(&candidates[index], assembly->forgiving, error);
		result = result ? result : check_same_volume(candidates, index, error);
		if (result)
			return result;
		read_slots(assembly, &candidates[index]);
	}
	if (!assembly->checkpoint.generation)
		return error_set(error, -EUCLEAN,
				 "%s holds no valid checkpoint: it is damaged, or the members with the metadata are "
				 "missing; connect all the disks of the volume",
				 name_of(&candidates[0]));
	pool->label = candidates[0].label;
	pool_load(pool, &assembly->checkpoint);
	for (unsigned index = 0; index < count; index++) {
		int result = admit_member(pool, &candidates[index], assembly, error);
		if (result)
			return result;
	}
	/* A member that was left out may have missed a new name. */
	memcpy(pool->label.name, pool->members[assembly->source_device].label.name, sizeof pool->label.name);
	return check_complete(pool, assembly, error);
}

int pool_assemble(struct pool *pool, struct disk **disks, unsigned count, struct assembly *assembly,
		  struct error *error)
{
	if (!count || count > DEVICES_MAX)
		return error_set(error, -EINVAL, "a volume has 1 to %d devices", DEVICES_MAX);
	struct candidate *candidates = allocate(count * sizeof *candidates);
	for (unsigned index = 0; index < count; index++)
		candidates[index].queue = queue_start(pool->runtime, disks[index], pool->sched);
	int result = assemble(pool, candidates, count, assembly, error);
	if (result) {
		for (unsigned index = 0; index < count; index++)
			queue_stop(candidates[index].queue);
		memset(pool->members, 0, sizeof pool->members);
	}
	free(candidates);
	return result;
}

void pool_free(struct pool *pool, bool close_disks)
{
	for (struct member *member = pool->members; member < pool->members + DEVICES_MAX; member++) {
		if (member->queue && close_disks)
			member_close(member, false);
		else if (member->queue)
			queue_stop(member->queue);
		member->queue = NULL;
	}
	ledger_clear(&pool->ledger);
	free(pool);
}
