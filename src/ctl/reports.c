/* Requests that describe the layout. They speak of inodes by number, so they give no name away. */
#include "ctl/request.h"

#include "learn/suggest.h"
#include "maint/chart.h"
#include "maint/survey.h"

enum { RUNS_PER_REPLY = 8192, CHART_CELLS_MAX = 16384 };

int request_disks(struct ctl_call *call)
{
	const struct store *store = &call->fs->store;
	json_t *disks = json_array();
	for (unsigned device = 0; device < pool_device_count(store->pool); device++) {
		if (!pool_queue(store->pool, device))
			continue;
		json_array_append_new(disks, json_pack("{s:i, s:o, s:I, s:I, s:I}", "device", device, "name",
						       ctl_name(pool_device_name(store->pool, device)), "size",
						       bytes_of(pool_device_blocks(store->pool, device)), "used",
						       bytes_of(call->fs->space.devices[device].used), "free",
						       bytes_of(space_device_free(&call->fs->space, device))));
	}
	return ctl_reply(call, "{s:o}", "disks", disks);
}

/* A file's layout is shown to its owner, and to whoever has opened it. */
static int get_visible(struct ctl_call *call, uint64_t number, struct inode **inode)
{
	int result = inode_get(&call->fs->meta, number, inode);
	if (result || *inode == call->inode || ctl_owns(call, *inode))
		return result;
	inode_put(&call->fs->meta, *inode);
	return -EACCES;
}

static json_t *describe_member(struct ctl_call *call, const struct walk *walk, unsigned index,
			       const struct survey *survey, bool all_owned)
{
	return json_pack("{s:I, s:I, s:I, s:I, s:f, s:f, s:I, s:I, s:I, s:b, s:b, s:b, s:b}", "size",
			 (json_int_t)walk->members[index].size, "allocated", bytes_of(survey->blocks), "fragments",
			 (json_int_t)survey->fragments, "best_fragments", (json_int_t)survey->best_fragments,
			 "read_seconds", to_seconds(survey->read_time), "repaired_read_seconds",
			 to_seconds(survey->repaired_time), "address", (json_int_t)survey->first_address, "group",
			 (json_int_t)walk->group, "stripe_unit", bytes_of(walk->group_unit), "needs_repair",
			 survey->needs_repair && survey->blocks, "imperfect", survey->imperfect, "fixed", walk->fixed,
			 "owned", all_owned);
}

struct decimal {
	char text[24];
};

static struct decimal decimal_of(uint64_t number)
{
	struct decimal out;
	snprintf(out.text, sizeof(out.text), "%" PRIu64, number);
	return out;
}

static double gain_of(const json_t *report)
{
	return json_real_value(json_object_get(report, "read_seconds")) -
	       json_real_value(json_object_get(report, "repaired_read_seconds"));
}

static bool is_worse(const json_t *report, const json_t *other)
{
	for (const char *const *verdict = (const char *const[]){"needs_repair", "imperfect", NULL}; *verdict; verdict++)
		if (!json_equal(json_object_get(report, *verdict), json_object_get(other, *verdict)))
			return json_is_true(json_object_get(report, *verdict));
	return gain_of(report) > gain_of(other);
}

/* A file has the figures of its worst copy, and the place of its first. It takes over `report`. */
static void add_report(json_t *known, uint64_t inode, unsigned copy, json_t *report)
{
	json_t *file = copy ? json_object_get(known, decimal_of(inode).text) : NULL;
	json_object_set_new(report, "copy", json_integer(copy));
	if (!file) {
		json_object_set(known, decimal_of(inode).text, report);
	} else if (json_integer_value(json_object_get(report, "allocated")) && is_worse(report, file)) {
		json_object_del(report, "address");
		json_object_update(file, report);
	}
	json_decref(report);
}

/* Adds the file to `known`, by number, and the rest of its lane, which comes at no cost. */
static int survey_lane(struct ctl_call *call, uint64_t number, json_t *known)
{
	int result = 0;
	for (unsigned copy = 0, maps = 1; !result && maps >> copy; copy++) {
		struct walk walk;
		if ((result = walk_open(&walk, call->fs, number, copy)))
			break;
		maps = walk.maps;
		struct survey *surveys = allocate(walk.count * sizeof(*surveys));
		result = survey_walk(&walk, surveys);
		bool all_owned = true;
		for (unsigned index = 0; index < walk.count; index++)
			all_owned &= ctl_is_administrator(call) || walk.members[index].uid == call->caller->uid;
		for (unsigned index = 0; result == 0 && index < walk.count; index++)
			add_report(known, walk.members[index].inode, copy,
				   describe_member(call, &walk, index, &surveys[index], all_owned));
		free(surveys);
		walk_close(&walk);
	}
	return result;
}

static json_t *survey_one(struct ctl_call *call, uint64_t number, json_t *known)
{
	struct inode *inode;
	int result = get_visible(call, number, &inode);
	if (result == 0)
		inode_put(&call->fs->meta, inode);
	if (result == 0 && !json_object_get(known, decimal_of(number).text))
		result = survey_lane(call, number, known);
	json_t *report = result ? NULL : json_object_get(known, decimal_of(number).text);
	return report ? json_incref(report) : json_pack("{s:i}", "failure", result ? -result : ESTALE);
}

int request_survey(struct ctl_call *call)
{
	uint64_t *numbers;
	int count = ctl_inodes(call, &numbers);
	json_t *files = json_array(), *known = json_object();
	for (int index = 0; index < count; index++)
		json_array_append_new(files, survey_one(call, numbers[index], known));
	json_decref(known);
	free(numbers);
	ctl_reply(call, "{s:o}", "files", files);
	return MIN(count, 0);
}

/* Returns 1 if there may be more. */
static int list_runs(struct ctl_call *call, uint64_t inode, unsigned copy, uint64_t *logical, json_t *runs)
{
	while (json_array_size(runs) < RUNS_PER_REPLY) {
		struct extent extent;
		int result = extents_find(&call->fs->meta, inode, copy, *logical, &extent);
		if (result)
			return result == -ENOENT ? 0 : result;
		extent = extent_slice(&extent, *logical, extent_end(&extent));
		EXTENT_EACH_RUN (&extent, index, run) {
			if (json_array_size(runs) == RUNS_PER_REPLY)
				break;
			uint64_t address = extent_address(&extent, index);
			json_array_append_new(runs, json_pack("[i, I, I, I, i]", address_device(address),
							      bytes_of(extent.logical + index),
							      bytes_of(address_block(address)), bytes_of(run), copy));
			*logical = extent.logical + index + run;
		}
	}
	return 1;
}

/* One copy after the other. "next" counts the blocks of all the maps. */
int request_runs(struct ctl_call *call)
{
	uint64_t number = call->inode->number, next = 0, span = END_OF_FILE + 1;
	struct inode *inode;
	int result = ctl_number(call, "inode", ID_MAX, &number);
	if (result == 0)
		result = ctl_number(call, "next", COPY_MAPS * span, &next);
	if (result == 0)
		result = get_visible(call, number, &inode);
	if (result)
		return result;
	json_t *runs = json_array();
	result = writeback_delayed_blocks(inode) ? writeback_flush(&call->fs->writer, inode) : 0;
	while (result == 0 && next < COPY_MAPS * span) {
		uint64_t copy = next / span, logical = next % span;
		if (inode_maps(&inode->record) >> copy & 1)
			result = list_runs(call, number, (unsigned)copy, &logical, runs);
		next = copy * span + (result ? logical : span);
	}
	inode_put(&call->fs->meta, inode);
	ctl_reply(call, "{s:o, s:I, s:b}", "runs", runs, "next", (json_int_t)next, "more", result == 1);
	return MIN(result, 0);
}

/* Blocks of deleted files are as good as free, and a report that missed them would mislead. */
static int settle_frees(struct fs *fs)
{
	if (fs->options.read_only)
		return 0;
	fs_finish_deletions(fs);
	return fs->space.freed_blocks ? store_sync(&fs->store, fs->store.committed) : 0;
}

int request_free_space(struct ctl_call *call)
{
	uint64_t block = 0;
	unsigned device;
	struct free_space free_space = {0};
	int result = ctl_number(call, "next", DEVICE_BLOCKS_MAX, &block);
	if (result == 0 && block == 0)
		result = settle_frees(call->fs);
	if (result == 0)
		result = ctl_device(call, &device);
	if (result == 0)
		result = survey_free_space(call->fs, device, &block, &free_space);
	if (result < 0)
		return result;
	json_t *buckets = json_array();
	for (unsigned bucket = 0; bucket < FREE_BUCKETS; bucket++)
		json_array_append_new(buckets, json_pack("{s:I, s:I}", "runs", (json_int_t)free_space.runs[bucket],
							 "bytes", bytes_of(free_space.blocks[bucket])));
	return ctl_reply(call, "{s:o, s:I, s:I, s:b}", "buckets", buckets, "longest", bytes_of(free_space.longest),
			 "next", (json_int_t)block, "more", result == 1);
}

static json_t *describe_cells(const struct chart *chart)
{
	json_t *cells = json_array();
	uint64_t owner = 0, changes = 0;
	for (const struct chart_cell *cell = chart->cells; cell < chart->cells + chart->cell_count; cell++) {
		json_t *numbers = json_array();
		for (unsigned kind = 0; kind < CHART_KINDS; kind++)
			json_array_append_new(numbers, json_integer(bytes_of(cell->blocks[kind])));
		changes += cell->main_owner && cell->main_owner != owner;
		owner = cell->main_owner ? cell->main_owner : owner;
		json_array_append_new(numbers, json_integer((json_int_t)changes));
		json_array_append_new(cells, numbers);
	}
	return cells;
}

static void describe_chart(struct ctl_call *call, const struct job *job, size_t seen)
{
	const struct chart *chart = (const struct chart *)job;
	if (!job->result)
		ctl_reply(call, "{s:o, s:I}", "cells", describe_cells(chart), "cell_bytes",
			  bytes_of(chart->cell_blocks));
}

int request_chart_start(struct ctl_call *call)
{
	uint64_t cells = 1;
	unsigned device;
	int result = ctl_number(call, "cells", CHART_CELLS_MAX, &cells);
	if (result == 0)
		result = settle_frees(call->fs);
	if (result == 0 && !call->fs->options.read_only)
		result = writeback_flush_all(&call->fs->writer);
	if (result == 0)
		result = ctl_device(call, &device);
	uint64_t first = 0, end = result ? 0 : pool_device_blocks(call->fs->pool, device);
	if (result == 0)
		result = ctl_number(call, "end_block", end, &end);
	if (result == 0)
		result = ctl_number(call, "first_block", end, &first);
	uint64_t cell_blocks_min = 0;
	if (result == 0)
		result = ctl_number(call, "cell_blocks_min", pool_device_blocks(call->fs->pool, device),
				    &cell_blocks_min);
	if (result == 0 && first == end)
		result = error_set(&call->error, -EINVAL, "the range of blocks is empty");
	if (result)
		return result;
	uint64_t cell_blocks = divide_up(end - first, MAX(cells, 1));
	struct job *job = chart_start(call->fs, device, first, end, MAX(cell_blocks, cell_blocks_min));
	job->subject = call->inode->number;
	return ctl_submit(call, job, describe_chart);
}

/* Each is its bytes of each kind, and then a number that changes from one file or group to the next. */

static json_t *describe_suggestion(const struct suggestion *suggestion)
{
	static const char *const words[] = {
		[MOVE_STRIPE] = "stripe", [MOVE_SEPARATE] = "separate", [MOVE_UNSTRIPE] = "contiguous"};
	json_t *inodes = json_array();
	for (unsigned index = 0; index < suggestion->count; index++)
		json_array_append_new(inodes, json_integer((json_int_t)suggestion->inodes[index]));
	return json_pack("{s:s, s:o, s:I, s:f, s:f, s:f, s:f}", "advice", words[suggestion->kind], "inodes", inodes,
			 "stripe_unit", bytes_of(suggestion->unit_blocks), "together_seconds",
			 to_seconds(suggestion->together_now), "together_seconds_after",
			 to_seconds(suggestion->together_after), "alone_seconds", to_seconds(suggestion->alone_now),
			 "alone_seconds_after", to_seconds(suggestion->alone_after));
}

int request_suggest(struct ctl_call *call)
{
	struct list suggestions = {0};
	int result = suggest(call->fs, ctl_owner_filter(call), &suggestions);
	json_t *list = json_array();
	LIST_EACH (struct suggestion, suggestion, &suggestions, link)
		json_array_append_new(list, describe_suggestion(suggestion));
	suggestions_free(&suggestions);
	ctl_reply(call, "{s:o}", "suggestions", list);
	return result;
}
