/*
 * Takes a member in again when it comes back. While one is absent, this watches for disks and images that appear, and
 * reads the label of each once; disks that were there all along are left asleep. A member that failed without going
 * away is tried again at growing intervals. Only a member that is current is taken: any other needs its owner's word.
 *
 * It also looks whether an idle member has vanished, so that the volume recovers from that before a program needs it.
 */
#include "fuse/server.h"

#include "maint/devices.h"
#include "mount/mount.h"
#include "pool/failure.h"
#include "pool/peek.h"

static const nanos poll_interval = 2 * SECOND, first_retry = 30 * SECOND, roll_call_interval = 10 * SECOND;
enum { RETRY_DOUBLINGS_MAX = 10, ATTEMPTS = 5 }; /* a new disk may be busy or not ready for a moment */

/* A disk as it was plugged in. One that is plugged in again, even under the same name, has another key. */
struct sighting {
	char key[128];
	unsigned attempts_left;
};

struct returns {
	struct service service;
	struct server *server;
	char *image;	    /* the one that was named, beside which others may appear; or NULL */
	uint64_t left_out;  /* a bit for each member that the mount was told to do without */
	struct bytes known; /* of struct sighting */
	nanos poll_at, roll_call_at;
	nanos retry_at[DEVICES_MAX]; /* 0 unless it has failed */
	unsigned retries[DEVICES_MAX];
};

static struct sighting sight(const char *path)
{
	struct sighting sighting = {.attempts_left = ATTEMPTS};
	struct stat status = {0};
	char sequence[24] = "";
	if (stat(path, &status) == 0 && S_ISBLK(status.st_mode) &&
	    !system_read_attribute(status.st_rdev, "diskseq", sequence, sizeof sequence))
		system_read_attribute(status.st_rdev, "../diskseq", sequence, sizeof sequence);
	(void)snprintf(sighting.key, sizeof sighting.key, "%s %s %jd", file_identify(path).text, sequence,
		       (intmax_t)status.st_size);
	return sighting;
}

/* Reads from no disk. Afterwards `known` has an entry for each of the paths, in their order. Without the lock. */
static void look_around(struct returns *returns, struct bytes *paths)
{
	struct bytes now = {0};
	system_list_disks(paths);
	if (returns->image)
		system_list_images_beside(returns->image, paths);
	PATHS_EACH (path, paths) {
		struct sighting sighting = sight(path);
		ARRAY_EACH (struct sighting, old, &returns->known)
			if (!strcmp(old->key, sighting.key))
				sighting = *old;
		bytes_append(&now, &sighting, sizeof sighting);
	}
	bytes_free(&returns->known);
	returns->known = now;
}

static bool is_awaited(const struct returns *returns, unsigned device)
{
	const struct pool *pool = returns->server->host.fs->pool;
	bool hung = pool_queue(pool, device) && queue_is_hung(pool_queue(pool, device));
	return device < DEVICES_MAX && pool_member_is_absent(pool, device) && !hung &&
	       !(returns->left_out >> device & 1) && !(pool_member_record(pool, device)->flags & MEMBER_OFFLINE);
}

/* Returns the awaited member that the path leads to, or DEVICES_MAX for none, or an error. Locks and writes nothing. */
static int peek(struct returns *returns, const char *path, struct error *error)
{
	struct server *server = returns->server;
	struct disk *disk;
	enum member_fit fit = FIT_CURRENT;
	int result = peek_open(server->runtime, path, server->host.fs->pool->sched->timeout, &disk, error);
	if (result)
		return result;
	result = device_examine(server->host.fs, disk, &fit, error);
	if (result == -ESTALE)
		log_line("%s", error->text);
	else if (result >= 0 && fit == FIT_OUTDATED)
		log_line("%s is an outdated copy of device %d; platterfs device add takes it back", disk->name, result);
	disk->close(disk);
	if (result == -EIO)
		return result;
	return result >= 0 && fit == FIT_CURRENT && is_awaited(returns, (unsigned)result) ? result : DEVICES_MAX;
}

static int take_in(struct returns *returns, const char *path, unsigned device, struct error *error)
{
	struct ctl_host *host = &returns->server->host;
	struct file_identity identity = file_identify(path);
	const struct disk *failed = pool_disk(host->fs->pool, device);
	if (failed && !strcmp(failed->identity, identity.text))
		return device_revive(host->fs, device, error);
	struct disk *disk;
	char *escaped = name_escape(path);
	int result = devices_open(host, escaped, identity.text, &disk, error);
	free(escaped);
	if (!result && (result = fs_awaken(host->fs, error)))
		disk->close(disk);
	return result ? result : device_add(host->fs, disk, &(struct addition){.members_only = true}, error);
}

/* Returns whether the matter is settled, so that another attempt would be of no use. */
static bool try_path(struct returns *returns, const char *path)
{
	struct ctl_host *host = &returns->server->host;
	struct error error;
	int device = peek(returns, path, &error);
	if (device < 0 || device == DEVICES_MAX)
		return device >= 0;
	mutex_lock(host->fs->runtime, &host->adding);
	int result = 0;
	if (is_awaited(returns, (unsigned)device)) {
		host->fs->pool->members[device].came_back = true;
		result = take_in(returns, path, (unsigned)device, &error);
		host->fs->pool->members[device].came_back = result >= 0;
	}
	mutex_unlock(host->fs->runtime, &host->adding);
	if (result < 0)
		log_line("device %d is back, but cannot be taken in: %s", device, error.text);
	return result != -EBUSY;
}

static void try_new_disks(struct returns *returns)
{
	struct runtime *runtime = returns->server->runtime;
	struct bytes paths = {0};
	runtime->unlock(runtime);
	look_around(returns, &paths);
	runtime->lock(runtime);
	struct sighting *sighting = (void *)returns->known.data;
	PATHS_EACH (path, &paths) {
		if (sighting->attempts_left && !returns->service.stopping)
			sighting->attempts_left = try_path(returns, path) ? 0 : sighting->attempts_left - 1;
		sighting++;
	}
	bytes_free(&paths);
}

/* The interval keeps growing after a success too, so that a disk which fails again and again costs little. */
static void retry_failed(struct returns *returns, unsigned device)
{
	const struct queue *queue = pool_queue(returns->server->host.fs->pool, device);
	nanos now = runtime_now(returns->server->runtime), *due = &returns->retry_at[device];
	if (!queue || !is_awaited(returns, device)) {
		*due = 0;
	} else if (!*due) {
		*due = now + (first_retry << MIN(returns->retries[device], RETRY_DOUBLINGS_MAX));
	} else if (now >= *due) {
		char path[sizeof queue->disk->path];
		*due = 0;
		returns->retries[device]++;
		try_path(returns, memcpy(path, queue->disk->path, sizeof path));
	}
}

/* Returns when to look again. A disk that is in use shows by its commands that it is gone. */
static nanos call_roll(struct returns *returns)
{
	const struct fs *fs = returns->server->host.fs;
	nanos now = runtime_now(fs->runtime);
	if (now < returns->roll_call_at)
		return returns->roll_call_at;
	for (unsigned device = 0; device < fs->pool->device_count && fs->store.writable; device++) {
		struct queue *queue = pool_queue(fs->pool, device);
		if (queue && !queue->in_flight && pool_survives_without(fs->pool, device))
			pool_probe_if_vanished(queue);
	}
	return returns->roll_call_at = now + roll_call_interval;
}

static nanos returns_step(struct service *service)
{
	struct returns *returns = CONTAINER_OF(service, struct returns, service);
	const struct fs *fs = returns->server->host.fs;
	bool any = false;
	for (unsigned device = 0; device < fs->pool->device_count; device++) {
		returns->left_out &= ~((uint64_t)pool_member_works(fs->pool, device) << device);
		any |= pool_member_is_absent(fs->pool, device) && !(returns->left_out >> device & 1);
	}
	if (fs->store.failure || (!any && fs->pool->device_count == 1))
		return NEVER;
	nanos next_roll_call = call_roll(returns);
	if (!any)
		return next_roll_call;
	if (runtime_now(fs->runtime) < returns->poll_at)
		return returns->poll_at;
	if (!fs->options.read_only)
		try_new_disks(returns);
	for (unsigned device = 0; device < fs->pool->device_count && !fs->options.read_only; device++)
		retry_failed(returns, device);
	returns->poll_at = runtime_now(fs->runtime) + poll_interval;
	return AGAIN;
}

void returns_prepare(struct server *server, const char *source)
{
	struct returns *returns = server->returns = allocate(sizeof *returns);
	struct bytes paths = {0};
	struct stat status;
	returns->server = server;
	returns->image = stat(source, &status) == 0 && S_ISREG(status.st_mode) ? realpath(source, NULL) : NULL;
	look_around(returns, &paths);
	bytes_free(&paths);
	ARRAY_EACH (struct sighting, sighting, &returns->known)
		sighting->attempts_left = 0;
}

void returns_start(struct server *server, bool told_to_leave_out)
{
	struct fs *fs = server->host.fs;
	for (unsigned device = 0; device < fs->pool->device_count && told_to_leave_out; device++)
		server->returns->left_out |= (uint64_t)pool_member_is_absent(fs->pool, device) << device;
	service_start(&server->returns->service, server->runtime, "returns", returns_step, &fs->space.attention);
}

void returns_stop(struct server *server)
{
	struct returns *returns = server->returns;
	if (!returns)
		return;
	service_stop(&returns->service);
	bytes_free(&returns->known);
	free(returns->image);
	free(returns);
	server->returns = NULL;
}
