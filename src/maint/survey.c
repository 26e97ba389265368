#include "maint/survey.h"

/* Fragments of this length cost a reader a few percent at most. */
#define TOLERABLE_FRAGMENT_BLOCKS BLOCKS_IN(32 * MIB)

enum { FREE_RUNS_PER_STEP = 16384, FREE_REGIONS_PER_STEP = 256 };

const struct model *device_model(const struct fs *fs, unsigned device)
{
	const struct queue *queue = pool_queue(fs->pool, device);
	for (unsigned other = 0; !queue && other < DEVICES_MAX; other++)
		queue = pool_queue(fs->pool, other);
	ASSERT(queue);
	return &queue->sched.model;
}

static uint64_t fewest_fragments(const struct fs *fs, uint64_t blocks)
{
	uint64_t largest = 1;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		largest = MAX(largest, fs->space.devices[device].usable);
	return divide_up(blocks, largest);
}

static nanos access_between(const struct fs *fs, uint64_t from, uint64_t to)
{
	unsigned device = address_device(to);
	if (from == to)
		return 0;
	if (address_device(from) != device)
		return model_typical_access(device_model(fs, device));
	return model_access(device_model(fs, device), address_block(from), address_block(to));
}

/* `last` is the previous piece of the walk, and has no blocks at the start. */
static void count_piece(const struct fs *fs, const struct piece *last, const struct piece *piece, struct survey *survey)
{
	unsigned device = address_device(piece->address);
	uint64_t head = last->address + last->blocks;
	bool follows = piece->address == head || piece->address - last->address == piece->position - last->position;
	nanos least = model_transfer(device_model(fs, device), address_block(piece->address), piece->blocks);
	if (!last->blocks)
		least += model_typical_access(device_model(fs, device));
	survey->repaired_time += least;
	survey->read_time += least + (last->blocks ? access_between(fs, head, piece->address) : 0);
	survey->fragments += !survey->blocks || !follows;
	if (!survey->blocks)
		survey->first_address = piece->address;
	survey->blocks += piece->blocks;
	survey->devices |= UINT64_C(1) << device;
}

static bool has_platter(const struct fs *fs, uint64_t devices)
{
	EACH_DEVICE (device, devices)
		if (!pool_is_ssd(fs->pool, device))
			return true;
	return false;
}

static void judge(const struct walk *walk, struct survey *whole)
{
	nanos gain = whole->read_time - whole->repaired_time;
	bool broken =
		has_platter(walk->fs, whole->devices) && whole->fragments > fewest_fragments(walk->fs, whole->blocks);
	bool misplaced = walk->device != ANY_DEVICE && (whole->devices & ~(UINT64_C(1) << walk->device));
	bool costly = broken && (gain > whole->repaired_time / 50 ||
				 whole->blocks / whole->fragments < TOLERABLE_FRAGMENT_BLOCKS);
	/* A group has gaps where members are short or deleted. A plain file's gaps stay: its holes may yet be filled.
	 */
	bool gappy = walk->group && gain > whole->repaired_time / 10 && gain > 50 * MILLISECOND;
	whole->needs_repair = misplaced || costly || gappy;
	whole->imperfect = whole->needs_repair || broken;
}

int survey_walk(struct walk *walk, struct survey *surveys)
{
	struct survey whole = {0};
	struct piece last = {0}, piece;
	int result;
	memset(surveys, 0, walk->count * sizeof(*surveys));
	while ((result = walk_next(walk, last.position + last.blocks, &piece)) == 0) {
		count_piece(walk->fs, &last, &piece, &whole);
		count_piece(walk->fs, &last, &piece, &surveys[piece.member]);
		last = piece;
	}
	judge(walk, &whole);
	for (struct survey *survey = surveys; survey < surveys + walk->count; survey++) {
		survey->best_fragments = MIN(fewest_fragments(walk->fs, survey->blocks), survey->fragments);
		survey->imperfect = whole.imperfect;
		survey->needs_repair = whole.needs_repair;
		if (!whole.imperfect)
			survey->repaired_time = survey->read_time;
	}
	return result == -ENOENT ? 0 : result;
}

int survey_free_space(struct fs *fs, unsigned device, uint64_t *block, struct free_space *free_space)
{
	uint64_t stop = *block + FREE_REGIONS_PER_STEP * REGION_BLOCKS;
	for (unsigned runs = 0; runs < FREE_RUNS_PER_STEP && *block < stop; runs++) {
		uint64_t start, blocks;
		int result = free_run_from(&fs->space, address_of(device, *block), UINT64_MAX, &start, &blocks);
		if (result)
			return result == -ENOENT ? 0 : result;
		unsigned bucket = (unsigned)(63 - __builtin_clzll(blocks));
		free_space->runs[bucket]++;
		free_space->blocks[bucket] += blocks;
		free_space->total += blocks;
		free_space->longest = MAX(free_space->longest, blocks);
		*block = address_block(start) + blocks;
	}
	return 1;
}
