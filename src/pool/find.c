#include "pool/find.h"

#include "base/text.h"
#include "disk/file.h"
#include "pool/absence.h"
#include "pool/labels.h"
#include "pool/members.h"
#include "pool/peek.h"
#include "pool/search.h"

#include <blkid.h>
#include <sys/stat.h>
#include <uuid/uuid.h>

/* During boot, drives that spin up in turn appear over many seconds. Later, a person is waiting for the answer. */
static const nanos boot_span = 300 * SECOND, boot_wait = 30 * SECOND, usual_wait = 5 * SECOND;
static const nanos poll_interval = 100 * MILLISECOND;

/* A disk that was named, or that has a label of the volume. */
struct probe {
	struct link link;
	bool named;
	const uint8_t *uuid; /* for label_search */
	struct scan *scan;
	struct queue *queue; /* while it is open */
	int result;	     /* of reading its label, and why that failed */
	struct error cause;
	struct label label;
	uint64_t blocks; /* these three only of a disk of the volume, or of a clone */
	struct stamp stamp;
	unsigned valid_stamps;
	char path[];
};

struct scan {
	struct runtime *runtime;
	const struct member_search *search;
	char *tag, *value; /* "LABEL" or "UUID", or NULL */
	uint8_t uuid[UUID_BYTES];
	bool from_image;
	bool woken;	     /* the disks in `search->company` */
	struct bytes silent; /* the paths of disks that have not answered, and are not waited for a second time */

	/* Of one round. */
	struct list probes;
	const struct probe *first;   /* the first disk with a label, which decides the volume */
	const struct probe *foreign; /* a disk of another volume that was named, or has the same tag */
	bool named_suffice;	  /* the named disks are complete by themselves, so no other disk's checkpoint counts */
	struct checkpoint newest; /* generation 0: none was found */
};

/* Reading */

static bool is_related(const struct scan *scan, const struct probe *seen)
{
	return !seen->result && scan->first && !memcmp(seen->label.volume, scan->first->label.volume, UUID_BYTES);
}

/* A power cut may have come while the members were given a new UUID. They then have the mark of that mount. */
static bool is_of_volume(const struct scan *scan, const struct probe *seen)
{
	return is_related(scan, seen) &&
	       (!memcmp(label_uuid(&seen->label), label_uuid(&scan->first->label), UUID_BYTES) ||
		lineage_mark(&seen->stamp.lineage) == lineage_mark(&scan->first->stamp.lineage));
}

static const uint8_t *wanted_uuid(const struct scan *scan)
{
	return scan->tag && !strcmp(scan->tag, "UUID") ? scan->uuid : NULL;
}

static bool has_tag(const struct scan *scan, const struct label *label)
{
	if (wanted_uuid(scan))
		return !memcmp(label_uuid(label), scan->uuid, UUID_BYTES);
	return scan->tag && !strcmp(label->name, scan->value);
}

/* If an unnamed disk starts with no label at all, its backup label may be left from before it was reformatted. */
static int read_label(struct queue *queue, struct probe *seen)
{
	uint64_t blocks = queue->disk->blocks;
	int result = blocks ? label_read(queue, 0, &seen->label) : -ENOMEDIUM;
	bool try_backup = result == -EIO || result == -EUCLEAN || (result == -EMEDIUMTYPE && seen->named);
	if (!result || (try_backup && !label_search(queue, seen->uuid, &seen->label, &seen->cause)))
		return 0;
	return error_set(&seen->cause, result, "%s: %s", queue->disk->name,
			 result == -EMEDIUMTYPE || result == -EUCLEAN ? "no valid label" : strerror(-result));
}

static void read_slots(struct scan *scan, const struct probe *seen)
{
	for (unsigned slot = 0; slot < 2 && !scan->named_suffice; slot++) {
		struct checkpoint found;
		if (!slot_read(seen->queue, &seen->label, slot, &found))
			checkpoint_keep_newer(&scan->newest, &found);
	}
	struct checkpoint backup;
	if (!scan->newest.generation && !checkpoint_search(seen->queue, &seen->label, &backup))
		checkpoint_keep_newer(&scan->newest, &backup);
}

/* One disk can have several paths, and an image can have loop devices. */
static bool is_seen(const struct scan *scan, const struct probe *new)
{
	LIST_EACH (struct probe, old, &scan->probes, link)
		if (!old->result && !memcmp(old->label.member, new->label.member, UUID_BYTES) &&
		    !strcmp(system_identify_storage(old->path).text, system_identify_storage(new->path).text))
			return true;
	return false;
}

static int open_unless_silent(struct scan *scan, struct probe *seen, struct disk **disk)
{
	PATHS_EACH (path, &scan->silent)
		if (file_is_same(path, seen->path))
			return peek_refuse(seen->path, &seen->cause);
	int result = peek_open(scan->runtime, seen->path, scan->search->timeout, disk, &seen->cause);
	if (result == -ETIMEDOUT)
		bytes_append(&scan->silent, seen->path, strlen(seen->path) + 1);
	if (result == -ETIMEDOUT && !seen->named)
		log_line("%s; going on without it", seen->cause.text);
	return result;
}

/* Opening reads from the disk too. Each disk has a task for this, so that sleeping ones spin up together. */
static void open_probe(void *argument)
{
	static const struct sched_settings sched = SCHED_SETTINGS_DEFAULT;
	struct probe *seen = *(struct probe **)argument;
	struct disk *disk;
	seen->result = open_unless_silent(seen->scan, seen, &disk);
	if (seen->result)
		return;
	seen->queue = queue_start(seen->scan->runtime, disk, &sched);
	seen->blocks = disk->blocks;
	seen->result = read_label(seen->queue, seen);
}

/* Whether a disk that was not named is of interest. */
static bool is_wanted(const struct scan *scan, const struct probe *seen)
{
	if (seen->result || !(is_of_volume(scan, seen) || has_tag(scan, &seen->label)) || is_seen(scan, seen))
		return false;
	if (scan->tag || !scan->search->one_history || !seen->valid_stamps || !scan->first->valid_stamps ||
	    stamps_may_agree(&seen->stamp, &scan->first->stamp))
		return true;
	log_line("%s and the disk that was named were each written without the other; going on without it",
		 seen->queue->disk->name);
	return false;
}

/* Returns whether the scan keeps it. */
static bool consider(struct scan *scan, struct probe *seen)
{
	if (!seen->result && (is_related(scan, seen) || seen->named || has_tag(scan, &seen->label)))
		seen->stamp = stamps_read(seen->queue, &seen->label, &seen->valid_stamps);
	if (!seen->named && !is_wanted(scan, seen))
		return false;
	list_append(&scan->probes, &seen->link);
	if (seen->result)
		return true;
	scan->first = scan->first ? scan->first : seen;
	if (is_of_volume(scan, seen))
		read_slots(scan, seen);
	else
		scan->foreign = seen;
	return true;
}

/* Probes the paths, of which the first `named` were named. With `only_named` the others are merely spun up. */
static void probe_paths(struct scan *scan, struct bytes *paths, unsigned named, bool only_named)
{
	const char *path = (const char *)paths->data, *end = paths->length ? path + paths->length : path;
	for (unsigned done = 0, count; path != end; done += count) {
		struct probe *batch[DEVICES_MAX];
		for (count = 0; count < COUNT_OF(batch) && path != end; count++, path += strlen(path) + 1) {
			batch[count] = allocate(sizeof(struct probe) + strlen(path) + 1);
			*batch[count] = (struct probe){.named = done + count < named, .scan = scan};
			batch[count]->uuid = batch[count]->named ? wanted_uuid(scan) : NULL;
			memcpy(batch[count]->path, path, strlen(path) + 1);
		}
		runtime_run_each(scan->runtime, open_probe, batch, count, sizeof(struct probe *));
		for (unsigned index = 0; index < count; index++) {
			struct probe *seen = batch[index];
			bool kept = (seen->named || !only_named) && consider(scan, seen);
			if (seen->queue)
				queue_close(seen->queue);
			if (!kept)
				free(seen);
		}
	}
	bytes_free(paths);
}

static void probe_named(struct scan *scan)
{
	const struct member_search *search = scan->search;
	struct bytes paths = {0};
	for (unsigned index = scan->tag != NULL; index < search->count; index++)
		bytes_append(&paths, search->named[index], strlen(search->named[index]) + 1);
	if (search->company && !scan->woken)
		bytes_append(&paths, search->company->data, search->company->length);
	scan->woken = true;
	probe_paths(scan, &paths, search->count - (scan->tag != NULL), true);
}

/* Searching */

/* A disk that was given up counts only if it can come back: the mount must not fail because of it. */
static bool is_member(const struct scan *scan, const struct probe *seen)
{
	if (!is_of_volume(scan, seen))
		return false;
	/* Without a checkpoint every disk counts, since each may have a catalogue. */
	if (!scan->newest.generation)
		return true;
	const struct member_record *record = &scan->newest.members[seen->label.device];
	if (!member_has_label(record, &seen->label))
		return false;
	struct stamp state = checkpoint_stamp(&scan->newest);
	return record->state == MEMBER_ACTIVE ||
	       (!scan->search->ignores_lost && seen->valid_stamps && seen->blocks >= record->blocks &&
		member_fit(record, &state, &seen->stamp) == FIT_CURRENT);
}

/* Whether the disk of every member in that state has been seen. */
static bool has_all(const struct scan *scan, enum member_state state)
{
	uint64_t present = 0;
	LIST_EACH (struct probe, seen, &scan->probes, link)
		present |= is_member(scan, seen) ? UINT64_C(1) << seen->label.device : 0;
	for (unsigned device = 0; device < scan->newest.member_count; device++)
		if (scan->newest.members[device].state == state && !(present >> device & 1) &&
		    !(scan->newest.members[device].flags & MEMBER_OFFLINE))
			return false;
	return scan->newest.generation != 0;
}

static bool has_offline_member(const struct scan *scan)
{
	for (unsigned device = 0; device < scan->newest.member_count; device++)
		if (scan->newest.members[device].flags & MEMBER_OFFLINE)
			return true;
	return false;
}

static bool is_offline(const struct scan *scan, const struct probe *seen)
{
	const struct member_record *record =
		is_of_volume(scan, seen) ? &scan->newest.members[seen->label.device] : NULL;
	return record && member_has_label(record, &seen->label) && record->flags & MEMBER_OFFLINE;
}

static bool is_complete(const struct scan *scan)
{
	return has_all(scan, MEMBER_ACTIVE);
}

/* Disks that were given up are looked for, but never waited for. */
static bool wants_more(const struct scan *scan)
{
	return !is_complete(scan) || (!scan->search->ignores_lost && !has_all(scan, MEMBER_LOST));
}

/* A path that leads nowhere is a mistake if no member is missing, and so is one that leads to something else. */
static bool is_skipped(const struct scan *scan, const struct probe *seen)
{
	static const int absences[] = {ENOENT, ENXIO, ENODEV, ENOMEDIUM, EIO, ETIMEDOUT};
	for (size_t index = 0; index < COUNT_OF(absences); index++)
		if (seen->result == -absences[index])
			return scan->search->degraded || has_offline_member(scan) ||
			       (scan->search->may_lack && !is_complete(scan));
	return scan->search->degraded && (seen->result == -EMEDIUMTYPE || seen->result == -EUCLEAN);
}

/* Whether the mount must fail, whatever further disks appear. */
static bool is_fatal(const struct scan *scan)
{
	LIST_EACH (struct probe, seen, &scan->probes, link)
		if (seen->result && !is_skipped(scan, seen))
			return true;
	return scan->foreign || (!scan->first && !scan->tag && scan->search->count == 1);
}

static bool is_image(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool probes_unnamed(const struct scan *scan)
{
	return scan->tag || !scan->search->degraded || scan->search->count == 1;
}

static void probe_unnamed(struct scan *scan)
{
	struct bytes paths = {0};
	if (scan->from_image) {
		system_list_images_beside(scan->search->named[0], &paths);
		probe_paths(scan, &paths, 0, false);
	}
	if (!scan->from_image || wants_more(scan)) {
		system_list_disks(&paths);
		probe_paths(scan, &paths, 0, false);
	}
	/*
	 * Probe the last paths of members that were found, too: a named image may be a clone, and must not displace the
	 * original.
	 */
	for (unsigned device = 0; device < scan->newest.member_count && wants_more(scan); device++) {
		const char *path = scan->newest.members[device].path;
		if (is_image(path))
			bytes_append(&paths, path, strlen(path) + 1);
	}
	probe_paths(scan, &paths, 0, false);
}

static void end_round(struct scan *scan)
{
	for (struct link *link; (link = list_pop(&scan->probes));)
		free(CONTAINER_OF(link, struct probe, link));
	checkpoint_free(&scan->newest);
	scan->newest = (struct checkpoint){0};
	scan->first = scan->foreign = NULL;
	scan->named_suffice = false;
}

/* Returns whether a disk that appears later could change the outcome. */
static bool run_round(struct scan *scan)
{
	bool any_absent = false;
	end_round(scan);
	probe_named(scan);
	LIST_EACH (struct probe, seen, &scan->probes, link)
		any_absent |= seen->result == -ENOENT;
	scan->named_suffice = !scan->tag && is_complete(scan);
	if (probes_unnamed(scan) && (scan->first || scan->tag) && !is_fatal(scan) && (scan->tag || wants_more(scan)))
		probe_unnamed(scan);
	return !is_fatal(scan) && !is_complete(scan) && (probes_unnamed(scan) || any_absent);
}

/* Builds a list that changes when a disk appears. This reads from no disk. */
static void list_present(const struct scan *scan, struct bytes *list)
{
	list->length = 0;
	system_list_disks(list);
	if (scan->from_image)
		system_list_images_beside(scan->search->named[0], list);
	for (unsigned index = 0; index < scan->search->count; index++)
		bytes_append(list, &(bool){*file_identify(scan->search->named[index]).text}, sizeof(bool));
}

static nanos timeout(const struct scan *scan)
{
	struct timespec uptime;
	clock_gettime(CLOCK_BOOTTIME, &uptime);
	if (scan->search->wait != WAIT_AUTO)
		return scan->search->wait;
	return scan->from_image ? 0 : uptime.tv_sec * SECOND < boot_span ? boot_wait : usual_wait;
}

static void scan_until_timeout(struct scan *scan)
{
	struct runtime *runtime = scan->runtime;
	nanos deadline = runtime_now(runtime) + timeout(scan);
	struct bytes before = {0}, now = {0};
	list_present(scan, &before);
	while (run_round(scan) && runtime_now(runtime) < deadline) {
		do {
			runtime_pause(runtime, poll_interval);
			list_present(scan, &now);
		} while (now.length == before.length && !memcmp(now.data, before.data, now.length) &&
			 runtime_now(runtime) < deadline);
		before.length = 0;
		bytes_append(&before, now.data, now.length);
	}
	bytes_free(&before);
	bytes_free(&now);
}

/* Choosing */

static int refuse_both(const struct probe *one, const struct probe *other, const char *why, struct error *error)
{
	char *names[] = {name_escape(one->path), name_escape(other->path)};
	error_set(error, -ENOTUNIQ, "%.170s and %.170s %s", names[0], names[1], why);
	free(names[0]);
	free(names[1]);
	return -ENOTUNIQ;
}

/* mount(8) turns LABEL= into any one disk that has it, so a single name does not tell a disk from its copy. */
static int choose_members(const struct scan *scan, struct member_paths *found, struct error *error)
{
	const struct probe *chosen[DEVICES_MAX] = {0};
	LIST_EACH (struct probe, seen, &scan->probes, link) {
		const struct probe *rival = is_member(scan, seen) ? chosen[seen->label.device] : NULL;
		if (is_skipped(scan, seen) && scan->first) {
			log_line("%s; going on without it", seen->cause.text);
			continue;
		}
		if (seen->result == -ETIMEDOUT) /* opening it again, to learn what is wrong, would hang */
			return error_set(error, seen->result, "%.400s; check its cables", seen->cause.text);
		if (is_offline(scan, seen))
			continue; /* it is not even opened again */
		if (!seen->named && rival && !(rival->named && scan->search->count > 1))
			return refuse_both(rival, seen,
					   "claim to be the same member: one is a copy; detach it, or name all the "
					   "members that are meant",
					   error);
		bool wanted = is_member(scan, seen) && !rival;
		if ((seen->named || wanted) && found->count < DEVICES_MAX) {
			bytes_append(&found->text, seen->path, strlen(seen->path) + 1);
			found->count++;
		}
		if (wanted)
			chosen[seen->label.device] = seen;
	}
	unsigned index = 0;
	PATHS_EACH (path, &found->text)
		found->paths[index++] = path;
	return 0;
}

static int check_tag(const struct scan *scan, struct error *error)
{
	if (scan->foreign && !scan->foreign->named)
		return refuse_both(scan->first, scan->foreign,
				   "belong to different volumes that both fit; name the volume by its UUID alone",
				   error);
	if (!scan->tag || (scan->first ? has_tag(scan, &scan->first->label) : is_fatal(scan)))
		return 0;
	char *shown = name_escape(scan->search->named[0]);
	error_set(error, -ENOENT, "%.300s: %s", shown,
		  scan->first ? "the other devices named belong to another volume"
			      : "no block device that you can read has such a platterfs volume");
	free(shown);
	return -ENOENT;
}

static int parse_source(struct scan *scan, const char *source, struct error *error)
{
	bool is_tag = !strncmp(source, "LABEL=", strlen("LABEL=")) || !strncmp(source, "UUID=", strlen("UUID="));
	scan->from_image = is_image(source);
	if (!is_tag || *file_identify(source).text)
		return 0;
	if (blkid_parse_tag_string(source, &scan->tag, &scan->value) < 0 ||
	    (!strcmp(scan->tag, "UUID") && uuid_parse(scan->value, scan->uuid) < 0))
		return error_set(error, -EINVAL, "LABEL= needs a name, and UUID= a UUID of 36 characters");
	return 0;
}

int members_find(struct runtime *runtime, const struct member_search *search, struct member_paths *found,
		 struct error *error)
{
	struct scan scan = {.runtime = runtime, .search = search};
	*found = (struct member_paths){0};
	int result = parse_source(&scan, search->named[0], error);
	if (!result)
		scan_until_timeout(&scan);
	result = result ? result : check_tag(&scan, error);
	result = result ? result : choose_members(&scan, found, error);
	if (!result && !found->count)
		result = error_set(error, -ENXIO, "only disks that have left this volume were found");
	found->has_uuid = wanted_uuid(&scan) != NULL;
	memcpy(found->uuid, scan.uuid, UUID_BYTES);
	end_round(&scan);
	bytes_free(&scan.silent);
	free(scan.tag);
	free(scan.value);
	return result;
}
