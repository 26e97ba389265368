#include "learn/epochs.h"

#include "base/bitmap.h"
#include "learn/records.h"

enum {
	RUN_FILES = 1024,
	RUNS = 6,
	EPOCH_FILES_MIN = 8 * RUN_FILES, /* so that two shuffled runs have few files in common */
	PASSES_MAX = 6,
	REPEATS_TO_CUT = 1024, /* so many files in a row that come again are another pass, and not just popular files */
	COMMON_PARTS = 3,      /* two runs keep one order if they have one file in so many in common */
	SPAN_FACTOR = 8,
};

/* Files whose numbers differ by a multiple of this are taken for one, and only the first is packed. */
#define FILE_BITS_MAX (UINT64_C(1) << 27)

struct run {
	uint64_t inodes[RUN_FILES];
	size_t count;
};

struct finder {
	struct study *study;
	int result;
	/* The piece of the order that was read last. */
	struct order_record piece;
	uint64_t piece_first;
	uint64_t bits, *in_pass, *earlier; /* the files of the pass being cut, and of all passes before the latest */
	/* Pass p lies between cuts[p + 1] and cuts[p]. The latest is 0. */
	uint64_t cuts[PASSES_MAX + 1];
	unsigned passes;
	struct bytes order; /* the files of the latest pass that were read before too */
	struct run runs[PASSES_MAX][RUNS];
	unsigned matching; /* a bit for each earlier pass that keeps the order of the latest */
};

bool epochs_are_due(const struct learning_record *state)
{
	return state->ordered / RUN_FILES > state->order_studied / RUN_FILES && state->ordered / 2 >= EPOCH_FILES_MIN;
}

/* The inode of that entry. 0 if it is no longer kept, or the search has failed or was interrupted. */
static uint64_t entry_at(struct finder *finder, uint64_t entry)
{
	if (!finder->result && entry - finder->piece_first >= finder->piece.count) {
		runtime_count_work(finder->study->fs->runtime, ORDER_PER_ITEM / 16);
		finder->result = study_yield(finder->study) ? 0 : -ECANCELED;
		int result = records_load_order(finder->study->fs, entry, &finder->piece, &finder->piece_first);
		finder->piece.count = result ? 0 : finder->piece.count;
		finder->result = result && result != -ENOENT ? result : finder->result;
	}
	uint64_t index = entry - finder->piece_first;
	return !finder->result && index < finder->piece.count ? finder->piece.inodes[index] : 0;
}

/* Returns what the file's bit was. */
static bool put_bit(const struct finder *finder, uint64_t *bitmap, uint64_t inode, bool value)
{
	uint64_t bit = inode % finder->bits;
	bool was = bitmap_test(bitmap, bit);
	if (was != value)
		bitmap_fill(bitmap, bit, bit + 1, value);
	return was;
}

/* Passes */

/*
 * How much of the order is looked at. An epoch may have been saved in many small parts, so whenever the count passes a
 * multiple of a power of two, the look goes back in proportion to that. The work stays near that of reading each once.
 */
static uint64_t span_of(const struct learning_record *state)
{
	uint64_t passed = UINT64_C(1) << (63 - __builtin_clzll(state->ordered ^ state->order_studied));
	return MIN(SPAN_FACTOR * MAX(state->ordered - state->order_studied, passed), state->ordered);
}

/* Goes back from `end` until the files come again, so that the pass is one whole cycle. Returns where it begins. */
static uint64_t find_cut(struct finder *finder, uint64_t oldest, uint64_t end, bool is_latest)
{
	uint64_t cut = end;
	memset(finder->in_pass, 0, bitmap_bytes(finder->bits));
	for (uint64_t entry = end, inode;
	     entry > oldest && cut - entry < REPEATS_TO_CUT && (inode = entry_at(finder, entry - 1)); entry--) {
		if (put_bit(finder, finder->in_pass, inode, true))
			continue;
		cut = entry - 1;
		if (!is_latest)
			put_bit(finder, finder->earlier, inode, true);
	}
	return cut;
}

static void cut_passes(struct finder *finder, const struct learning_record *state)
{
	uint64_t oldest = state->ordered - span_of(state);
	for (finder->cuts[0] = state->ordered; finder->passes < PASSES_MAX; finder->passes++) {
		uint64_t end = finder->cuts[finder->passes];
		finder->cuts[finder->passes + 1] = find_cut(finder, oldest, end, !finder->passes);
		uint64_t length = end - finder->cuts[finder->passes + 1];
		if (!length)
			break;
		/* The span only bounds the search for a cycle. One that is found is compared with whole ones. */
		if (!finder->passes && end - length > oldest)
			oldest = MIN(oldest, end - MIN(end, PASSES_MAX * length));
	}
}

/* False if little of the latest pass has come before. Its job may then be in the middle of its second epoch. */
static bool collect_order(struct finder *finder)
{
	uint64_t length = finder->passes > 1 ? finder->cuts[0] - finder->cuts[1] : 0;
	for (uint64_t entry = finder->cuts[0] - length, inode;
	     entry < finder->cuts[0] && (inode = entry_at(finder, entry)); entry++)
		if (put_bit(finder, finder->earlier, inode, false))
			bytes_append(&finder->order, &inode, sizeof(inode));
	return ARRAY_COUNT(uint64_t, &finder->order) >= MAX(length / 2, EPOCH_FILES_MIN);
}

/* Samples */

static void sample_latest(struct finder *finder)
{
	size_t count = ARRAY_COUNT(uint64_t, &finder->order);
	for (size_t number = 0; number < RUNS; number++) {
		struct run *run = &finder->runs[0][number];
		memcpy(run->inodes, ARRAY_AT(uint64_t, &finder->order, number * count / RUNS), sizeof run->inodes);
		run->count = RUN_FILES;
	}
}

/* Each run begins with the same file as in the latest pass. If this pass lacks that file, any place will do. */
static void sample_pass(struct finder *finder, unsigned pass)
{
	uint64_t first = finder->cuts[pass + 1], end = finder->cuts[pass], starts[RUNS];
	for (unsigned number = 0; number < RUNS; number++)
		starts[number] = first + number * (end - first) / RUNS;
	for (uint64_t entry = first, inode; entry < end && (inode = entry_at(finder, entry)); entry++)
		for (unsigned number = 0; number < RUNS; number++)
			starts[number] = inode == finder->runs[0][number].inodes[0] ? entry : starts[number];
	for (unsigned number = 0; number < RUNS; number++) {
		struct run *run = &finder->runs[pass][number];
		for (uint64_t entry = starts[number], inode;
		     entry < end && run->count < RUN_FILES && (inode = entry_at(finder, entry)); entry++)
			run->inodes[run->count++] = inode;
	}
}

static size_t count_common(struct study *study, const struct run *one, const struct run *other)
{
	size_t common = 0;
	study->marks++;
	for (size_t index = 0; index < one->count && study_yield(study); index++)
		study_file(study, one->inodes[index])->mark = study->marks;
	for (size_t index = 0; index < other->count && study_yield(study); index++)
		common += study_file(study, other->inodes[index])->mark == study->marks;
	return common;
}

/*
 * Whether the pass keeps the latest one's order. Workers that share out an order overtake each other, so that the
 * runs only overlap. Such a pass is then given the latest one's runs, so that the two are compared like with like.
 */
static bool match_pass(struct finder *finder, unsigned pass)
{
	size_t common = 0;
	for (unsigned number = 0; number < RUNS; number++)
		common += count_common(finder->study, &finder->runs[0][number], &finder->runs[pass][number]);
	if (common < RUNS * RUN_FILES / COMMON_PARTS)
		return false;
	memcpy(finder->runs[pass], finder->runs[0], sizeof finder->runs[pass]);
	return true;
}

/* The study */

/* What the readers of the epoch waited for a block, by the visits that are left of it; 0 if a cache served them. */
static double measure_wait_us(struct finder *finder)
{
	struct bytes visits = {0};
	uint64_t blocks = 0, fetched = 0, waited_us = 0;
	finder->result = finder->result ? finder->result : records_load_visits(finder->study->fs, &visits);
	ARRAY_EACH (struct visit, visit, &visits) {
		if (!bitmap_test(finder->in_pass, visit->inode % finder->bits))
			continue;
		blocks += visit->blocks;
		fetched += visit->fetched;
		waited_us += visit->waited_us;
	}
	bytes_free(&visits);
	return blocks && fetched >= blocks - blocks / 10 ? (double)waited_us / (double)blocks : 0;
}

/* Each pass becomes a burst. A file that is gone keeps its visit, which shows that the pass is outdated. */
static void make_visits(struct finder *finder, double wait_us)
{
	struct study *study = finder->study;
	struct bytes visits = {0};
	for (unsigned pass = finder->passes; pass--;) {
		uint32_t clock = 0;
		study->marks++;
		for (const struct run *run = finder->runs[pass]; run < finder->runs[pass] + RUNS; run++) {
			for (const uint64_t *inode = run->inodes; inode < run->inodes + run->count; inode++) {
				struct studied_file *file = study_load_file(study, study_file(study, *inode));
				if (file->mark == study->marks || file->blocks > study_packable_blocks(study->fs))
					continue;
				file->mark = study->marks;
				uint32_t blocks = (uint32_t)MAX(file->blocks, 1);
				struct visit visit = {*inode,
						      .blocks = blocks,
						      .began = clock,
						      .ended = clock + blocks,
						      .fetched = blocks,
						      .waited_us = (uint32_t)(wait_us * blocks)};
				/* The order does not say who read it, so the epoch is taken to have several workers. */
				visit.thread = !pass || finder->matching >> pass & 1 ? (uint32_t)*inode : 0;
				bytes_append(&visits, &visit, sizeof(visit));
				clock = visit.ended;
			}
		}
	}
	study_set_visits(study, (const void *)visits.data, ARRAY_COUNT(struct visit, &visits));
	bytes_free(&visits);
}

static struct move_plan *make_plan(struct finder *finder)
{
	struct study *study = finder->study;
	struct bytes files = {0};
	memset(finder->in_pass, 0, bitmap_bytes(finder->bits));
	ARRAY_EACH (uint64_t, inode, &finder->order) {
		put_bit(finder, finder->in_pass, *inode, true);
		study_yield(study);
	}
	make_visits(finder, measure_wait_us(finder));
	ARRAY_EACH (uint64_t, inode, &finder->order) {
		struct studied_file *file =
			HOLDER(map_find(&study->files, (struct key){0, *inode}), struct studied_file, node);
		if (file && file->visits)
			bytes_append(&files, &file, sizeof(struct studied_file *));
		study_yield(study);
	}
	struct move_plan *plan =
		plan_create(MOVE_PACK, (const void *)files.data, ARRAY_COUNT(struct studied_file *, &files), 0);
	plan->order = finder->order;
	finder->order = (struct bytes){0};
	bytes_free(&files);
	return plan;
}

int epochs_propose(struct study *study, const struct learning_record *state, struct move_plan **plan)
{
	struct finder *finder = allocate(sizeof(*finder));
	finder->study = study;
	finder->bits = MIN(study->fs->meta.volume.next_id, FILE_BITS_MAX);
	finder->in_pass = allocate(bitmap_bytes(finder->bits));
	finder->earlier = allocate(bitmap_bytes(finder->bits));
	cut_passes(finder, state);
	if (collect_order(finder)) {
		sample_latest(finder);
		for (unsigned pass = 1; pass < finder->passes; pass++) {
			sample_pass(finder, pass);
			finder->matching |= (unsigned)match_pass(finder, pass) << pass;
		}
	}
	*plan = finder->matching && !finder->result ? make_plan(finder) : NULL;
	int result = finder->result == -ECANCELED ? 0 : finder->result;
	bytes_free(&finder->order);
	free(finder->in_pass);
	free(finder->earlier);
	free(finder);
	return result;
}
