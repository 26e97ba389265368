/*
 * The room of a catalogue. Every member has blocks for a log, which only a mirror uses, so the first cells cost no
 * capacity. Further ones come from areas at the slow end of the disk.
 */
#include "catalogue/catalogue.h"
#include "place/place.h"
#include "pool/bad.h"
#include "pool/blame.h"

enum {
	CELLS_IN_A_ROW = 8, /* shorter holes are used last, since each costs a turn of the platter */
	AREA_CELLS_MIN = 8,
	AREAS_MAX = 1024,
	CELLS_PER_WORK = 1024,
};

static const uint64_t writing_bytes_max = 4 * MIB;
/* The first catalogue of a tree that is larger than this is idle work. */
static const uint64_t prompt_tree_bytes = 256 * MIB;

struct cell_write {
	uint32_t cell;
	uint8_t *bytes;
};

static void add_run(struct catalogue *catalogue, uint64_t area, uint64_t block, uint64_t end)
{
	uint32_t blocks = store_node_blocks(catalogue->store);
	uint64_t first = divide_up(block, blocks), last = MIN(end / blocks, UINT32_MAX);
	struct cell_run run = {area, (uint32_t)first, (uint32_t)(last - MIN(first, last))};
	run.uses = allocate(run.count + 1);
	bytes_append(&catalogue->cells.runs, &run, sizeof run);
	for (const struct bad_range *bad;
	     (bad = pool_next_bad(catalogue->store->pool, address_of(catalogue->device, block))) &&
	     bad->start < address_of(catalogue->device, end);) {
		uint64_t from = MAX(address_block(bad->start), block);
		block = MIN(address_block(bad->start) + bad->length, end);
		for (uint64_t cell = from / blocks; cell < divide_up(block, blocks); cell++)
			cell_mark(catalogue, (uint32_t)cell, CELL_BAD, 0);
		if (block == end)
			break;
	}
}

static void restart_search(struct cells *cells, size_t run, uint32_t least)
{
	cells->run = run;
	cells->offset = 0;
	cells->least = least;
}

void cells_open(struct catalogue *catalogue)
{
	const struct label *label = &catalogue->store->pool->label;
	add_run(catalogue, 0, label_log_block(label), label_log_block(label) + label->log_blocks);
	ARRAY_EACH (struct interval, area, &catalogue->space->devices[catalogue->device].areas)
		add_run(catalogue, area->first, area->first, area->end);
	restart_search(&catalogue->cells, 0, CELLS_IN_A_ROW);
}

void cells_close(struct catalogue *catalogue)
{
	(void)!cells_wait(catalogue);
	ARRAY_EACH (struct cell_run, run, &catalogue->cells.runs)
		free(run->uses);
	bytes_free(&catalogue->cells.runs);
}

uint8_t *cell_use(const struct catalogue *catalogue, uint32_t cell)
{
	ARRAY_EACH (struct cell_run, run, &catalogue->cells.runs)
		if (cell - run->first < run->count)
			return &run->uses[cell - run->first];
	return NULL;
}

void cell_mark(const struct catalogue *catalogue, uint32_t cell, unsigned set, unsigned clear)
{
	uint8_t *use = cell ? cell_use(catalogue, cell) : NULL;
	if (use)
		*use = (uint8_t)((*use & ~clear) | set);
}

void cells_relabel(struct catalogue *catalogue, unsigned any, unsigned set, unsigned clear)
{
	ARRAY_EACH (struct cell_run, run, &catalogue->cells.runs) {
		for (uint8_t *use = run->uses; use < run->uses + run->count; use++)
			*use = (uint8_t)((*use & ~clear) | (*use & any ? set : 0));
		runtime_count_work(catalogue->store->runtime, run->count / CELLS_PER_WORK);
		runtime_may_sleep(catalogue->store->runtime);
	}
	restart_search(&catalogue->cells, 0, CELLS_IN_A_ROW);
}

static uint64_t count_cells(const struct cell_run *run, bool used)
{
	uint64_t count = 0;
	for (uint32_t offset = 0; offset < run->count; offset++)
		count += used ? (run->uses[offset] & ~CELL_BAD) != 0 : !run->uses[offset];
	return count;
}

static uint64_t count_all(const struct catalogue *catalogue, bool used)
{
	uint64_t count = 0;
	ARRAY_EACH (struct cell_run, run, &catalogue->cells.runs)
		count += count_cells(run, used);
	return count;
}

/* Adds an area of that many cells, or of as many as it can find in a row. */
static int grow(struct catalogue *catalogue, uint64_t cells)
{
	struct store *store = catalogue->store;
	uint32_t blocks = store_node_blocks(store);
	if (ARRAY_COUNT(struct cell_run, &catalogue->cells.runs) > AREAS_MAX ||
	    !budget_allows(store, item_bytes(sizeof(struct area_record)), ADMIT_OWNED))
		return -ENOSPC;
	for (cells = CLAMP(cells, AREA_CELLS_MIN, REGION_BLOCKS / 2 / blocks); cells >= AREA_CELLS_MIN; cells /= 2) {
		struct place_request request = {.purpose = PLACE_ZONE, .device = catalogue->device, .inner = true};
		request.blocks = (cells + 1) * blocks - 1; /* a run may begin anywhere, and a cell may not */
		request.end = MIN(pool_device_blocks(store->pool, catalogue->device), (uint64_t)UINT32_MAX * blocks);
		struct extent held;
		if (place(catalogue->keeper->placer, &request, &held))
			continue;
		space_add_area(catalogue->space, &held);
		uint64_t first = address_block(held.start);
		add_run(catalogue, first, first, first + held.length);
		return 0;
	}
	return -ENOSPC;
}

static bool find_free(struct cells *cells)
{
	for (; cells->run < ARRAY_COUNT(struct cell_run, &cells->runs); cells->run++, cells->offset = 0) {
		const struct cell_run *run = ARRAY_AT(struct cell_run, &cells->runs, cells->run);
		if (cells->offset && cells->offset < run->count && !run->uses[cells->offset])
			return true;
		for (uint32_t length = 0; cells->offset + length < run->count;) {
			if (run->uses[cells->offset + length]) {
				cells->offset += length + 1;
				length = 0;
			} else if (++length == cells->least) {
				return true;
			}
		}
	}
	return false;
}

int cell_take(struct catalogue *catalogue, uint32_t *cell)
{
	struct cells *cells = &catalogue->cells;
	while (!find_free(cells)) {
		size_t runs = ARRAY_COUNT(struct cell_run, &cells->runs);
		if (cells->least == 1 && grow(catalogue, count_all(catalogue, true) / 4))
			return -ENOSPC;
		restart_search(cells, cells->least == 1 ? runs : 0, 1);
	}
	const struct cell_run *run = ARRAY_AT(struct cell_run, &cells->runs, cells->run);
	run->uses[cells->offset] = CELL_TAKEN;
	*cell = run->first + cells->offset++;
	return 0;
}

static uint64_t block_of(const struct catalogue *catalogue, uint32_t cell)
{
	return (uint64_t)cell * store_node_blocks(catalogue->store);
}

/* A member that has become a mirror needs its log. store_end_mirror_change waits for the writes that are under way. */
static bool may_write(const struct catalogue *catalogue)
{
	const struct pool *pool = catalogue->store->pool;
	return pool_member_works(pool, catalogue->device) && !pool_is_mirror(pool, catalogue->device);
}

static void start_writing(struct catalogue *catalogue, const struct cell_write *write)
{
	struct store *store = catalogue->store;
	struct transfers *writes = &store->catalogue_writes[catalogue->device];
	bool idle = !catalogue->published && store->state.tree_bytes > prompt_tree_bytes &&
		    store->checkpointing.owner != this_task(store->runtime);
	writes->runtime = store->runtime;
	writes->class = idle ? QUEUE_IDLE : QUEUE_LONG;
	writes->stream = STREAM_CATALOGUE;
	writes->whole = true;
	transfers_add(writes, may_write(catalogue) ? pool_queue(store->pool, catalogue->device) : NULL, DISK_WRITE,
		      block_of(catalogue, write->cell), store_node_blocks(store), write->bytes);
}

static int finish_writing(struct catalogue *catalogue)
{
	struct transfers *writes = &catalogue->store->catalogue_writes[catalogue->device];
	int result = transfers_wait(writes);
	writes->result = 0;
	return result;
}

/* Lists the first cell that fails again as bad, so that the next update goes around it. */
static void find_bad_cell(struct catalogue *catalogue)
{
	struct store *store = catalogue->store;
	ARRAY_EACH (struct cell_write, write, &catalogue->cells.writes) {
		start_writing(catalogue, write);
		if (!finish_writing(catalogue))
			continue;
		if (may_write(catalogue))
			pool_blame_blocks(store->pool, catalogue->device, block_of(catalogue, write->cell),
					  store_node_blocks(store), "its catalogue");
		return;
	}
}

int cells_wait(struct catalogue *catalogue)
{
	int result = finish_writing(catalogue);
	if (result)
		find_bad_cell(catalogue);
	ARRAY_EACH (struct cell_write, write, &catalogue->cells.writes)
		free(write->bytes);
	bytes_free(&catalogue->cells.writes);
	return result;
}

int cell_write(struct catalogue *catalogue, uint32_t cell, const void *bytes)
{
	uint32_t length = store_node_bytes(catalogue->store);
	struct cell_write write = {cell, memcpy(allocate_aligned(length), bytes, length)};
	runtime_count_work(catalogue->store->runtime, BLOCKS_IN(length));
	bytes_append(&catalogue->cells.writes, &write, sizeof write);
	start_writing(catalogue, &write);
	bool full = ARRAY_COUNT(struct cell_write, &catalogue->cells.writes) * length >= writing_bytes_max;
	return full ? cells_wait(catalogue) : 0;
}

void cells_adjust(struct catalogue *catalogue)
{
	struct bytes *runs = &catalogue->cells.runs;
	uint64_t used = count_all(catalogue, true), vacant = count_all(catalogue, false);
	/* File data may take all free blocks before the next update. */
	if (vacant < used / 2)
		(void)grow(catalogue, used - vacant);
	for (size_t index = ARRAY_COUNT(struct cell_run, runs); --index;) {
		struct cell_run *run = ARRAY_AT(struct cell_run, runs, index);
		if (vacant < 2 * used + run->count || count_cells(run, true))
			continue;
		vacant -= run->count;
		space_remove_area(catalogue->space, catalogue->device, run->area);
		free(run->uses);
		runs->length -= sizeof *run;
		memmove(run, runs->data + runs->length, sizeof *run);
	}
	restart_search(&catalogue->cells, 0, CELLS_IN_A_ROW);
}
