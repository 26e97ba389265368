#include "pool/find.h"

#include "base/text.h"
#include "disk/file.h"
#include "pool/absence.h"
#include "pool/labels.h"
#include "pool/members.h"

#include <blkid.h>
#include <sys/stat.h>
#include <uuid/uuid.h>

/* During boot, drives that spin up in turn appear over many seconds. Later, a person is waiting for the answer. */
static const nanos boot_span = 300 * SECOND, boot_wait = 30 * SECOND, usual_wait = 5 * SECOND;
static const nanos poll_interval = 100 * MILLISECOND;

#define PATHS_EACH(path, list)                              \
	for (const char *path = (const char *)(list)->data; \
	     path && path < (const char *)(list)->data + (list)->length; path += strlen(path) + 1)

/* A disk that was named, or that has a label of the volume. */
struct probe {
	struct link link;
	bool named;
	int result; /* of reading its label, and why that failed */
	struct error cause;
	struct label label;
	uint64_t blocks, stamp; /* of a disk of the volume */
	unsigned valid_stamps;
	char path[];
};

struct scan {
	struct runtime *runtime;
	const struct member_search *search;
	char *tag, *value; /* "LABEL" or "UUID", or NULL */
	uint8_t uuid[UUID_BYTES];
	bool from_image;

	/* Of one round. */
	struct list probes;
	const struct probe *first;   /* the first disk with a label, which decides the volume */
	const struct probe *foreign; /* a disk of another volume that was named, or has the same tag */
	bool named_suffice;	  /* the named disks are complete by themselves, so no other disk's checkpoint counts */
	struct checkpoint newest; /* generation 0: none was found */
};

/* Reading */

static bool is_of_volume(const struct scan *scan, const struct label *label)
{
	return scan->first && !memcmp(label->volume, scan->first->label.volume, UUID_BYTES);
}

static bool has_tag(const struct scan *scan, const struct label *label)
{
	if (scan->tag && !strcmp(scan->tag, "UUID"))
		return !memcmp(label->volume, scan->uuid, UUID_BYTES);
	return scan->tag && !strcmp(label->name, scan->value);
}

/* If an unnamed disk starts with no label at all, its backup label may be left from before it was reformatted. */
static int read_label(struct queue *queue, struct probe *seen)
{
	uint64_t blocks = queue->disk->blocks;
	int result = blocks ? label_read(queue, 0, &seen->label) : -ENOMEDIUM;
	bool try_backup = result == -EIO || result == -EUCLEAN || (result == -EMEDIUMTYPE && seen->named);
	if (!result || (try_backup && !label_read(queue, blocks - 1, &seen->label)))
		return 0;
	return error_set(&seen->cause, result, "%s: %s", queue->disk->name,
			 result == -EMEDIUMTYPE || result == -EUCLEAN ? "no valid label" : strerror(-result));
}

static void read_generations(struct scan *scan, struct queue *queue, struct probe *seen)
{
	seen->blocks = queue->disk->blocks;
	seen->stamp = stamps_read(queue, &seen->label, &seen->valid_stamps).generation;
	for (unsigned slot = 0; slot < 2 && !scan->named_suffice; slot++) {
		struct checkpoint found;
		if (!slot_read(queue, &seen->label, slot, &found, NULL))
			checkpoint_keep_newer(&scan->newest, &found);
	}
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

static void probe_path(struct scan *scan, const char *path, bool named)
{
	static const struct sched_settings sched = SCHED_SETTINGS_DEFAULT;
	struct probe *seen = allocate(sizeof(*seen) + strlen(path) + 1);
	struct disk *disk;
	memcpy(seen->path, path, strlen(path) + 1);
	seen->named = named;
	seen->result = file_disk_open(scan->runtime, path, FILE_PEEK, &disk, &seen->cause);
	struct queue *queue = seen->result ? NULL : queue_start(scan->runtime, disk, &sched);
	seen->result = queue ? read_label(queue, seen) : seen->result;
	bool kept = named || (!seen->result && (is_of_volume(scan, &seen->label) || has_tag(scan, &seen->label)) &&
			      !is_seen(scan, seen));
	if (kept && !seen->result) {
		scan->first = scan->first ? scan->first : seen;
		if (is_of_volume(scan, &seen->label))
			read_generations(scan, queue, seen);
		else
			scan->foreign = seen;
	}
	if (queue) {
		queue_stop(queue);
		disk->close(disk);
	}
	if (kept)
		list_append(&scan->probes, &seen->link);
	else
		free(seen);
}

static void probe_paths(struct scan *scan, struct bytes *paths)
{
	PATHS_EACH (path, paths)
		probe_path(scan, path, false);
	bytes_free(paths);
}

/* Searching */

/* A disk that was given up counts only if it can come back: the mount must not fail because of it. */
static bool is_member(const struct scan *scan, const struct probe *seen)
{
	if (seen->result || !is_of_volume(scan, &seen->label))
		return false;
	const struct member_record *record = &scan->newest.members[seen->label.device];
	if (!member_has_label(record, &seen->label))
		return false;
	return record->state == MEMBER_ACTIVE ||
	       (!scan->search->ignores_lost && seen->valid_stamps &&
		!member_check_disk(record, "", seen->blocks, seen->stamp, &(struct error){0}));
}

/* Whether the disk of every member in that state has been seen. */
static bool has_all(const struct scan *scan, enum member_state state)
{
	uint64_t present = 0;
	LIST_EACH (struct probe, seen, &scan->probes, link)
		present |= is_member(scan, seen) ? UINT64_C(1) << seen->label.device : 0;
	for (unsigned device = 0; device < scan->newest.member_count; device++)
		if (scan->newest.members[device].state == state && !(present >> device & 1))
			return false;
	return scan->newest.generation != 0;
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

static bool is_skipped(const struct scan *scan, const struct probe *seen)
{
	static const int causes[] = {ENOENT, ENXIO, ENODEV, ENOMEDIUM, EIO, EMEDIUMTYPE, EUCLEAN};
	for (size_t index = 0; index < COUNT_OF(causes); index++)
		if (seen->result == -causes[index])
			return scan->search->degraded;
	return false;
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
		probe_paths(scan, &paths);
	}
	if (!scan->from_image || wants_more(scan)) {
		system_list_disks(&paths);
		probe_paths(scan, &paths);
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
	probe_paths(scan, &paths);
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
	for (unsigned index = scan->tag != NULL; index < scan->search->count; index++)
		probe_path(scan, scan->search->named[index], true);
	LIST_EACH (struct probe, seen, &scan->probes, link)
		any_absent |= seen->result == -ENOENT;
	scan->named_suffice = !scan->tag && is_complete(scan);
	if (probes_unnamed(scan) && !is_fatal(scan) && (scan->tag || wants_more(scan)))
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
		if (!seen->named && rival && !(rival->named && scan->search->count > 1))
			return refuse_both(rival, seen,
					   "claim to be the same member: one is a copy; detach it, or name all the "
					   "members that are meant",
					   error);
		/* If no checkpoint was found, choose one disk, so that pool_assemble can say so. */
		bool wanted = is_member(scan, seen) ? !rival : !scan->newest.generation && seen == scan->first;
		if ((seen->named || wanted) && found->count < DEVICES_MAX) {
			bytes_append(&found->text, seen->path, strlen(seen->path) + 1);
			found->count++;
		}
		if (is_member(scan, seen) && !rival)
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
	end_round(&scan);
	free(scan.tag);
	free(scan.value);
	return result;
}
