#include "learn/replay.h"

#include "maint/survey.h"
#include "read/neighbours.h"
#include "read/window.h"

/* The scheduler lets a stream read until its seek costs about one part in so many of its time. */
enum { TURN_PARTS = 16 };

/* A group's readahead window is refilled in so many steps. Each costs a seek if other streams share the disk. */
enum { ROW_STEPS = 4 };

/* Small files count as neighbours within so many scans of the furthest one. */
enum { AREA_SCANS = 8 };

#define PLANNED_GROUP UINT64_MAX

struct stream {
	struct map_node node; /* by the time of its next fetch */
	const struct studied_visit *studied;
	uint64_t next, end;
	uint64_t group, unit; /* an interleaved file is a group by itself */
	uint64_t base;	      /* the block from which its rows are counted */
};

struct disk_range {
	uint64_t address, blocks;
};

struct replayer {
	struct study *study;
	enum replayed_layout layout;
	struct costs costs;
	uint64_t turn_blocks;
	struct area area;     /* where small files were last read, */
	uint32_t area_thread; /* by this thread first, */
	bool area_shared;     /* and by others too */
	struct map due;
	struct bytes ranges;	     /* of the fetch that is being put together */
	uint64_t heads[DEVICES_MAX]; /* the address under each head; 0: unknown */
	nanos busy[DEVICES_MAX];     /* in this phase */
};

static bool is_planned(const struct replayer *replayer, const struct studied_file *file)
{
	return replayer->layout == AS_PLANNED && file->planned.length;
}

static void add_ranges(struct replayer *replayer, const struct studied_file *file, uint64_t first, uint64_t end)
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
			bytes_append(&replayer->ranges, &(struct disk_range){extent_address(&part, index), run},
				     sizeof(struct disk_range));
	}
}

static void schedule(struct replayer *replayer, struct stream *stream)
{
	const struct visit *visit = &stream->studied->visit;
	if (stream->next >= stream->end)
		return;
	/* Spread the fetches evenly over the visit's time. Its last piece is fetched one turn before the end. */
	double pace = ((double)(visit->ended - visit->began) - visit->turn_blocks) /
		      MAX(visit->blocks - visit->turn_blocks, 1);
	uint64_t time = visit->began + (uint64_t)((double)(stream->next - visit->first) * MAX(pace, 1));
	map_insert(&replayer->due, &stream->node, (struct key){time, visit->began});
}

static void fetch_to(struct replayer *replayer, struct stream *stream, uint64_t end)
{
	end = MIN(end, stream->end);
	if (end <= stream->next)
		return;
	add_ranges(replayer, stream->studied->file, stream->next, end);
	map_remove(&replayer->due, &stream->node);
	stream->next = end;
	schedule(replayer, stream);
}

static int by_address(const void *one, const void *other)
{
	return COMPARE(((const struct disk_range *)one)->address, ((const struct disk_range *)other)->address);
}

/*
 * Workers that share out an order of small files overtake each other. That costs nothing in an area that readahead has
 * scanned, as it does once a quarter is used (read/neighbours.h). Notes the read, and returns whether it is such a one.
 */
static bool was_scanned(struct replayer *replayer, const struct disk_range *run, uint32_t thread)
{
	struct area *area = &replayer->area;
	uint64_t reach = AREA_SCANS * scan_blocks_max(replayer->costs), end = run->address + run->blocks;
	if (end + reach < area->end || run->address > area->end + reach) {
		*area = (struct area){run->address, run->address};
		replayer->area_thread = thread;
		replayer->area_shared = false;
	}
	replayer->area_shared |= thread != replayer->area_thread;
	bool scanned = run->address >= area->first && end <= area->end && area->used >= (area->end - area->first) / 4;
	*area = (struct area){MIN(area->first, run->address), MAX(area->end, end), area->used + run->blocks};
	return scanned && replayer->area_shared;
}

/* The scheduler serves a stream's requests in the order of the disk. */
static void charge_ranges(struct replayer *replayer, const struct studied_visit *studied)
{
	bool is_small = studied->file->blocks <= small_file_blocks(replayer->costs);
	ARRAY_SORT(struct disk_range, &replayer->ranges, by_address);
	ARRAY_EACH (struct disk_range, run, &replayer->ranges) {
		if (is_small && was_scanned(replayer, run, studied->visit.thread))
			continue;
		unsigned device = address_device(run->address);
		struct model model = study_model(replayer->study->fs, device);
		uint64_t head = replayer->heads[device], block = address_block(run->address);
		replayer->busy[device] += head ? model_access(&model, address_block(head), block) : 0;
		replayer->busy[device] += model_transfer(&model, block, run->blocks);
		replayer->heads[device] = run->address + run->blocks;
	}
	replayer->ranges.length = 0;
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

static bool shares_rows(const struct stream *one, const struct stream *other, uint64_t window)
{
	const struct visit *a = &one->studied->visit, *b = &other->studied->visit;
	return one->group == other->group && a->began < b->ended && b->began < a->ended &&
	       other->next - other->base + window >= one->next - one->base;
}

/*
 * Unless its pieces are exactly the cells, a reader leaves parts of a row for its next turn, and those must fit in
 * memory. They are seldom quite the whole row. But cells that are much smaller than the pieces need a whole row of
 * pieces, another for the kernel's readahead, and some room for the readers at other places.
 */
static bool row_fits(const struct replayer *replayer, const struct stream *stream, const struct stream *streams,
		     size_t count)
{
	const struct visit *visit = &stream->studied->visit;
	uint64_t piece = MAX(visit->turn_blocks, stream->unit), columns = 0;
	if (visit->turn_blocks == stream->unit && (visit->first - stream->base) % stream->unit == 0)
		return true;
	uint64_t shortest = piece;
	for (const struct stream *other = streams; other < streams + count; other++) {
		columns += shares_rows(stream, other, piece) && shares_rows(other, stream, piece);
		if (other->group == stream->group && other->studied->visit.turn_blocks)
			shortest = MIN(shortest, other->studied->visit.turn_blocks);
	}
	/* The kernel's readahead doubles the turn of a short visit. */
	piece = MAX(MAX(shortest, piece / 2), stream->unit);
	uint64_t budget = window_budget(&replayer->study->fs->reader.readahead);
	return columns * piece <= (piece > 2 * stream->unit ? budget * 3 / 8 : budget + budget / 4);
}

static void fetch_next(struct replayer *replayer, struct stream *streams, size_t count)
{
	struct stream *stream = CONTAINER_OF(map_ceiling(&replayer->due, KEY_FIRST), struct stream, node);
	uint64_t window = window_of(replayer, stream->studied), end = stream->next + window;
	if (stream->group && stream->unit <= replayer->turn_blocks && row_fits(replayer, stream, streams, count)) {
		end = round_up(stream->next + divide_up(window, ROW_STEPS), stream->unit);
		for (struct stream *other = streams; other < streams + count; other++)
			if (other != stream && shares_rows(stream, other, window))
				fetch_to(replayer, other, other->base + (end - stream->base));
	} else if (stream->studied->streams > 1 && stream->next == stream->studied->visit.first) {
		/* Readahead begins with a small window, so among other streams even a short file takes two turns. */
		end = MIN(end, stream->next + MAX(2 * replayer->costs.seek_blocks, stream->studied->visit.turn_blocks));
	}
	fetch_to(replayer, stream, end);
	charge_ranges(replayer, stream->studied);
}

static struct stream stream_for(struct replayer *replayer, const struct studied_visit *studied)
{
	const struct visit *visit = &studied->visit;
	const struct studied_file *file = study_load_file(replayer->study, studied->file);
	bool planned = is_planned(replayer, file);
	const struct sections *sections = planned ? file->planned_sections : file->sections;
	uint64_t planned_group = file->planned_unit_blocks ? PLANNED_GROUP : 0;
	uint64_t group = planned ? planned_group : file->group;
	/* The kernel reads around a page fault, and so may begin just before a section. */
	uint64_t inside = visit->first + MIN(visit->turn_blocks, visit->blocks) / 2;
	return (struct stream){
		.studied = studied,
		.next = visit->first,
		.end = MIN(visit->first + visit->blocks, file->blocks),
		.group = sections ? visit->inode : group,
		.unit = MAX(planned ? file->planned_unit_blocks : file->unit_blocks, 1),
		.base = sections ? MIN(section_base(sections, section_of(sections, inside)), visit->first) : 0,
	};
}

static nanos replay_phase(struct replayer *replayer, const struct studied_visit *visits, size_t count)
{
	struct stream *streams = allocate(count * sizeof(*streams));
	for (size_t index = 0; index < count; index++) {
		streams[index] = stream_for(replayer, &visits[index]);
		schedule(replayer, &streams[index]);
	}
	while (replayer->due.root && study_yield(replayer->study))
		fetch_next(replayer, streams, count);
	replayer->due = (struct map){0};
	free(streams);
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
	replayer.costs = costs_of(device_model(study->fs, pool_first_hard_disk(study->fs->pool)));
	replayer.turn_blocks = MAX(costs_run_blocks(replayer.costs, TURN_PARTS), 1);
	nanos time = study_seek_time(study->fs);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && visits[end].phase == visits[first].phase)
			end++;
		time += replay_phase(&replayer, visits + first, end - first);
	}
	bytes_free(&replayer.ranges);
	return time;
}
