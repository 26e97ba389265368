#include "learn/propose.h"

#include "learn/readers.h"
#include "meta/group.h"

enum {
	PLANS_PER_KIND_MAX = 128,
	CACHE_PARTS_FOR_ROWS = 3,
	TURNS_MIN = 3, /* a column must be read in so many turns, on average, to count as interleaved with others */
};

/* Readahead fetches whole rows, so a shorter unit would gain nothing. */
static const uint32_t unit_blocks_min = BLOCKS_IN(64 * KIB);

struct proposer {
	struct study *study;
	size_t first;
	uint64_t packable_blocks;
	struct list plans[MOVE_KINDS];
	struct number_set signatures, groups;
	struct studied_file **files; /* of the plan that is being put together */
	size_t count;
};

static void begin_plan(struct proposer *proposer)
{
	proposer->count = 0;
	proposer->study->marks++; /* so that no file is marked as part of this plan */
}

static void add_file(struct proposer *proposer, struct studied_file *file)
{
	if (file->mark != proposer->study->marks)
		proposer->files[proposer->count++] = file;
	file->mark = proposer->study->marks;
}

/* Makes a plan of the files added so far; NULL for a duplicate. If there are too many plans, the oldest goes. */
static struct move_plan *end_plan(struct proposer *proposer, enum move_kind kind, size_t files_min,
				  uint32_t unit_blocks)
{
	struct list *plans = &proposer->plans[kind];
	struct move_plan *plan = plan_create(kind, proposer->files, proposer->count, unit_blocks);
	if (plan->count < files_min || number_set_holds(&proposer->signatures, plan->signature)) {
		plan_free(plan);
		plan = NULL;
	} else {
		number_set_add(&proposer->signatures, plan->signature);
		list_append(plans, &plan->link);
	}
	if (plans->count > PLANS_PER_KIND_MAX)
		plan_free(HOLDER(list_pop(plans), struct move_plan, link));
	begin_plan(proposer);
	return plan;
}

/* A file that was read only once is not worth reading its inode for. */
static bool has_recurred(const struct proposer *proposer, const struct studied_file *file)
{
	return file->visits > 1 || proposer->study->asked || proposer->study->explains;
}

/*
 * A unit is about a turn, in whole summaries, since the blocks of one are read together. Where pieces and units do not
 * line up, each of the `places` at which the table is read keeps about a row in memory, and those rows must fit.
 */
static uint32_t unit_for(const struct proposer *proposer, const struct step_reader *reader, size_t places)
{
	uint32_t turn = reader->turn_blocks;
	if (turn < SUMMARY_BLOCKS)
		return MAX(turn, unit_blocks_min);
	uint64_t unit = round_down(turn + SUMMARY_BLOCKS * 3 / 4, SUMMARY_BLOCKS);
	uint64_t affordable = cache_capacity(&proposer->study->fs->cache) / CACHE_PARTS_FOR_ROWS / reader->count;
	return (uint32_t)(places > 1 ? MIN(unit, MAX(round_down(affordable, SUMMARY_BLOCKS), SUMMARY_BLOCKS)) : unit);
}

/* A column of the file is a visit that its reader has left and come back to, and that spans the leader's middle. */
static bool is_column(const struct step_reader *reader, size_t index, const struct studied_file *file)
{
	const struct visit *leader = &reader->visits[0]->visit, *visit = &reader->visits[index]->visit;
	uint32_t middle = leader->began + (leader->ended - leader->began) / 2;
	return reader->visits[index]->file == file && visit->turn_blocks &&
	       visit->blocks / TURNS_MIN + 1 >= visit->turn_blocks && visit->began <= middle && middle < visit->ended;
}

/* What lies before the first column becomes a section of its own, unless it is only a header. */
static void propose_sections(struct proposer *proposer, const struct step_reader *reader, struct studied_file *file)
{
	struct sections *sections = allocate(sections_bytes(reader->count + 1));
	uint32_t unit = sections->unit_blocks = unit_for(proposer, reader, 1), found = 1;
	for (size_t index = 0; index < reader->count; index++)
		if (is_column(reader, index, file))
			sections->firsts[found++] = reader->visits[index]->visit.first;
	qsort(sections->firsts, found, sizeof(*sections->firsts), compare_numbers);
	for (uint32_t index = 0; index < found; index++)
		if (!index || sections->firsts[index] >= sections->firsts[sections->count - 1] + unit)
			sections->firsts[sections->count++] = sections->firsts[index];
	struct move_plan *plan = NULL;
	if (found > 2 && sections->count > 1 && sections->count <= SECTIONS_MAX) {
		add_file(proposer, file);
		plan = end_plan(proposer, MOVE_INTERLEAVE, 1, unit);
	}
	if (plan)
		plan->sections = sections;
	else
		free(sections);
}

/*
 * Whether the columns are sections more than files. Processes that divide the rows visit each file at several places
 * too, but each of them at only one.
 */
static bool reads_sections(const struct step_reader *reader, size_t files)
{
	const struct studied_visit *leader = reader->visits[0];
	size_t places = 0, own = 0;
	for (size_t index = 0; index < reader->count; index++) {
		bool counts = is_column(reader, index, leader->file);
		places += counts;
		own += counts && reader->visits[index]->visit.thread == leader->visit.thread;
	}
	return places > files && (own > 1 || files == 1);
}

static void propose_rows(struct proposer *proposer, const struct step_reader *reader)
{
	uint64_t blocks = 0;
	size_t recurred = 0;
	for (size_t index = 0; index < reader->count && proposer->count < GROUP_WIDTH_MAX; index++) {
		add_file(proposer, reader->visits[index]->file);
		blocks += reader->visits[index]->visit.blocks;
	}
	size_t count = proposer->count;
	for (size_t index = 0; index < count; index++)
		recurred += has_recurred(proposer, proposer->files[index]);
	if (count && reads_sections(reader, count)) {
		struct bytes files = {0};
		bytes_append(&files, proposer->files, count * sizeof(struct studied_file *));
		begin_plan(proposer);
		ARRAY_EACH (struct studied_file *, file, &files)
			propose_sections(proposer, reader, *file);
		bytes_free(&files);
	} else if (count && recurred > count / 2 && blocks / count / reader->turn_blocks >= TURNS_MIN) {
		end_plan(proposer, MOVE_STRIPE, 2, unit_for(proposer, reader, (reader->count + count / 2) / count));
	}
	begin_plan(proposer);
}

static void propose_together(struct proposer *proposer, const struct studied_visit *phase, size_t count)
{
	struct step_readers readers;
	struct step_reader reader;
	readers_open(&readers, phase, count);
	while (study_yield(proposer->study) && readers_next(&readers, &reader))
		propose_rows(proposer, &reader);
	readers_close(&readers);
	/* Concurrent streams gain from a disk each, whichever threads read them. */
	for (const struct studied_visit *one = phase; one < phase + count && proposer->count <= DEVICES_MAX; one++)
		if (has_recurred(proposer, one->file) && one->visit.blocks > proposer->packable_blocks)
			add_file(proposer, one->file);
	if (proposer->count <= proposer->study->fs->pool->device_count)
		end_plan(proposer, MOVE_SEPARATE, 2, BLOCKS_IN(MIB));
	begin_plan(proposer);
}

static void propose_unstripe(struct proposer *proposer, uint64_t group)
{
	if (number_set_holds(&proposer->groups, group))
		return;
	number_set_add(&proposer->groups, group);
	uint64_t inode;
	for (unsigned column = 0;
	     column < GROUP_WIDTH_MAX && !group_next_member(&proposer->study->fs->meta, group, &column, &inode);
	     column++)
		add_file(proposer, study_file(proposer->study, inode));
	end_plan(proposer, MOVE_UNSTRIPE, 1, 0);
}

static bool is_fragmented(const struct studied_file *file)
{
	ARRAY_EACH (struct extent, extent, &file->extents)
		if (extent->chunk ||
		    extent->start != ARRAY_AT(struct extent, &file->extents, 0)->start + extent->logical)
			return true;
	return false;
}

static void propose_repairs(struct proposer *proposer)
{
	struct study *study = proposer->study;
	for (size_t index = proposer->first; index < study->count && study_yield(study); index++) {
		struct studied_file *file = study->visits[index].file;
		if (!has_recurred(proposer, file) || !study_load_file(study, file)->movable)
			continue;
		if (file->group) {
			propose_unstripe(proposer, file->group);
		} else if (file->sections) {
			add_file(proposer, file);
			end_plan(proposer, MOVE_UNSTRIPE, 1, 0);
		} else if (file->blocks > proposer->packable_blocks && is_fragmented(file)) {
			add_file(proposer, file);
			end_plan(proposer, MOVE_DEFRAGMENT, 1, 0);
		}
	}
}

/* Proposes to pack the small files of each burst in the order of their first reads, if enough of that order recurs. */
static void propose_packs(struct proposer *proposer)
{
	struct study *study = proposer->study;
	size_t in_order = 0;
	for (size_t index = proposer->first; index < study->count; index++) {
		const struct studied_visit *visit = &study->visits[index];
		if (visit->file->movable && visit->file->blocks <= proposer->packable_blocks &&
		    has_recurred(proposer, visit->file)) {
			add_file(proposer, visit->file);
			in_order += visit->keeps_order;
		}
		if (index + 1 < study->count && visit[1].burst == visit->burst)
			continue;
		if (in_order > proposer->count / 3)
			end_plan(proposer, MOVE_PACK, 2, 0);
		begin_plan(proposer);
		in_order = 0;
	}
}

void propose(struct study *study, size_t first, struct list *plans)
{
	/* A file that is about to be striped need not be defragmented. */
	static const enum move_kind order[] = {MOVE_UNSTRIPE, MOVE_STRIPE, MOVE_INTERLEAVE,
					       MOVE_SEPARATE, MOVE_PACK,   MOVE_DEFRAGMENT};
	struct proposer proposer = {
		.study = study, .first = first, .packable_blocks = study_packable_blocks(study->fs)};
	proposer.files = allocate((study->count + GROUP_WIDTH_MAX) * sizeof(struct studied_file *));
	begin_plan(&proposer);
	for (size_t end; first < study->count; first = end) {
		end = study_phase_end(study, first);
		if (end - first > 1)
			propose_together(&proposer, study->visits + first, end - first);
	}
	propose_repairs(&proposer);
	propose_packs(&proposer);
	for (size_t index = 0; index < COUNT_OF(order); index++)
		for (struct link *link; (link = list_pop(&proposer.plans[order[index]]));)
			list_append(plans, link);
	number_set_free(&proposer.signatures);
	number_set_free(&proposer.groups);
	free(proposer.files);
}
