#include "learn/plan.h"

#include "move/mover.h"
#include "place/devices.h"

/* A batch seeks to its reads and to its writes, and waits for a flush. */
enum { ACCESSES_PER_BATCH = 3 };

struct move_plan *plan_create(enum move_kind kind, struct studied_file *const *files, size_t count,
			      uint32_t unit_blocks)
{
	struct move_plan *plan = allocate(sizeof(*plan) + count * sizeof(*plan->inodes));
	*plan = (struct move_plan){.kind = kind, .count = count, .unit_blocks = unit_blocks, .origin = ANY_DEVICE};
	plan->files = allocate((count + 1) * sizeof(struct studied_file *));
	for (size_t index = 0; index < count; index++) {
		plan->files[index] = files[index];
		plan->inodes[index] = studied_inode(files[index]);
	}
	plan->signature = checksum_of(plan->inodes, count * sizeof(*plan->inodes), kind);
	return plan;
}

void plan_free(struct move_plan *plan)
{
	for (size_t index = 0; index < plan->count; index++) {
		bytes_free(&plan->files[index]->planned);
		plan->files[index]->planned_sections = NULL;
	}
	free(plan->sections);
	bytes_free(&plan->order);
	free(plan->files);
	free(plan);
}

const uint64_t *plan_inodes(const struct move_plan *plan, size_t *count)
{
	*count = plan->order.length ? ARRAY_COUNT(uint64_t, &plan->order) : plan->count;
	return plan->order.length ? (const void *)plan->order.data : plan->inodes;
}

uint64_t plan_scale_up(const struct move_plan *plan, uint64_t amount)
{
	size_t count;
	plan_inodes(plan, &count);
	return (uint64_t)((double)amount * (double)count / (double)MAX(plan->count, 1));
}

static unsigned device_of(const struct studied_file *file)
{
	return address_device(ARRAY_AT(struct extent, &file->extents, 0)->start);
}

/*
 * The address where the blocks would go, or 0, if `needed` of them must be free now. A run that is longer than a region
 * is assumed to continue in the next.
 */
static uint64_t find_room(struct study *study, struct move_plan *plan, unsigned device, uint64_t blocks,
			  uint64_t needed)
{
	struct fs *fs = study->fs;
	struct place_request request = {.purpose = PLACE_MOVE, .blocks = needed, .device = device};
	struct extent run;
	plan->devices |= UINT64_C(1) << device;
	if (!space_device_is_open(&fs->space, device) || pool_is_ssd(fs->pool, device))
		return 0;
	if (space_device_free(&fs->space, device) < needed || place(&fs->placer, &request, &run) ||
	    run.length < MIN(needed, REGION_BLOCKS / 4)) {
		plan->short_of_room = true;
		return plan->begun ? address_of(device, 1) : 0;
	}
	uint64_t size = pool_device_blocks(fs->pool, device);
	return address_of(device, CLAMP(size - MIN(size, blocks), 1, address_block(run.start)));
}

/*
 * A lane needs less room than its size, since each row that moves frees a unit of every member. But once the free space
 * is used up, the rows go into those gaps, which share that much space among them. Returns where the lane goes, or 0.
 */
static uint64_t find_room_for_lane(struct study *study, struct move_plan *plan, size_t lane, size_t lanes,
				   unsigned device)
{
	uint64_t blocks = 0, arriving = 0, members = 0, free = space_device_free(&study->fs->space, device);
	for (size_t column = lane; column < plan->count; column += lanes, members++) {
		const struct studied_file *file = plan->files[column];
		blocks += file->blocks;
		arriving += device_of(file) == device || file->devices >> device & 1 ? 0 : file->blocks;
	}
	if (free >= blocks || plan->begun)
		return find_room(study, plan, device, blocks, blocks);
	uint64_t spare = free - MIN(free, arriving);
	plan->scattering +=
		(nanos)((blocks - free) / MAX(spare / members, 1)) * study_seek_time(study->fs) / (nanos)lanes;
	return find_room(study, plan, device, blocks, MAX(arriving + SMALL_BATCH_BLOCKS, free / 4));
}

/* Files that already form one group keep its stripe unit, so that an interrupted move can continue. */
static void keep_unit(struct move_plan *plan)
{
	for (size_t index = 0; index < plan->count; index++)
		if (!plan->files[index]->group || plan->files[index]->group != plan->files[0]->group)
			return;
	plan->unit_blocks = MAX(plan->files[0]->unit_blocks, 1);
}

static void plan_extent(struct bytes *planned, struct extent extent)
{
	struct extent *last = ARRAY_LAST(struct extent, planned);
	if (!last || !extent_join(last, &extent))
		bytes_append(planned, &extent, sizeof(extent));
}

/* A member of a lane, or a section of a file. Its rows are counted from `base`. */
struct planned_column {
	uint64_t base, first, end;
	struct bytes extents;
};

/* Lays out the columns from `next` on as the defragmenter would: row after row, with no gaps for short ones. */
static void lay_out_rows(struct study *study, struct planned_column *columns, size_t count, uint32_t unit,
			 uint64_t next)
{
	for (uint64_t offset = 0, present = 1; present && study_yield(study); offset += unit) {
		present = 0;
		for (const struct planned_column *column = columns; column < columns + count; column++)
			present += column->end > column->base + offset;
		bool strided = present > 1 && present * unit < REGION_BLOCKS;
		for (struct planned_column *column = columns; column < columns + count; column++) {
			uint64_t first = MAX(column->base + offset, column->first);
			uint64_t end = MIN(column->base + offset + unit, column->end);
			if (first >= end)
				continue;
			bool in_step = strided && first % unit == 0;
			plan_extent(&column->extents,
				    (struct extent){first, next, (uint32_t)(end - first), .chunk = in_step ? unit : 0,
						    .stride = in_step ? (uint32_t)present * unit : 0});
			next += end - first;
		}
	}
}

static void lay_out_lane(struct study *study, struct move_plan *plan, size_t lane, size_t lanes, uint64_t next)
{
	size_t count = divide_up(plan->count - lane, lanes);
	struct planned_column *columns = allocate(count * sizeof(*columns));
	for (size_t index = 0; index < count; index++)
		columns[index].end = plan->files[lane + index * lanes]->blocks;
	lay_out_rows(study, columns, count, plan->unit_blocks, next);
	for (size_t index = 0; index < count; index++) {
		struct studied_file *file = plan->files[lane + index * lanes];
		bytes_free(&file->planned);
		file->planned = columns[index].extents;
		file->planned_unit_blocks = plan->unit_blocks;
	}
	free(columns);
}

/* A move that is under way has given its sections to the file. */
static bool lay_out_sections(struct study *study, struct move_plan *plan)
{
	struct studied_file *file = plan->files[0];
	plan->sections = plan->sections ? plan->sections : sections_copy(file->sections);
	const struct sections *sections = plan->sections;
	uint64_t next = sections ? find_room(study, plan, device_of(file), file->blocks, file->blocks) : 0;
	if (!next)
		return false;
	struct planned_column *columns = allocate(sections->count * sizeof(*columns));
	for (unsigned index = 0; index < sections->count; index++)
		columns[index] = (struct planned_column){section_base(sections, index), sections->firsts[index],
							 MIN(section_end(sections, index), file->blocks)};
	lay_out_rows(study, columns, sections->count, sections->unit_blocks, next);
	for (struct planned_column *column = columns; column < columns + sections->count; column++) {
		ARRAY_EACH (struct extent, extent, &column->extents)
			bytes_append(&file->planned, extent, sizeof(*extent));
		bytes_free(&column->extents);
	}
	free(columns);
	file->planned_unit_blocks = sections->unit_blocks;
	file->planned_sections = sections;
	return true;
}

static bool lay_out_group(struct study *study, struct move_plan *plan)
{
	if (!plan->exact_unit)
		keep_unit(plan);
	struct group_record group = {.unit_blocks = plan->unit_blocks, .width = (uint16_t)plan->count};
	devices_for_lanes(&study->fs->placer, &(struct policy){0}, &group);
	if (plan->count < 2 || (plan->kind == MOVE_SEPARATE && plan->count > group.lanes))
		return false;
	plan->kind = plan->count <= group.lanes ? MOVE_SEPARATE : MOVE_STRIPE;
	group.lanes = (uint16_t)MIN(group.lanes, plan->count);
	plan->origin = group.lanes > 1 ? device_of(plan->files[0]) : ANY_DEVICE;
	for (size_t index = 0; index < plan->count; index++)
		if (device_of(plan->files[index]) != plan->origin)
			plan->origin = ANY_DEVICE;
	for (unsigned number = 0; number < group.lanes; number++) {
		uint64_t start = find_room_for_lane(study, plan, number, group.lanes, group.devices[number]);
		if (!start)
			return false;
		lay_out_lane(study, plan, number, group.lanes, start);
	}
	return true;
}

/* Lays files out end to end on the device: all files of a pack, or else those that are on the device now. */
static bool lay_out_in_order(struct study *study, struct move_plan *plan, unsigned device)
{
	uint64_t blocks = 0;
	for (size_t index = 0; index < plan->count; index++)
		if (plan->kind == MOVE_PACK || device_of(plan->files[index]) == device)
			blocks += plan->files[index]->blocks;
	blocks = plan_scale_up(plan, blocks);
	uint64_t next = blocks ? find_room(study, plan, device, blocks, blocks) : 0;
	for (size_t index = 0; next && index < plan->count; index++) {
		struct studied_file *file = plan->files[index];
		if (plan->kind != MOVE_PACK && device_of(file) != device)
			continue;
		file->planned_unit_blocks = 0;
		for (uint64_t logical = 0; logical < file->blocks; logical += REGION_BLOCKS)
			plan_extent(&file->planned,
				    (struct extent){logical, next + logical,
						    (uint32_t)MIN(file->blocks - logical, REGION_BLOCKS)});
		next += file->blocks;
	}
	return next || !blocks;
}

static bool lay_out_pack(struct study *study, struct move_plan *plan)
{
	/* A tree walk reads one directory after another, each in about the order of its inode numbers. */
	size_t out_of_order = 0;
	bool any_learned = plan->files[0]->learned;
	for (size_t index = 1; index < plan->count; index++) {
		out_of_order += plan->files[index]->parent != plan->files[index - 1]->parent ||
				plan->inodes[index] < plan->inodes[index - 1];
		any_learned |= plan->files[index]->learned;
	}
	plan->displaces = out_of_order > plan->count / 3;
	plan->restores = any_learned && !plan->displaces;
	plan->device = device_of(plan->files[0]);
	return plan->count > 1 && lay_out_in_order(study, plan, plan->device);
}

static bool lay_out_contiguous(struct study *study, struct move_plan *plan)
{
	plan->restores = plan->kind == MOVE_UNSTRIPE;
	for (unsigned device = 0; device < study->fs->pool->device_count; device++)
		if (!lay_out_in_order(study, plan, device))
			return false;
	return true;
}

static bool takes_part(const struct move_plan *plan, const struct studied_file *file)
{
	if (plan->kind == MOVE_DEFRAGMENT || plan->kind == MOVE_PACK)
		return file->movable && !studied_is_striped(file);
	if (plan->kind == MOVE_INTERLEAVE)
		return file->movable && !file->group;
	return file->movable && (plan->kind != MOVE_UNSTRIPE || studied_is_striped(file));
}

static void estimate_cost(struct study *study, struct move_plan *plan)
{
	uint64_t pieces = 0, lowest = UINT64_MAX, highest = 0;
	for (size_t index = 0; index < plan->count; index++) {
		const struct studied_file *file = plan->files[index];
		ARRAY_EACH (struct extent, extent, &file->extents) {
			unsigned device = address_device(extent->start);
			plan->devices |= UINT64_C(1) << device;
			struct model model = study_model(study->fs, device);
			plan->copied_blocks += (uint64_t)extent->length * file->copies;
			plan->cost += 2 * (nanos)file->copies *
				      model_transfer(&model, address_block(extent->start), extent->length);
			lowest = MIN(lowest, address_block(extent->start));
			highest = MAX(highest, address_block(extent->start) + extent->length);
		}
		plan->blocks += file->blocks;
		plan->devices |= file->devices;
		pieces += ARRAY_COUNT(struct extent, &file->extents) * file->copies;
	}
	uint64_t batches =
		MAX(divide_up(pieces, SMALL_BATCH_PIECES), divide_up(plan->copied_blocks, SMALL_BATCH_BLOCKS));
	plan->cost += (nanos)(batches * ACCESSES_PER_BATCH) * study_seek_time(study->fs);
	/* A batch of rows is gathered from many files, with a short seek from each to the next. */
	uint64_t columns = plan->kind == MOVE_STRIPE ? plan->count : plan->sections ? plan->sections->count : 0;
	uint64_t gathered = MIN(plan->copied_blocks / MAX(plan->unit_blocks, 1), batches * columns);
	struct model model = study_model(study->fs, pool_first_hard_disk(study->fs->pool));
	if (gathered)
		plan->cost += (nanos)gathered * model_access(&model, lowest, lowest + (highest - lowest) / columns);
}

bool plan_lay_out(struct study *study, struct move_plan *plan)
{
	size_t kept = 0;
	for (size_t index = 0; index < plan->count; index++) {
		if (!takes_part(plan, study_load_file(study, plan->files[index])))
			continue;
		plan->inodes[kept] = plan->inodes[index];
		plan->files[kept++] = plan->files[index];
	}
	plan->count = kept;
	if (!kept)
		return false;
	estimate_cost(study, plan);
	if (move_makes_group(plan->kind))
		return lay_out_group(study, plan);
	if (plan->kind == MOVE_INTERLEAVE)
		return lay_out_sections(study, plan);
	return plan->kind == MOVE_PACK ? lay_out_pack(study, plan) : lay_out_contiguous(study, plan);
}
