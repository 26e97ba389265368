#include "repair/census.h"

#include "base/service.h"
#include "pool/mirrors.h"
#include "repair/exposure.h"

/* RECOUNT_IF_CHEAP spends at most a twentieth of the time walking, unless a walk is shorter than `patience`. */
enum { REST_FACTOR = 20 };
static const nanos patience = SECOND;

/* The state of the disks that the totals were counted for. If it changes, they are wrong and not merely old. */
struct outage {
	uint64_t suspects, given_up; /* a bit for each device */
};

struct census {
	struct service service;
	struct fs *fs;
	struct census_totals totals; /* without what the backlog's counters cover */
	struct outage outage;
	uint64_t transaction; /* the last before the walk began */
	bool requested, walking;
	nanos not_before;
	struct waitq finished;
};

static struct outage current_outage(const struct fs *fs)
{
	struct outage outage = {safety_suspect_devices(fs)};
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		outage.given_up |= (uint64_t)(pool_device_state(fs->pool, device) == MEMBER_LOST) << device;
	outage.given_up &= outage.suspects;
	return outage;
}

static bool is_outdated(const struct census *census)
{
	struct outage now = current_outage(census->fs);
	return now.suspects != census->outage.suspects || now.given_up != census->outage.given_up;
}

static void add_file(struct census_totals *totals, const struct safety_walk *walk)
{
	const struct safety *safety = &walk->safety;
	totals->lacking_files += safety->lacking_blocks && !walk->recorded_blocks;
	totals->lacking_blocks += safety->lacking_blocks - MIN(safety->lacking_blocks, walk->recorded_blocks);
	if (!safety->unreadable_blocks || safety->damaged)
		return;
	struct unreadable_files *files = safety->level == FILE_LOST ? &totals->lost : &totals->unavailable;
	struct unreadable_file file = {walk->inode, safety->unreadable_blocks, safety->device};
	files->blocks += file.blocks;
	if (files->count++ < CENSUS_NAMES_MAX)
		bytes_append(&files->named, &file, sizeof(file));
}

static void set_path(void *named, uint64_t inode, const char *path)
{
	ARRAY_EACH (struct unreadable_file, file, (struct bytes *)named)
		if (file->inode == inode)
			file->path = strdup(path);
}

static void find_paths(struct fs *fs, struct bytes *named)
{
	uint64_t numbers[CENSUS_NAMES_MAX];
	size_t count = 0;
	ARRAY_EACH (struct unreadable_file, file, named)
		numbers[count++] = file->inode;
	fs_links(fs, numbers, count, false, set_path, named);
}

static void free_names(struct bytes *named)
{
	ARRAY_EACH (struct unreadable_file, file, named)
		free(file->path);
	bytes_free(named);
}

static void replace_totals(struct census *census, struct census_totals totals)
{
	free_names(&census->totals.lost.named);
	free_names(&census->totals.unavailable.named);
	census->totals = totals;
}

static struct census_totals count_files(struct census *census)
{
	struct fs *fs = census->fs;
	struct census_totals totals = {.time = (uint64_t)fs->runtime->wall_time(fs->runtime).tv_sec};
	struct safety_walk walk = {0};
	int result = census->outage.suspects ? 0 : -ENOENT;
	while (!result && !census->service.stopping && !is_outdated(census) && !(result = safety_walk_step(fs, &walk)))
		add_file(&totals, &walk);
	totals.complete = result == -ENOENT;
	if (result) {
		find_paths(fs, &totals.lost.named);
		find_paths(fs, &totals.unavailable.named);
	}
	return totals;
}

static nanos census_step(struct service *service)
{
	struct census *census = CONTAINER_OF(service, struct census, service);
	struct fs *fs = census->fs;
	if (is_outdated(census))
		replace_totals(census, (struct census_totals){0});
	else if (!census->requested)
		return NEVER;
	nanos began = runtime_now(fs->runtime);
	census->outage = current_outage(fs);
	census->transaction = fs->store.committed;
	census->requested = false;
	census->walking = true;
	replace_totals(census, count_files(census));
	census->walking = false;
	nanos now = runtime_now(fs->runtime);
	census->not_before = now - began > patience ? now + (now - began) * REST_FACTOR : now;
	waitq_wake(fs->runtime, &census->finished);
	return AGAIN;
}

void census_start(struct fs *fs)
{
	struct census *census = fs->census = allocate(sizeof(*census));
	*census = (struct census){.fs = fs, .totals.complete = true};
	service_start(&census->service, fs->runtime, "census", census_step, &fs->space.attention);
	exposure_start(fs);
}

void census_stop(struct fs *fs)
{
	if (!fs->census)
		return;
	exposure_stop(fs);
	service_stop(&fs->census->service);
	replace_totals(fs->census, (struct census_totals){0});
	free(fs->census);
	fs->census = NULL;
}

static bool recount_is_cheap(const struct census *census)
{
	const struct fs *fs = census->fs;
	return !census->walking && runtime_now(fs->runtime) >= census->not_before &&
	       pool_awake_devices(fs->pool) & pool_mirror_set(fs->pool);
}

static bool is_counting(const struct census *census)
{
	return census->requested || census->walking || is_outdated(census);
}

struct census_totals census_get(struct fs *fs, enum recount recount)
{
	struct census *census = fs->census;
	if (census->outage.suspects && (census->transaction != fs->store.committed || !census->totals.complete))
		census->requested |=
			recount == RECOUNT_NOW || (recount == RECOUNT_IF_CHEAP && recount_is_cheap(census));
	if (is_counting(census))
		service_wake(&census->service);
	nanos deadline = runtime_now(fs->runtime) + patience;
	while (recount != RECOUNT_NEVER && is_counting(census) && runtime_now(fs->runtime) < deadline)
		waitq_wait(fs->runtime, &census->finished, deadline);
	struct census_totals totals = is_outdated(census) ? (struct census_totals){0} : census->totals;
	totals.counting = is_counting(census);
	totals.lacking_files += fs->meta.backlog.inodes;
	totals.lacking_blocks += fs->meta.backlog.blocks;
	return totals;
}
