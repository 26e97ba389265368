/* Requests that describe where data lies. They refer to inodes by number, so they reveal no names. */
#include "ctl/request.h"

#include "catalogue/keeper.h"
#include "learn/suggest.h"
#include "maint/chart.h"
#include "maint/survey.h"

enum { RUNS_PER_REPLY = 8192, CHART_CELLS_MAX = 16384 };

/* One file's figures, for "survey". */
struct report {
	struct map_node node; /* by inode number, in the low word */
	struct survey survey;
	uint64_t size, group, unit_blocks;
	unsigned copy;
	bool fixed, owned;
};

/* A file's layout is shown to its owner, and to whoever has opened it. */
static int get_visible(struct ctl_call *call, uint64_t number, struct inode **inode)
{
	int result = inode_get(&call->fs->meta, number, inode);
	if (result || *inode == call->inode || ctl_owns(call, *inode))
		return result;
	inode_put(&call->fs->meta, *inode);
	return -EACCES;
}

static struct report *find_report(const struct map *reports, uint64_t inode)
{
	return HOLDER(map_find(reports, (struct key){0, inode}), struct report, node);
}

static bool is_worse(const struct survey *one, const struct survey *other)
{
	if (one->needs_repair != other->needs_repair)
		return one->needs_repair;
	if (one->imperfect != other->imperfect)
		return one->imperfect;
	return one->read_time - one->repaired_time > other->read_time - other->repaired_time;
}

/* A file has the figures of its worst copy, and the address of its first. */
static void add_report(struct map *reports, uint64_t inode, struct report new)
{
	struct report *report = find_report(reports, inode);
	new.survey.needs_repair &= new.survey.blocks != 0;
	if (!report) {
		report = allocate(sizeof(*report));
		*report = new;
		map_insert(reports, &report->node, (struct key){0, inode});
	} else if (new.survey.blocks && is_worse(&new.survey, &report->survey)) {
		new.node = report->node;
		new.survey.first_address = report->survey.first_address;
		*report = new;
	}
}

/* Surveys the file. The other members of its stripe group's lane come at no cost, so they are added too. */
static int survey_lane(struct ctl_call *call, uint64_t number, struct map *reports)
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
			add_report(reports, walk.members[index].inode,
				   (struct report){.survey = surveys[index],
						   .size = walk.members[index].size,
						   .group = walk.group || !walk.unit ? walk.group : number,
						   .unit_blocks = walk.group_unit,
						   .copy = copy,
						   .fixed = walk.immovable,
						   .owned = all_owned});
		free(surveys);
		walk_close(&walk);
	}
	return result;
}

static json_t *describe_file(struct ctl_call *call, uint64_t number, struct map *reports)
{
	struct inode *inode;
	int result = get_visible(call, number, &inode);
	if (result == 0)
		inode_put(&call->fs->meta, inode);
	if (result == 0 && !find_report(reports, number))
		result = survey_lane(call, number, reports);
	const struct report *report = result ? NULL : find_report(reports, number);
	if (!report)
		return json_pack("{s:i}", "failure", result ? -result : ESTALE);
	const struct survey *survey = &report->survey;
	return json_pack("{s:I, s:I, s:I, s:I, s:f, s:f, s:I, s:I, s:I, s:b, s:b, s:b, s:b, s:i}", "size",
			 (json_int_t)report->size, "allocated", bytes_of(survey->blocks), "fragments",
			 (json_int_t)survey->fragments, "best_fragments", (json_int_t)survey->best_fragments,
			 "read_seconds", to_seconds(survey->read_time), "repaired_read_seconds",
			 to_seconds(survey->repaired_time), "address", (json_int_t)survey->first_address, "group",
			 (json_int_t)report->group, "stripe_unit", bytes_of(report->unit_blocks), "needs_repair",
			 survey->needs_repair, "imperfect", survey->imperfect, "fixed", report->fixed, "owned",
			 report->owned, "copy", report->copy);
}

int request_survey(struct ctl_call *call)
{
	struct map reports = {0};
	json_t *files = json_array();
	for (size_t index = 0; index < call->count; index++)
		json_array_append_new(files, describe_file(call, call->inodes[index], &reports));
	map_free_nodes(&reports);
	return ctl_reply(call, "{s:o}", "files", files);
}

/* Appends the contiguous runs from `*logical` on, as [device, offset, address, length, copy]. 1: there is more. */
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

/* Lists one copy after another. "next" encodes the copy and the logical block at which to go on. */
int request_runs(struct ctl_call *call)
{
	uint64_t number = call->inode->number, next = 0, span = END_OF_FILE + 1;
	struct inode *inode;
	if (ctl_number(call, "inode", ID_MAX, &number) || ctl_number(call, "next", COPY_MAPS * span, &next))
		return -EINVAL;
	int result = get_visible(call, number, &inode);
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

/* Finishes pending deletions, since a report that showed their blocks as used would mislead. */
static int finish_frees(struct fs *fs)
{
	if (fs->options.read_only || fs->dormant)
		return 0;
	fs_finish_deletions(fs);
	int result = fs->space.freed_blocks ? store_sync(&fs->store, fs->store.committed) : 0;
	catalogues_release(&fs->space, pool_awake_devices(fs->pool));
	return result;
}

int request_free_space(struct ctl_call *call)
{
	uint64_t block = 0;
	unsigned device;
	struct free_space free_space = {0};
	int result = ctl_number(call, "next", DEVICE_BLOCKS_MAX, &block);
	if (result == 0 && block == 0)
		result = finish_frees(call->fs);
	result = result ? result : ctl_device(call, &device);
	result = result ? result : survey_free_space(call->fs, device, &block, &free_space);
	if (result < 0)
		return result;
	json_t *buckets = json_array();
	for (unsigned bucket = 0; bucket < FREE_BUCKETS; bucket++)
		json_array_append_new(buckets, json_pack("{s:I, s:I}", "runs", (json_int_t)free_space.runs[bucket],
							 "bytes", bytes_of(free_space.blocks[bucket])));
	return ctl_reply(call, "{s:o, s:I, s:I, s:b}", "buckets", buckets, "longest", bytes_of(free_space.longest),
			 "next", (json_int_t)block, "more", result == 1);
}

/* A cell is its bytes of each kind, and then a number that changes from one file or group to the next. */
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
	unsigned device;
	int result = finish_frees(call->fs);
	if (result == 0 && !call->fs->options.read_only && !call->fs->dormant)
		result = writeback_flush_all(&call->fs->writer);
	if (result || (result = ctl_device(call, &device)))
		return result;
	uint64_t cells = 1, cell_blocks_min = 0, first = 0, end = pool_device_blocks(call->fs->pool, device);
	if (ctl_number(call, "cells", CHART_CELLS_MAX, &cells) ||
	    ctl_number(call, "cell_blocks_min", end, &cell_blocks_min) || ctl_number(call, "end_block", end, &end) ||
	    ctl_number(call, "first_block", end, &first))
		return -EINVAL;
	if (first == end)
		return error_set(&call->error, -EINVAL, "the range of blocks is empty");
	uint64_t cell_blocks = divide_up(end - first, MAX(cells, 1));
	struct job *job = chart_start(call->fs, device, first, end, MAX(cell_blocks, cell_blocks_min));
	job->subject = call->inode->number;
	return ctl_submit(call, job, describe_chart);
}

static json_t *describe_suggestion(const struct suggestion *suggestion)
{
	static const char *const words[] = {
		[MOVE_STRIPE] = "stripe", [MOVE_SEPARATE] = "separate", [MOVE_UNSTRIPE] = "contiguous"};
	json_t *object = json_pack("{s:s, s:o, s:I}", "advice", words[suggestion->kind], "inodes",
				   ctl_numbers(suggestion->inodes, suggestion->count), "stripe_unit",
				   bytes_of(suggestion->unit_blocks));
	return ctl_add_times(object, &suggestion->times);
}

int request_suggest(struct ctl_call *call)
{
	struct list suggestions = {0};
	int result = suggest(call->fs, ctl_owner_filter(call), &suggestions);
	json_t *list = json_array();
	for (struct suggestion *one; (one = HOLDER(list_pop(&suggestions), struct suggestion, link)); free(one))
		json_array_append_new(list, describe_suggestion(one));
	ctl_reply(call, "{s:o}", "suggestions", list);
	return result;
}
