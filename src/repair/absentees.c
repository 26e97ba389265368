#include "repair/absentees.h"

#include "place/placer.h"
#include "pool/describe.h"

/* The wall clock may be set, or run on while the machine is suspended. A full volume may refuse a record. */
enum { RECHECK_SECONDS = 600 };

static struct key key_of(unsigned device)
{
	return item_key(ITEM_ABSENCE, 0, device);
}

/* If a record cannot be read, that member's time starts again. */
static void load(struct absentees *absentees, struct fs *fs)
{
	struct item item;
	for (uint64_t next = 0; !store_seek(&fs->store, ITEM_ABSENCE, 0, next, &item) && item.key.low < DEVICES_MAX;
	     next = item.key.low + 1)
		if (!absence_decode(&absentees->records[item.key.low], &item))
			absentees->known |= UINT64_C(1) << item.key.low;
	absentees->saved = absentees->known;
}

static void save(struct absentees *absentees, struct fs *fs)
{
	uint64_t changed = absentees->known ^ absentees->saved;
	uint64_t bytes = (uint64_t)__builtin_popcountll(changed) * item_bytes(sizeof(struct absence_record));
	if (!changed || budget_admit(&fs->store, bytes, ADMIT_OWNED))
		return;
	struct txn txn = {0};
	EACH_DEVICE (device, changed) {
		if (absentees->known >> device & 1)
			TXN_PUT(&txn, key_of(device), absence, &absentees->records[device]);
		else
			txn_delete(&txn, key_of(device));
	}
	store_commit_soon(&fs->store, &txn);
	absentees->saved = absentees->known;
}

uint64_t absentees_blocks_lost(const struct absentees *absentees, const struct fs *fs, unsigned device)
{
	uint64_t had = absentees->records[device].used_blocks;
	return had - MIN(had, fs->space.devices[device].used);
}

void absentees_forget(struct absentees *absentees, unsigned device)
{
	absentees->known &= ~(UINT64_C(1) << device);
	absentees->returned &= ~(UINT64_C(1) << device);
	absentees->changes = UINT64_MAX;
}

/* Returns the seconds until the member is overdue; 0 if it is. */
static uint64_t count_absence(struct absentees *absentees, struct fs *fs, unsigned device)
{
	uint64_t bit = UINT64_C(1) << device, now = (uint64_t)MAX(fs->runtime->wall_time(fs->runtime).tv_sec, 0);
	struct absence_record *record = &absentees->records[device];
	if (!(absentees->known & bit) || record->since > now) {
		*record = (struct absence_record){now, fs->space.devices[device].used};
		absentees->known |= bit;
		absentees->saved &= ~bit;
	}
	return absentees->limit_seconds - MIN(absentees->limit_seconds, now - record->since);
}

void absentees_update(struct absentees *absentees, struct fs *fs)
{
	nanos now = runtime_now(fs->runtime);
	if (store_refusal(&fs->store)) {
		absentees->due = NEVER;
		return;
	}
	if (now < absentees->due && absentees->changes == fs->space.changes &&
	    absentees->limit_seconds == fs->options.rebuild_after_seconds)
		return;
	if (!absentees->due)
		load(absentees, fs);
	absentees->changes = fs->space.changes;
	absentees->limit_seconds = fs->options.rebuild_after_seconds;
	uint64_t were_overdue = absentees->overdue, wait_seconds = RECHECK_SECONDS;
	absentees->overdue = absentees->returned = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		uint64_t bit = UINT64_C(1) << device;
		bool absent = device < fs->pool->device_count && pool_member_is_absent(fs->pool, device);
		if (!(absentees->known & bit) && !(absent && fs->space.devices[device].used))
			continue;
		uint64_t left = count_absence(absentees, fs, device);
		if (absent && left)
			wait_seconds = MIN(wait_seconds, left);
		else if (absent)
			absentees->overdue |= bit;
		else if (!left && space_device_is_open(&fs->space, device) &&
			 absentees_blocks_lost(absentees, fs, device))
			absentees->returned |= bit;
		else
			absentees->known &= ~bit;
	}
	EACH_DEVICE (device, absentees->overdue & ~were_overdue)
		log_line("%s has been away for longer than rebuild_after; it stays a member, and its copies are made "
			 "again on the other disks as far as they have room",
			 pool_describe(fs->pool, device).text);
	save(absentees, fs);
	absentees->due = absentees->known | absentees->saved ? now + (nanos)wait_seconds * SECOND : NEVER;
}
