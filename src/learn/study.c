#include "learn/study.h"

#include "learn/records.h"
#include "maint/survey.h"
#include "sched/costs.h"

bool study_yield(struct study *study)
{
	runtime_count_work(study->fs->runtime, 1);
	runtime_may_sleep(study->fs->runtime);
	return !study->interrupted || !study->interrupted(study);
}

struct model study_model(const struct fs *fs, unsigned device)
{
	return model_uncorrected(device_model(fs, device));
}

nanos study_seek_time(const struct fs *fs)
{
	struct model model = study_model(fs, pool_first_hard_disk(fs->pool));
	return model_typical_access(&model);
}

uint64_t study_packable_blocks(const struct fs *fs)
{
	return costs_of(device_model(fs, pool_first_hard_disk(fs->pool))).seek_blocks;
}

int compare_numbers(const void *one, const void *other)
{
	return COMPARE(*(const uint64_t *)one, *(const uint64_t *)other);
}

struct studied_file *study_file(struct study *study, uint64_t inode)
{
	struct studied_file *file = HOLDER(map_find(&study->files, (struct key){0, inode}), struct studied_file, node);
	if (!file) {
		file = allocate(sizeof(*file));
		map_insert(&study->files, &file->node, (struct key){0, inode});
	}
	return file;
}

size_t study_phase_end(const struct study *study, size_t index)
{
	size_t end = index + 1;
	while (end < study->count && study->visits[end].phase == study->visits[index].phase)
		end++;
	return end;
}

static size_t count_up_to(const uint32_t *sorted, size_t count, uint32_t time)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = (low + count) / 2;
		if (sorted[middle] <= time)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

static void count_streams(struct studied_visit *phase, size_t count)
{
	uint32_t *beginnings = allocate(2 * count * sizeof(*beginnings)), *ends = beginnings + count;
	for (size_t index = 0; index < count; index++) {
		beginnings[index] = phase[index].visit.began;
		ends[index] = phase[index].visit.ended;
	}
	sort_numbers(ends, count);
	for (struct studied_visit *one = phase; one < phase + count; one++) {
		uint32_t middle = one->visit.began + (one->visit.ended - one->visit.began) / 2;
		one->streams = (uint32_t)(count_up_to(beginnings, count, middle) - count_up_to(ends, count, middle));
	}
	free(beginnings);
}

void study_set_visits(struct study *study, const struct visit *visits, size_t count)
{
	study->visits = allocate((count + 1) * sizeof(*study->visits));
	uint32_t burst = 0, phase = 0, phase_ended = 0;
	for (size_t index = 0; index < count && study_yield(study); index++) {
		const struct visit *visit = &visits[index];
		if (index && visit->began <= visits[index - 1].began) {
			burst++;
			phase_ended = 0;
		}
		phase += visit->began >= phase_ended;
		phase_ended = MAX(phase_ended, visit->ended);
		struct studied_file *file = study_file(study, visit->inode);
		file->visits++;
		const struct studied_file *predecessor = index ? study->visits[index - 1].file : NULL;
		study->visits[study->count++] = (struct studied_visit){*visit, file, burst, phase,
								       .keeps_order = file->predecessor == predecessor};
		file->predecessor = predecessor;
	}
	for (size_t first = 0, end; first < study->count; first = end) {
		end = study_phase_end(study, first);
		count_streams(study->visits + first, end - first);
	}
}

int study_load(struct study *study)
{
	struct bytes visits = {0};
	int result = records_load_visits(study->fs, &visits);
	history_copy_visits(&study->fs->reader.history, &visits);
	if (result == 0)
		study_set_visits(study, (const void *)visits.data, ARRAY_COUNT(struct visit, &visits));
	bytes_free(&visits);
	return result;
}

void study_unload_file(struct studied_file *file)
{
	bytes_free(&file->extents);
	bytes_free(&file->planned);
	free(file->sections);
	*file = (struct studied_file){.node = file->node, .visits = file->visits};
}

void study_close(struct study *study)
{
	for (struct studied_file *file; (file = HOLDER(study->files.root, struct studied_file, node)); free(file)) {
		map_remove(&study->files, &file->node);
		bytes_free(&file->extents);
		free(file->sections);
		runtime_count_work(study->fs->runtime, 1);
		runtime_may_sleep(study->fs->runtime);
	}
	free(study->visits);
}

bool study_is_pinned(const struct inode *inode, bool asked)
{
	const struct inode_record *record = &inode->record;
	const struct policy *policy = &record->policy;
	bool laid_out = record->flags & INODE_UNSTRIPED || (record->group && !(record->flags & INODE_LEARNED)) ||
			policy->has_preallocation;
	bool pinned = policy->never_defragment || policy->has_device || policy->tracks != TRACKS_OUTER ||
		      policy->layout == LAYOUT_TOGETHER;
	return pinned || (laid_out && !asked);
}

static bool may_move(const struct study *study, const struct inode *inode)
{
	const struct inode_record *record = &inode->record;
	/* A file's place on its hard disk does not matter while an SSD has a cached copy of all of it. */
	bool cached = record->blocks && record->copy_blocks[CACHED_COPY] == record->blocks;
	return record->links && !study_is_pinned(inode, study->asked) && !cached &&
	       (study->owner == ANY_OWNER || record->uid == study->owner);
}

static bool load_extents(struct study *study, struct studied_file *file)
{
	struct extent extent;
	for (uint64_t next = 0; study_yield(study); next = extent_end(&extent)) {
		int result = extents_find(&study->fs->meta, studied_inode(file), 0, next, &extent);
		if (result)
			return result == -ENOENT && file->extents.length;
		bytes_append(&file->extents, &extent, sizeof(extent));
	}
	return false;
}

/* A file that cannot be looked up counts as deleted. The store has already reported any damage. */
struct studied_file *study_load_file(struct study *study, struct studied_file *file)
{
	struct inode *inode;
	if (file->loaded)
		return file;
	file->loaded = true;
	if (!study_yield(study) || inode_get(&study->fs->meta, studied_inode(file), &inode))
		return file;
	if (S_ISREG(inode->record.mode) && load_extents(study, file)) {
		file->blocks = inode_size_blocks(inode);
		file->copies = policy_copies(&inode->record.policy);
		file->parent = inode->record.parent;
		file->group = inode->record.group;
		file->sections = sections_copy(sections_load(&study->fs->meta, inode));
		file->unit_blocks =
			file->sections ? file->sections->unit_blocks : inode->record.policy.stripe_unit_blocks;
		file->learned = inode->record.flags & INODE_LEARNED;
		file->pinned = study_is_pinned(inode, study->asked);
		/* A file with holes, or with blocks past its end, is probably still being filled. */
		file->movable = may_move(study, inode) && file->blocks == inode->record.blocks;
		if (file->movable && file->copies > 1)
			file->movable = !extents_devices(&study->fs->meta, inode, policy_maps(&inode->record.policy), 0,
							 END_OF_FILE, &file->devices);
	}
	inode_put(&study->fs->meta, inode);
	return file;
}
