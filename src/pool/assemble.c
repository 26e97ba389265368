#include "pool/assemble.h"

#include "pool/absence.h"
#include "pool/blame.h"
#include "pool/describe.h"
#include "pool/labels.h"
#include "pool/members.h"
#include "pool/search.h"

/* For fsck the newest checkpoint in the backup areas counts as a third slot. */
enum { BACKUP_SLOT = 2, SLOTS };

/* A disk that was given to pool_assemble. */
struct candidate {
	struct queue *queue;
	struct label label;
	bool by_backup;
	const struct assembly *assembly;
	int result; /* of identifying it, and why that failed */
	struct error cause;
	struct checkpoint slots[SLOTS]; /* all zero if that slot is not valid */
	struct stamp stamp;
	unsigned valid_stamps;
	enum member_fit fit;
};

static const char *name_of(const struct candidate *candidate)
{
	return candidate->queue->disk->name;
}

static int identify(struct candidate *candidate, const struct assembly *assembly, struct error *error)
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
	/* If the first block is no label at all, the copies may be left from before a wipe. Only fsck may use them. */
	bool wiped = result == -EMEDIUMTYPE;
	int search =
		result && disk->blocks ? label_search(candidate->queue, assembly->uuid, label, error) : -EMEDIUMTYPE;
	if (search == -ENOTUNIQ)
		return search;
	candidate->by_backup = !search;
	result = candidate->by_backup ? 0 : result;
	if (candidate->by_backup && wiped && !assembly->forgiving)
		return error_set(
			error, -EUCLEAN,
			"%s has no valid platterfs label at its start, but a copy further on; if it was wiped or "
			"overwritten by mistake, fsck.platterfs can restore it",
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

/* Every disk is read in a task of its own, so that sleeping ones spin up together. */
static void read_candidate(void *argument)
{
	struct candidate *candidate = argument;
	candidate->result = identify(candidate, candidate->assembly, &candidate->cause);
	if (candidate->result)
		return;
	candidate->stamp = stamps_read(candidate->queue, &candidate->label, &candidate->valid_stamps);
	for (unsigned slot = 0; slot < 2; slot++)
		(void)!slot_read(candidate->queue, &candidate->label, slot, &candidate->slots[slot]);
	if (candidate->assembly->forgiving)
		(void)!checkpoint_search(candidate->queue, &candidate->label, &candidate->slots[BACKUP_SLOT]);
}

/* Finding the current checkpoint */

static void offer_slots(struct assembly *assembly, struct candidate *candidate)
{
	for (unsigned slot = 0; slot < SLOTS; slot++) {
		if (!candidate->slots[slot].generation || !supersedes(&candidate->slots[slot], assembly))
			continue;
		checkpoint_free(&assembly->checkpoint);
		checkpoint_copy(&assembly->checkpoint, &candidate->slots[slot]);
		assembly->source = name_of(candidate);
		assembly->source_device = candidate->label.device;
	}
}

static int refuse_without_checkpoint(const char *name, const struct assembly *assembly, struct error *error)
{
	return error_set(error, -EUCLEAN,
			 "%.120s holds no valid checkpoint: it is damaged, or the members with the metadata are "
			 "missing; connect all the disks of the volume%s. Without the others, a mount with "
			 "-o ro,degraded reads these, and fsck.platterfs -y --degraded makes a volume of them",
			 name, assembly->forgiving ? "" : ", or else run fsck.platterfs");
}

/* Judging each disk against it */

static int judge(const struct pool *pool, struct candidate *candidate, const struct assembly *assembly,
		 struct error *error)
{
	const struct member_record *record = &pool->members[candidate->label.device].record;
	struct stamp state = checkpoint_stamp(&assembly->checkpoint);
	if (!member_has_label(record, &candidate->label))
		return error_set(
			error, -EINVAL,
			"%s is not a member of this volume: it was removed, or never fully added; leave it out",
			name_of(candidate));
	if (record->flags & MEMBER_OFFLINE)
		return 0;
	/* A disk that failed while it was being added never got a stamp. */
	if (!candidate->valid_stamps && record->generation && !assembly->forgiving)
		return error_set(error, -EUCLEAN, "%s: its generation stamps are damaged; run fsck.platterfs",
				 name_of(candidate));
	if (!candidate->valid_stamps)
		candidate->stamp = (struct stamp){
			MAX(record->generation, MAX(candidate->slots[0].generation, candidate->slots[1].generation)),
			state.lineage};
	if (!candidate->valid_stamps && candidate->slots[BACKUP_SLOT].generation >= MAX(candidate->stamp.generation, 1))
		candidate->stamp = checkpoint_stamp(&candidate->slots[BACKUP_SLOT]);
	candidate->fit = member_fit(record, &state, &candidate->stamp);
	if (member_is_of_clone(record, &pool->label, &candidate->label, candidate->fit))
		return error_set(error, -EINVAL, "%s and %s have different UUIDs: one is of a clone of the volume",
				 name_of(candidate), assembly->source);
	return member_check_size(record, candidate->queue->disk, error);
}

/* The newest checkpoint may well lie on the odd disk, so it is the smaller side that is named as odd. */
static int check_one_history(const struct pool *pool, const struct candidate *candidates, unsigned count,
			     const struct assembly *assembly, struct error *error)
{
	const struct candidate *diverged = NULL;
	unsigned others = 0;
	for (const struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
		diverged = candidate->fit == FIT_DIVERGED ? candidate : diverged;
		others += candidate->fit == FIT_DIVERGED;
	}
	if (diverged)
		return 2 * others > count ? member_refuse_diverged(assembly->source, name_of(diverged), error)
					  : member_refuse_diverged(name_of(diverged), assembly->source, error);
	for (const struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
		/* A mirror that is ahead has reused the nodes of this state. */
		if (candidate->fit == FIT_AHEAD &&
		    (!assembly->accepts_past || pool_is_mirror(pool, candidate->label.device)))
			return error_set(error, -ESTALE,
					 "%s is an outdated copy: it has generation %" PRIu64 ", and %s has %" PRIu64
					 "; connect the volume's other disks, one of which has newer metadata; "
					 "without it, -o ro,degraded may read the older state",
					 assembly->source, assembly->checkpoint.generation, name_of(candidate),
					 candidate->stamp.generation);
		if (candidate->fit == FIT_OUTDATED && candidate->label.device == assembly->source_device)
			return error_set(error, -ESTALE,
					 "%s is an outdated copy: it has generation %" PRIu64
					 ", and its own checkpoint needs a later one",
					 assembly->source, candidate->stamp.generation);
	}
	return 0;
}

static void admit(struct pool *pool, const struct candidate *candidate, const struct assembly *assembly)
{
	struct member *member = &pool->members[candidate->label.device];
	bool outdated = candidate->fit == FIT_OUTDATED;
	if (member->record.flags & MEMBER_OFFLINE) {
		member->offline_disk = candidate->queue->disk;
		return;
	}
	if (!outdated || assembly->lenient) {
		pool_attach(pool, candidate->queue, &candidate->label);
		pool_note_early_damage(pool, candidate->label.device, candidate->by_backup);
	}
	member->defect = outdated ? DEFECT_OUTDATED : DEFECT_NONE;
	member->ahead = candidate->fit == FIT_AHEAD;
	member->distrusted = outdated || member->ahead;
	memcpy(member->record.path, candidate->queue->disk->path, sizeof member->record.path);
	for (unsigned slot = 0; slot < 2 && member->queue; slot++)
		member->stale_slots |= (unsigned)(candidate->slots[slot].generation != assembly->checkpoint.generation)
				       << slot;
}

void pool_log_missing(const struct pool *pool, unsigned except)
{
	for (unsigned device = 0; device < pool->device_count; device++)
		if (pool_member_status(pool, device) == STATUS_MISSING && device != except)
			log_line("%s", pool_describe_missing(pool, device).text);
}

static bool has_metadata(const struct pool *pool)
{
	bool any = false;
	for (unsigned mirror = 0; mirror < pool->mirror_count; mirror++)
		any |= pool_mirror_queue(pool, mirror) && !pool->members[pool_mirror_device(pool, mirror)].defect;
	return any;
}

int pool_refuse_missing(const struct pool *pool, unsigned device, const char *cause, bool for_fsck, struct error *error)
{
	static const char *const remedies[] = {
		[DEFECT_OUTDATED] = "a mount with -o ro reads whatever on it matches its checksums; to take it back, "
				    "mount with -o degraded and run platterfs device add",
		[DEFECT_READ_ONLY] = "mount with -o ro to read it, or with -o degraded to write without it",
	};
	const char *remedy = remedies[pool->members[device].defect];
	const char *without = for_fsck ? (remedy ? "; --degraded checks the others" : ", or give --degraded")
			      : remedy
				      ? ""
				      : ", or mount with -o degraded,ro to read without it (leave out ro to write too)";
	if (!remedy)
		remedy = for_fsck ? "connect it, or name it too" : "connect it, or name it with -o device=";
	pool_log_missing(pool, device);
	return error_set(error, -ENXIO, "%s%s; %s%s", pool_describe_missing(pool, device).text, cause, remedy,
			 has_metadata(pool) ? without : "");
}

static int check_complete(const struct pool *pool, const struct assembly *assembly, struct error *error)
{
	int missing = has_metadata(pool) ? pool_missed_member(pool) : pool_missing_member(pool);
	if (missing >= 0 && (!has_metadata(pool) || !(assembly->degraded || assembly->lenient)))
		return pool_refuse_missing(pool, (unsigned)missing, "", assembly->forgiving, error);
	if (!has_metadata(pool))
		return error_set(error, -ESTALE, "every disk with the metadata is an outdated copy");
	if (!assembly->lenient)
		pool_log_missing(pool, DEVICES_MAX);
	return 0;
}

/* Doing without a mirror */

/* The state of the newest catalogue, if the disks have no checkpoint, or only one that is outdated and older. */
static const struct checkpoint *find_catalogue(const struct candidate *candidates, unsigned count,
					       const struct assembly *assembly)
{
	const struct checkpoint *state = NULL;
	bool needed = !assembly->checkpoint.generation;
	for (const struct candidate *candidate = candidates; candidate < candidates + count; candidate++)
		needed |= candidate->valid_stamps && candidate->stamp.generation > assembly->checkpoint.generation + 1;
	for (unsigned index = 0; index < count && needed && assembly->read_catalogue; index++)
		state = assembly->read_catalogue(assembly->context, candidates[index].queue, &candidates[index].label);
	return state && state->generation > assembly->checkpoint.generation ? state : NULL;
}

/* A catalogue lags, so a disk's stamp may well be ahead of it. */
static int assemble_by_catalogue(struct pool *pool, const struct candidate *candidates, unsigned count,
				 struct assembly *assembly, struct error *error)
{
	struct stamp state = checkpoint_stamp(&assembly->checkpoint);
	assembly->from_catalogue = true;
	assembly->source = name_of(candidates);
	pool->label = candidates[0].label;
	pool_load(pool, &assembly->checkpoint);
	for (const struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
		if (candidate->valid_stamps && !stamps_may_agree(&candidate->stamp, &state))
			return member_refuse_diverged(name_of(candidate), "the newest catalogue", error);
		struct member *member = &pool->members[candidate->label.device];
		if (!member_has_label(&member->record, &candidate->label)) {
			log_line("%s is no member by the newest catalogue, and is left out", name_of(candidate));
			continue;
		}
		int result = member_check_size(&member->record, candidate->queue->disk, error);
		if (result)
			return result;
		member->record.flags &= (uint8_t)~MEMBER_OFFLINE;
		pool_attach(pool, candidate->queue, &candidate->label);
		member->distrusted =
			member->record.flags & MEMBER_OUTDATED ||
			(candidate->valid_stamps && candidate->stamp.generation < member->record.generation);
	}
	return 0;
}

static int assemble(struct pool *pool, struct candidate *candidates, unsigned count, struct assembly *assembly,
		    struct error *error)
{
	int result = 0;
	runtime_run_each(pool->runtime, read_candidate, candidates, count, sizeof *candidates);
	for (unsigned index = 0; index < count && !result; index++) {
		if ((result = candidates[index].result))
			*error = candidates[index].cause;
		result = result ? result : check_same_volume(candidates, index, error);
		offer_slots(assembly, &candidates[index]);
	}
	if (result)
		return result;
	const struct checkpoint *catalogued = find_catalogue(candidates, count, assembly);
	if (catalogued) {
		checkpoint_free(&assembly->checkpoint);
		checkpoint_copy(&assembly->checkpoint, catalogued);
		return assemble_by_catalogue(pool, candidates, count, assembly, error);
	}
	if (!assembly->checkpoint.generation)
		return refuse_without_checkpoint(name_of(candidates), assembly, error);
	pool->label = candidates[0].label;
	/* A member that was left out may have missed a new name or UUID. */
	for (const struct candidate *source = candidates; source < candidates + count; source++)
		if (name_of(source) == assembly->source)
			label_copy_names(&pool->label, &source->label);
	pool_load(pool, &assembly->checkpoint);
	for (unsigned index = 0; index < count && !result; index++)
		result = judge(pool, &candidates[index], assembly, error);
	if (result || (result = check_one_history(pool, candidates, count, assembly, error)))
		return result;
	for (unsigned index = 0; index < count; index++)
		admit(pool, &candidates[index], assembly);
	return check_complete(pool, assembly, error);
}

int pool_assemble(struct pool *pool, struct disk **disks, unsigned count, struct assembly *assembly,
		  struct error *error)
{
	if (!count || count > DEVICES_MAX)
		return error_set(error, -EINVAL, "a volume has 1 to %d devices", DEVICES_MAX);
	struct candidate *candidates = allocate(count * sizeof *candidates);
	for (unsigned index = 0; index < count; index++) {
		candidates[index].queue = queue_start(pool->runtime, disks[index], pool->sched);
		candidates[index].assembly = assembly;
	}
	int result = assemble(pool, candidates, count, assembly, error);
	for (struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
		if (result || pool_queue(pool, candidate->label.device) != candidate->queue)
			queue_stop(candidate->queue);
		for (unsigned slot = 0; slot < SLOTS; slot++)
			checkpoint_free(&candidate->slots[slot]);
	}
	if (result)
		memset(pool->members, 0, sizeof pool->members);
	free(candidates);
	return result;
}

void pool_free(struct pool *pool, bool close_disks)
{
	for (struct member *member = pool->members; member < pool->members + DEVICES_MAX; member++) {
		if (member->queue)
			(close_disks ? queue_close : queue_stop)(member->queue);
		member->queue = NULL;
	}
	ledger_clear(&pool->ledger);
	free(pool);
}
