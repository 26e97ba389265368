#include "learn/replay.h"

#include "maint/survey.h"
#include "sched/costs.h"

/* A stream keeps the head until its seek is about this part of its time. */
enum { TURN_PARTS = 16 };

/* A group's window is topped up in small steps, which cost seeks if other streams share its disk. */
enum { ROW_STEPS = 4 };

#define PLANNED_GROUP UINT64_MAX

struct fetcher {
	struct map_node node; /* by the time of its next fetch */
	const struct studied_visit *studied;
	uint64_t next, end;
	uint64_t group, unit;
};

struct disk_run {
	uint64_t address, blocks;
};

struct replayer {
	struct study *study;
	enum replayed_layout layout;
	uint64_t turn_blocks;
	struct map due;
	struct bytes runs;	     /* of the fetch that is being put together */
	uint64_t heads[DEVICES_MAX]; /* addresses; 0: anywhere */
	nanos busy[DEVICES_MAX];     /* in this phase */
};

static bool is_planned(const struct replayer *replayer, const struct studied_file *file)
{
	return replayer->layout == AS_PLANNED && file->planned.length;
}

static void add_runs(struct replayer *replayer, const struct studied_file *file, uint64_t first, uint64_t end)
{
	const struct bytes *layout = is_planned(replayer, file) ? &file->planned : &file->extents;
	const struct extent *extents = (const void *)layout->data;
	size_t count = ARRAY_COUNT(struct extent, layout), low = 0;
	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;
		if (extent_end(&extents[middle]) <= first)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < count && extents[low].logical < end; low++) {
		struct extent part = extent_slice(&extents[low], first, end);
		EXTENT_EACH_RUN (&part, index, run)
			bytes_append(&replayer->runs, &(struct disk_run){extent_address(&part, index), run},
				     sizeof(struct disk_run));
	}
}

static void schedule(struct replayer *replayer, struct fetcher *fetcher)
{
	const struct visit *visit = &fetcher->studied->visit;
	if (fetcher->next >= fetcher->end)
		return;
	/* Its last turn begins one turn before its end. */
	double pace = ((double)(visit->ended - visit->began) - visit->turn_blocks) /
		      MAX(visit->blocks - visit->turn_blocks, 1);
	uint64_t time = visit->began + (uint64_t)((double)(fetcher->next - visit->first) * MAX(pace, 1));
	map_insert(&replayer->due, &fetcher->node, (struct key){time, visit->began});
}

static void fetch_to(struct replayer *replayer, struct fetcher *fetcher, uint64_t end)
{
	end = MIN(end, fetcher->end);
	if (end <= fetcher->next)
		return;
	add_runs(replayer, fetcher->studied->file, fetcher->next, end);
	map_remove(&replayer->due, &fetcher->node);
	fetcher->next = end;
	schedule(replayer, fetcher);
}

static int by_address(const void *one, const void *other)
{
	return COMPARE(((const struct disk_run *)one)->address, ((const struct disk_run *)other)->address);
}

/* The scheduler serves a stream's requests in the order of the disk. */
static void charge_runs(struct replayer *replayer)
{
	ARRAY_SORT(struct disk_run, &replayer->runs, by_address);
	ARRAY_EACH (struct disk_run, run, &replayer->runs) {
		unsigned device = address_device(run->address);
		struct model model = study_model(replayer->study, device);
		uint64_t head = replayer->heads[device], block = address_block(run->address);
		replayer->busy[device] += head ? model_access(&model, address_block(head), block) : 0;
		replayer->busy[device] += model_transfer(&model, block, run->blocks);
		replayer->heads[device] = run->address + run->blocks;
	}
	replayer->runs.length = 0;
}

static uint64_t window_of(const struct replayer *replayer, const struct studied_visit *studied)
{
	const struct fs *fs = replayer->study->fs;
	uint64_t window = fs->options.readahead.window_bytes != READAHEAD_AUTO
				  ? BLOCKS_IN(fs->options.readahead.window_bytes)
				  : cache_capacity(&fs->cache) * 7 / 8 / MAX(studied->streams, 1);
	if (studied->streams < 2)
		return replayer->turn_blocks;
	return MAX(MIN(window, replayer->turn_blocks), MAX(studied->visit.turn_blocks, BLOCKS_IN(128 * KIB)));
}

static bool is_companion(const struct fetcher *one, const struct fetcher *other, uint64_t window)
{
	const struct visit *a = &one->studied->visit, *b = &other->studied->visit;
	return one->group == other->group && a->began < b->ended && b->began < a->ended &&
	       other->next + window >= one->next;
}

static void fetch_next(struct replayer *replayer, struct fetcher *fetchers, size_t count)
{
	struct fetcher *fetcher = CONTAINER_OF(map_ceiling(&replayer->due, KEY_FIRST), struct fetcher, node);
	uint64_t window = window_of(replayer, fetcher->studied), end = fetcher->next + window;
	if (fetcher->group && fetcher->unit <= replayer->turn_blocks) {
		end = round_up(fetcher->next + divide_up(window, ROW_STEPS), fetcher->unit);
		for (struct fetcher *other = fetchers; other < fetchers + count; other++)
			if (other != fetcher && is_companion(fetcher, other, window))
				fetch_to(replayer, other, end);
	}
	fetch_to(replayer, fetcher, end);
	charge_runs(replayer);
}

static nanos replay_phase(struct replayer *replayer, const struct studied_visit *visits, size_t count)
{
	struct fetcher *fetchers = allocate(count * sizeof(*fetchers));
	for (size_t index = 0; index < count; index++) {
		const struct visit *visit = &visits[index].visit;
		const struct studied_file *file = study_describe(replayer->study, visits[index].file);
		uint64_t planned_group = file->planned_unit_blocks ? PLANNED_GROUP : 0;
		fetchers[index] = (struct fetcher){
			.studied = &visits[index],
			.next = visit->first,
			.end = MIN(visit->first + visit->blocks, file->blocks),
			.group = is_planned(replayer, file) ? planned_group : file->group,
			.unit = MAX(is_planned(replayer, file) ? file->planned_unit_blocks : file->unit_blocks, 1),
		};
		schedule(replayer, &fetchers[index]);
	}
	while (replayer->due.root && study_goes_on(replayer->study))
		fetch_next(replayer, fetchers, count);
	replayer->due = (struct map){0};
	free(fetchers);
	nanos longest = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		longest = MAX(longest, replayer->busy[device]);
		replayer->busy[device] = 0;
	}
	return longest;
}

nanos replay(struct study *study, const struct studied_visit *visits, size_t count, enum replayed_layout layout)
{
	struct replayer replayer = {.study = study, .layout = layout};
	replayer.turn_blocks = MAX(
		costs_run_blocks(costs_of(device_model(study->fs, pool_first_hard_disk(study->fs->pool))), TURN_PARTS),
		1);
	nanos time = study_seek_time(study);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && visits[end].phase == visits[first].phase)
			end++;
		time += replay_phase(&replayer, visits + first, end - first);
	}
	bytes_free(&replayer.runs);
	return time;
}
