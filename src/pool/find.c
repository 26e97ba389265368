#include "pool/find.h"

#include "base/text.h"
#include "disk/file.h"
#include "pool/absence.h"
#include "pool/labels.h"
#include "pool/members.h"

#include <blkid.h>
#include <sys/stat.h>
#include <uuid/uuid.h>

/* Drives that spin up one after the other appear over many seconds. Later on somebody is waiting for the answer. */
static const nanos boot_span = 300 * SECOND, boot_wait = 30 * SECOND, usual_wait = 5 * SECOND;
static const nanos poll_interval = 100 * MILLISECOND;

#define PATHS_EACH(path, list)                              \
	for (const char *path = (const char *)(list)->data; \
	     path && path < (const char *)(list)->data + (list)->length; path += strlen(path) + 1)

/* A disk that was named, or that has a label of the volume. */
struct sighting {
	struct link link;
	char *path;
	bool named;
	int result; /* of reading its label, and why that failed */
	struct error cause;
	struct label label;
	uint64_t blocks, stamp; /* of a disk of the volume */
	unsigned valid_stamps;
};

struct finder {
	struct runtime *runtime;
	const struct member_search *search;
	char *tag, *value; /* "LABEL" or "UUID", or NULL */
	uint8_t uuid[UUID_BYTES];
	bool from_image;

	/* Of one round. */
	struct list sightings;
	const struct sighting *first; /* with a label: it says which volume is meant */
	const struct sighting *alien; /* of another volume, and named or with the same tag */
	bool settled;		  /* the named disks are complete by themselves, so no other disk's checkpoint counts */
	struct checkpoint newest; /* generation 0: none was found */
};

/* Reading */

static bool is_of_volume(const struct finder *finder, const struct label *label)
{
	return finder->first && !memcmp(label->volume, finder->first->label.volume, UUID_BYTES);
}

static bool has_tag(const struct finder *finder, const struct label *label)
{
	if (finder->tag && !strcmp(finder->tag, "UUID"))
		return !memcmp(label->volume, finder->uuid, UUID_BYTES);
	return finder->tag && !strcmp(label->name, finder->value);
}

/* Where no label was at all, a copy may be left from before another filesystem was made. */
static int read_label(struct queue *queue, struct sighting *seen)
{
	uint64_t blocks = queue->disk->blocks;
	int result = blocks ? label_read(queue, 0, &seen->label) : -ENOMEDIUM;
	bool try_copy = result == -EIO || result == -EUCLEAN || (result == -EMEDIUMTYPE && seen->named);
	if (!result || (try_copy && !label_read(queue, blocks - 1, &seen->label)))
		return 0;
	return error_set(&seen->cause, result, "%s: %s", queue->disk->name,
			 result == -EMEDIUMTYPE || result == -EUCLEAN ? "no valid label" : strerror(-result));
}

static void read_generations(struct finder *finder, struct queue *queue, struct sighting *seen)
{
	seen->blocks = queue->disk->blocks;
	seen->stamp = stamps_read(queue, &seen->label, &seen->valid_stamps);
	for (unsigned slot = 0; slot < 2 && !finder->settled; slot++) {
		struct checkpoint found;
		if (slot_read(queue, &seen->label, slot, &found, NULL))
			continue;
		if (found.generation > finder->newest.generation) {
			checkpoint_free(&finder->newest);
			finder->newest = found;
		} else {
			checkpoint_free(&found);
		}
	}
}

/* One disk can have several paths, and an image can have loop devices. */
static bool is_seen(const struct finder *finder, const struct sighting *new)
{
	LIST_EACH (struct sighting, old, &finder->sightings, link)
		if (!old->result && !memcmp(old->label.member, new->label.member, UUID_BYTES) &&
		    !strcmp(system_identify_storage(old->path).text, system_identify_storage(new->path).text))
			return true;
	return false;
}

static void free_sighting(struct sighting *seen)
{
	free(seen->path);
	free(seen);
}

static void look_at(struct finder *finder, const char *path, bool named)
{
	static const struct sched_settings sched = SCHED_SETTINGS_DEFAULT;
	struct sighting *seen = allocate(sizeof(*seen));
	struct disk *disk;
	*seen = (struct sighting){.path = text_copy(path), .named = named};
	seen->result = file_disk_open(finder->runtime, path, FILE_PEEK, &disk, &seen->cause);
	struct queue *queue = seen->result ? NULL : queue_start(finder->runtime, disk, &sched);
	seen->result = queue ? read_label(queue, seen) : seen->result;
	bool kept = named || (!seen->result && (is_of_volume(finder, &seen->label) || has_tag(finder, &seen->label)) &&
			      !is_seen(finder, seen));
	if (kept && !seen->result) {
		finder->first = finder->first ? finder->first : seen;
		if (is_of_volume(finder, &seen->label))
			read_generations(finder, queue, seen);
		else
			finder->alien = seen;
	}
	if (queue) {
		queue_stop(queue);
		disk->close(disk);
	}
	if (kept)
		list_append(&finder->sightings, &seen->link);
	else
		free_sighting(seen);
}

static void look_at_all(struct finder *finder, struct bytes *paths)
{
	PATHS_EACH (path, paths)
		look_at(finder, path, false);
	bytes_free(paths);
}

/* Searching */

/* A disk that was given up counts only if it can come back: the mount must not fail because of it. */
static bool is_member(const struct finder *finder, const struct sighting *seen)
{
	if (seen->result || !is_of_volume(finder, &seen->label))
		return false;
	const struct member_record *record = &finder->newest.members[seen->label.device];
	if (!member_has_label(record, &seen->label))
		return false;
	return record->state == MEMBER_ACTIVE ||
	       (seen->valid_stamps && !member_check_disk(record, "", seen->blocks, seen->stamp, &(struct error){0}));
}

/* Whether the disk of every member in that state has been seen. */
static bool has_all(const struct finder *finder, enum member_state state)
{
	uint64_t present = 0;
	LIST_EACH (struct sighting, seen, &finder->sightings, link)
		present |= is_member(finder, seen) ? UINT64_C(1) << seen->label.device : 0;
	for (unsigned device = 0; device < finder->newest.member_count; device++)
		if (finder->newest.members[device].state == state && !(present >> device & 1))
			return false;
	return finder->newest.generation != 0;
}

static bool is_complete(const struct finder *finder)
{
	return has_all(finder, MEMBER_ACTIVE);
}

/* Disks that were given up are looked for, but never waited for. */
static bool wants_more(const struct finder *finder)
{
	return !is_complete(finder) || !has_all(finder, MEMBER_LOST);
}

static bool is_skipped(const struct finder *finder, const struct sighting *seen)
{
	static const int causes[] = {ENOENT, ENXIO, ENODEV, ENOMEDIUM, EIO, EMEDIUMTYPE, EUCLEAN};
	for (size_t index = 0; index < COUNT_OF(causes); index++)
		if (seen->result == -causes[index])
			return finder->search->degraded;
	return false;
}

/* No further disk would make the mount work. */
static bool is_hopeless(const struct finder *finder)
{
	LIST_EACH (struct sighting, seen, &finder->sightings, link)
		if (seen->result && !is_skipped(finder, seen))
			return true;
	return finder->alien || (!finder->first && !finder->tag && finder->search->count == 1);
}

static bool is_image(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool looks_around(const struct finder *finder)
{
	return finder->tag || !finder->search->degraded || finder->search->count == 1;
}

static void look_around(struct finder *finder)
{
	struct bytes paths = {0};
	if (finder->from_image) {
		system_list_images_beside(finder->search->named[0], &paths);
		look_at_all(finder, &paths);
	}
	if (!finder->from_image || wants_more(finder)) {
		system_list_disks(&paths);
		look_at_all(finder, &paths);
	}
	/* Also the places of those that are here: the named one may be a copy, and must not take the original's. */
	for (unsigned device = 0; device < finder->newest.member_count && wants_more(finder); device++) {
		const char *path = finder->newest.members[device].path;
		if (is_image(path))
			bytes_append(&paths, path, strlen(path) + 1);
	}
	look_at_all(finder, &paths);
}

static void end_round(struct finder *finder)
{
	for (struct link *link; (link = list_pop(&finder->sightings));)
		free_sighting(CONTAINER_OF(link, struct sighting, link));
	checkpoint_free(&finder->newest);
	finder->newest = (struct checkpoint){0};
	finder->first = finder->alien = NULL;
	finder->settled = false;
}

/* Returns whether a disk that appears later could change the outcome. */
static bool run_round(struct finder *finder)
{
	bool any_absent = false;
	end_round(finder);
	for (unsigned index = finder->tag != NULL; index < finder->search->count; index++)
		look_at(finder, finder->search->named[index], true);
	LIST_EACH (struct sighting, seen, &finder->sightings, link)
		any_absent |= seen->result == -ENOENT;
	finder->settled = !finder->tag && is_complete(finder);
	if (looks_around(finder) && !is_hopeless(finder) && (finder->tag || wants_more(finder)))
		look_around(finder);
	return !is_hopeless(finder) && !is_complete(finder) && (looks_around(finder) || any_absent);
}

/* What changes when a disk appears. Asking reads from none. */
static void list_present(const struct finder *finder, struct bytes *list)
{
	list->length = 0;
	system_list_disks(list);
	if (finder->from_image)
		system_list_images_beside(finder->search->named[0], list);
	for (unsigned index = 0; index < finder->search->count; index++)
		bytes_append(list, &(bool){*file_identify(finder->search->named[index]).text}, sizeof(bool));
}

static nanos patience(const struct finder *finder)
{
	struct timespec uptime;
	clock_gettime(CLOCK_BOOTTIME, &uptime);
	if (finder->search->wait != WAIT_AUTO)
		return finder->search->wait;
	return finder->from_image ? 0 : uptime.tv_sec * SECOND < boot_span ? boot_wait : usual_wait;
}

static void search_patiently(struct finder *finder)
{
	struct runtime *runtime = finder->runtime;
	nanos deadline = runtime_now(runtime) + patience(finder);
	struct bytes before = {0}, now = {0};
	list_present(finder, &before);
	while (run_round(finder) && runtime_now(runtime) < deadline) {
		do {
			runtime_pause(runtime, poll_interval);
			list_present(finder, &now);
		} while (now.length == before.length && !memcmp(now.data, before.data, now.length) &&
			 runtime_now(runtime) < deadline);
		before.length = 0;
		bytes_append(&before, now.data, now.length);
	}
	bytes_free(&before);
	bytes_free(&now);
}

/* Choosing */

static int refuse_both(const struct sighting *one, const struct sighting *other, const char *why, struct error *error)
{
	char *names[] = {name_escape(one->path), name_escape(other->path)};
	error_set(error, -ENOTUNIQ, "%.170s and %.170s %s", names[0], names[1], why);
	free(names[0]);
	free(names[1]);
	return -ENOTUNIQ;
}

static void choose(struct member_paths *found, const struct sighting *seen)
{
	bytes_append(&found->text, seen->path, strlen(seen->path) + 1);
	found->count++;
}

/* mount(8) turns LABEL= into any one disk that has it, so a single name does not tell a disk from its copy. */
static int choose_members(const struct finder *finder, struct member_paths *found, struct error *error)
{
	const struct sighting *chosen[DEVICES_MAX] = {0};
	LIST_EACH (struct sighting, seen, &finder->sightings, link) {
		const struct sighting *rival = is_member(finder, seen) ? chosen[seen->label.device] : NULL;
		if (is_skipped(finder, seen) && finder->first) {
			log_line("%s; going on without it", seen->cause.text);
			continue;
		}
		if (!seen->named && rival && !(rival->named && finder->search->count > 1))
			return refuse_both(rival, seen,
					   "claim to be the same member: one is a copy; detach it, or name all the "
					   "members that are meant",
					   error);
		/* Without any checkpoint, one disk serves for the complaint. */
		bool wanted = is_member(finder, seen) ? !rival : !finder->newest.generation && seen == finder->first;
		if ((seen->named || wanted) && found->count < DEVICES_MAX)
			choose(found, seen);
		if (is_member(finder, seen) && !rival)
			chosen[seen->label.device] = seen;
	}
	unsigned index = 0;
	PATHS_EACH (path, &found->text)
		found->paths[index++] = path;
	return 0;
}

static int check_tag(const struct finder *finder, struct error *error)
{
	if (finder->alien && !finder->alien->named)
		return refuse_both(finder->first, finder->alien,
				   "belong to different volumes that both fit; name the volume by its UUID alone",
				   error);
	if (!finder->tag || (finder->first ? has_tag(finder, &finder->first->label) : is_hopeless(finder)))
		return 0;
	char *shown = name_escape(finder->search->named[0]);
	error_set(error, -ENOENT, "%.300s: %s", shown,
		  finder->first ? "the other devices named belong to another volume"
				: "no block device that you can read has such a platterfs volume");
	free(shown);
	return -ENOENT;
}

static int parse_source(struct finder *finder, const char *source, struct error *error)
{
	bool is_tag = !strncmp(source, "LABEL=", strlen("LABEL=")) || !strncmp(source, "UUID=", strlen("UUID="));
	finder->from_image = is_image(source);
	if (!is_tag || *file_identify(source).text)
		return 0;
	if (blkid_parse_tag_string(source, &finder->tag, &finder->value) < 0 ||
	    (!strcmp(finder->tag, "UUID") && uuid_parse(finder->value, finder->uuid) < 0))
		return error_set(error, -EINVAL, "LABEL= needs a name, and UUID= a UUID of 36 characters");
	return 0;
}

int members_find(struct runtime *runtime, const struct member_search *search, struct member_paths *found,
		 struct error *error)
{
	struct finder finder = {.runtime = runtime, .search = search};
	*found = (struct member_paths){0};
	int result = parse_source(&finder, search->named[0], error);
	if (!result)
		search_patiently(&finder);
	result = result ? result : check_tag(&finder, error);
	result = result ? result : choose_members(&finder, found, error);
	if (!result && !found->count)
		result = error_set(error, -ENXIO, "only disks that have left this volume were found");
	end_round(&finder);
	free(finder.tag);
	free(finder.value);
	return result;
}

void member_paths_free(struct member_paths *found)
{
	bytes_free(&found->text);
}
