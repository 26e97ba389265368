#include "mount/admission.h"

#include "pool/assemble.h"
#include "pool/describe.h"
#include "pool/failure.h"
#include "pool/logbook.h"
#include "pool/members.h"
#include "repair/safety.h"

/* An SSD that has worn out turns read-only. A hard disk does so only at its owner's wish, which may be a mistake. */
static enum member_defect defect_of(const struct fs *fs, unsigned device)
{
	const struct pool *pool = fs->pool;
	if (!pool_queue(pool, device))
		return DEFECT_NONE;
	if (pool->members[device].defect)
		return pool->members[device].defect;
	bool dispensable = (pool_is_ssd(pool, device) || fs->options.degraded) && pool_survives_without(pool, device);
	return pool_disk(pool, device)->read_only && dispensable ? DEFECT_READ_ONLY : DEFECT_NONE;
}

int admission_leave_out(struct fs *fs, struct error *error)
{
	for (struct member *member = fs->pool->members; member < fs->pool->members + DEVICES_MAX; member++) {
		if (member->offline_disk)
			member->offline_disk->close(member->offline_disk);
		member->offline_disk = NULL;
	}
	for (unsigned device = 0; device < fs->pool->device_count && !fs->options.read_only; device++) {
		struct member *member = &fs->pool->members[device];
		member->defect = defect_of(fs, device);
		if (member->defect)
			(member->was_given_up ? pool_give_up : pool_close_member)(fs->pool, device);
	}
	for (unsigned device = 0; device < fs->pool->device_count; device++) {
		const struct member *member = &fs->pool->members[device];
		if (member->queue && (member->defect || member->ahead))
			log_line("%s is %s; only what matches its checksums is read from it",
				 pool_device_name(fs->pool, device),
				 member->ahead ? "newer than the metadata here, so the volume shows an earlier state"
					       : "an outdated copy");
	}
	return fs->options.read_only ? 0 : pool_check_writable(fs->pool, error);
}

/* Refuses the mount unless every file can be read without the missing members. Offline ones do not count. */
static int check_files(struct fs *fs, struct error *error)
{
	int needed = -1;
	for (unsigned device = 0; device < fs->pool->device_count && needed < 0; device++)
		if (pool_member_is_absent(fs->pool, device) && !pool_member_is_offline(fs->pool, device) &&
		    fs->space.devices[device].used)
			needed = (int)device;
	if (needed < 0)
		return 0;
	struct safety_walk walk = {0};
	int result;
	while (!(result = safety_walk_step(fs, &walk)) &&
	       (walk.safety.level != FILE_UNAVAILABLE || pool_member_is_offline(fs->pool, walk.safety.device)))
		continue;
	return result == -ENOENT ? 0
				 : pool_refuse_missing(fs->pool, result ? (unsigned)needed : walk.safety.device,
						       ", and holds file data that no other disk has", false, error);
}

/* Who could have gone on without whom. A member that the volume had left out before takes no side. */
struct sides {
	unsigned here, away;
	int mirror;	/* one that is away, or -1 */
	bool only_ssds; /* are away, and a hard disk is here */
};

static struct sides count_sides(const struct pool *pool)
{
	struct sides sides = {.mirror = -1};
	bool hard_disk_here = false, hard_disk_away = false;
	for (unsigned device = 0; device < pool->device_count; device++) {
		const struct member *member = &pool->members[device];
		if (member->record.state != MEMBER_ACTIVE || member->record.flags & MEMBER_LEFT_OUT)
			continue;
		/* One that was closed for a defect has been read, and holds nothing newer. */
		bool here = member->queue || member->defect;
		*(here ? &sides.here : &sides.away) += 1;
		*(here ? &hard_disk_here : &hard_disk_away) |= !pool_is_ssd(pool, device);
		sides.mirror = !here && pool_is_mirror(pool, device) ? (int)device : sides.mirror;
	}
	sides.only_ssds = hard_disk_here && !hard_disk_away;
	return sides;
}

enum recollection {
	NOT_SEEN,   /* or not since it was last written elsewhere */
	SEEN_LAST,  /* its last mount was here, and has left out no disk since this state */
	SEEN_NEWER, /* this machine has written a state that these disks lack */
};

static enum recollection recollect(struct fs *fs)
{
	struct logbook *logbook = fs->options.logbook;
	struct stamp noted, found = checkpoint_stamp(&fs->store.state);
	if (!logbook || !logbook->recall(logbook, label_uuid(&fs->pool->label), &noted))
		return NOT_SEEN;
	enum kinship kinship = stamp_kinship(&found, &noted, 0);
	if (kinship == KIN_OLDER || kinship == KIN_DIVERGED)
		return SEEN_NEWER;
	return lineage_mark(&found.lineage) == lineage_mark(&noted.lineage) ? SEEN_LAST : NOT_SEEN;
}

static void hold_back(struct fs *fs, const char *why, const char *way_out)
{
	if (fs->options.read_only) {
		log_line("%s", why);
		return;
	}
	fs->options.read_only = true;
	error_set(&fs->held_back, 0, "%s, so it is mounted read-only; connect its other disks and mount again, or %s",
		  why, way_out);
	log_line("%s", fs->held_back.text);
}

static void weigh_absence(struct fs *fs, enum recollection recollection)
{
	struct sides sides = count_sides(fs->pool);
	bool degraded = fs->options.degraded;
	if (recollection == SEEN_NEWER) {
		hold_back(fs, "the volume is outdated on these disks: this machine has seen a newer state of it",
			  "give that state up with mount -o remount,rw");
		return;
	}
	if (sides.mirror < 0 || sides.here > sides.away)
		return;
	/* A hard disk does without its SSD, which is the likelier of the two to have died. */
	bool trusted = recollection == SEEN_LAST || sides.only_ssds;
	struct error why;
	error_set(&why, 0, "device %d may hold a newer state of the volume, which nothing here can rule out",
		  sides.mirror);
	if (!trusted && !degraded)
		hold_back(fs, why.text, "mount with -o degraded to write without it");
	else if (!trusted)
		log_line("%s", why.text);
	fs->dormant = fs->options.may_lie_dormant && !fs->options.read_only;
	if (fs->dormant)
		log_line("nothing is written to the disks until something is changed");
}

int admission_decide(struct fs *fs, struct error *error)
{
	if (fs->store.view) {
		pool_log_missing(fs->pool, DEVICES_MAX);
		log_line("no disk with the metadata is here, so the volume is read from the catalogues of these");
		return 0;
	}
	enum recollection recollection = recollect(fs);
	if (pool_missing_member(fs->pool) < 0) {
		if (recollection == SEEN_NEWER)
			log_line("this machine has seen a newer state of the volume, so these disks are a backup or a "
				 "clone; platterfs label --new-uuid tells a clone from its original");
		return 0;
	}
	int result = fs->options.degraded ? 0 : check_files(fs, error);
	if (result)
		return result;
	pool_log_missing(fs->pool, DEVICES_MAX);
	if (!fs->options.degraded && pool_missed_member(fs->pool) >= 0)
		log_line("every file is on the other disks, so the volume is mounted with those; see platterfs status");
	weigh_absence(fs, recollection);
	return 0;
}
