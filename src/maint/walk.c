#include "maint/walk.h"

#include "meta/group.h"
#include "meta/sections.h"
#include "place/devices.h"
#include "place/lane.h"
#include "place/siblings.h"

static int add_member(struct walk *walk, struct inode *inode, uint32_t turn)
{
	int result = writeback_delayed_blocks(inode) ? writeback_flush(&walk->fs->writer, inode) : 0;
	unsigned maps = inode_durable_maps(&inode->record);
	bool takes_part = !walk->copy || maps >> walk->copy & 1;
	walk->maps |= maps;
	walk->members[walk->count++] = (struct walk_member){
		.inode = inode->number,
		.size = inode->size,
		.end = takes_part ? MAX(inode_size_blocks(inode), inode->record.blocks) : 0,
		.uid = inode->record.uid,
		.turn = turn,
		.stop = UINT64_MAX,
		.asked = UINT64_MAX,
	};
	walk->columns = walk->members;
	walk->column_count = walk->count;
	walk->immovable |= inode->record.policy.never_defragment;
	return result;
}

static int add_column(struct walk *walk, uint64_t number, uint32_t turn)
{
	struct inode *inode;
	int result = inode_get(&walk->fs->meta, number, &inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	if (inode->record.links && S_ISREG(inode->record.mode))
		result = add_member(walk, inode, turn);
	inode_put(&walk->fs->meta, inode);
	return result;
}

static int open_lane(struct walk *walk, const struct group_record *group, unsigned own_column,
		     unsigned homes[COPIES_MAX])
{
	struct lane own = lane_of(group, own_column);
	walk->members = allocate(group->width * sizeof(*walk->members));
	walk->unit = walk->group_unit = own.unit;
	walk->width = own.width;
	for (unsigned copy = 0; copy < COPIES_MAX; copy++)
		homes[copy] = lane_of_copy(group, own_column, copy).device;
	for (unsigned column = 0; column < group->width; column++) {
		uint64_t number;
		int result = group_next_member(&walk->fs->meta, walk->group, &column, &number);
		if (result == -ENOENT || (result == 0 && column >= group->width))
			break;
		if (result == 0 && lane_of(group, column).number == own.number)
			result = add_column(walk, number, lane_of(group, column).position);
		if (result)
			return result;
	}
	if (walk->count == 1)
		walk->unit = 0;
	return walk->count ? 0 : -ESTALE;
}

static void open_sections(struct walk *walk, const struct sections *sections)
{
	walk->columns = allocate(sections->count * sizeof(*walk->columns));
	walk->column_count = walk->width = sections->count;
	walk->unit = walk->group_unit = sections->unit_blocks;
	for (unsigned index = 0; index < sections->count; index++) {
		struct walk_member *column = &walk->columns[index];
		*column = walk->members[0];
		column->turn = index;
		column->first = sections->firsts[index];
		column->stop = section_end(sections, index);
		column->end = MIN(column->end, column->stop);
	}
}

/* `homes` gets the device that the policy or the group has in mind for each copy, or ANY_DEVICE. */
static int open_inode(struct walk *walk, struct inode *inode, unsigned homes[COPIES_MAX])
{
	if (!S_ISREG(inode->record.mode) || !inode_is_wanted(&inode->record))
		return -ESTALE;
	const struct policy *policy = &inode->record.policy;
	unsigned column = inode->record.column;
	walk->inner = policy->tracks == TRACKS_INNER;
	for (unsigned copy = 0; copy < COPIES_MAX; copy++)
		homes[copy] = !copy && policy->has_device ? policy->device : ANY_DEVICE;
	if (policy->layout == LAYOUT_TOGETHER && !policy->has_device && policy_copies(policy) == 1)
		homes[0] = siblings_find_device(&walk->fs->placer, inode);
	/* Nobody reads a kept file with the rest of its group. */
	walk->group = inode->record.links ? inode->record.group : 0;
	struct group_record group;
	int result = walk->group ? group_get(&walk->fs->meta, walk->group, &group) : -ENOENT;
	if (result == 0 && column < group.width)
		return open_lane(walk, &group, column, homes);
	if (result && result != -ENOENT)
		return result;
	walk->group = 0;
	walk->members = allocate(sizeof(*walk->members));
	result = add_member(walk, inode, 0);
	const struct sections *sections = sections_load(&walk->fs->meta, inode);
	if (sections)
		open_sections(walk, sections);
	return result;
}

/* The device, other than those `taken`, that has most of the copy and could hold it all; or ANY_DEVICE. */
static unsigned main_device(const struct walk *walk, uint64_t spread[][DEVICES_MAX], unsigned copy, uint64_t taken)
{
	const uint64_t *blocks = spread[copy];
	uint64_t total = 0;
	unsigned best = ANY_DEVICE;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		total += blocks[device];
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		if (!blocks[device] || taken >> device & 1 || (best != ANY_DEVICE && blocks[device] <= blocks[best]))
			continue;
		const struct space *space = &walk->fs->space;
		uint64_t room = space_device_is_open(space, device) ? space_device_free(space, device) : 0;
		for (unsigned any = 0; any < COPIES_MAX; any++)
			room += spread[any][device];
		best = room >= total ? device : best;
	}
	return best;
}

static bool may_be_home(const struct walk *walk, unsigned device, uint64_t barred)
{
	return space_device_takes_pinned(&walk->fs->space, device) && !(barred >> device & 1);
}

/* Each copy belongs on a disk of its own, and the earlier ones choose first, so that no two contend for a disk. */
static int choose_among_copies(struct walk *walk, const unsigned homes[COPIES_MAX], uint64_t barred)
{
	uint64_t spread[COPIES_MAX][DEVICES_MAX] = {0}; /* the blocks of each copy on each device */
	uint64_t taken = 0, disk = 0;
	int result = 0;
	for (unsigned index = 0; !result && index < walk->count; index++)
		EACH_COPY (copy, result ? 0 : walk->maps)
			result = devices_count_blocks(&walk->fs->meta, walk->members[index].inode, copy, spread[copy]);
	for (unsigned copy = 0; copy <= walk->copy; copy++) {
		walk->device = may_be_home(walk, homes[copy], barred | taken) ? homes[copy]
									      : main_device(walk, spread, copy, taken);
		disk = walk->device == ANY_DEVICE ? 0 : pool_same_disk(walk->fs->pool, walk->device);
		taken |= disk;
	}
	EACH_COPY (other, walk->maps & ~(1U << walk->copy))
		EACH_DEVICE (device, disk)
			walk->shares_disk |= spread[other][device] != 0;
	return result;
}

int walk_open(struct walk *walk, struct fs *fs, uint64_t number, unsigned copy)
{
	*walk = (struct walk){.fs = fs, .copy = copy, .counted_row = UINT64_MAX};
	struct inode *inode;
	int result = number && number <= ID_MAX && copy < COPIES_MAX ? inode_get(&fs->meta, number, &inode) : -ESTALE;
	if (result)
		return result;
	unsigned homes[COPIES_MAX] = {0};
	result = open_inode(walk, inode, homes);
	uint64_t barred = devices_barred(&fs->placer, &inode->record.policy);
	inode_put(&fs->meta, inode);
	walk->device = homes[copy];
	if (!result && walk_has_other_copies(walk))
		result = choose_among_copies(walk, homes, barred);
	if (!may_be_home(walk, walk->device, barred)) {
		walk->device = ANY_DEVICE;
		walk->shares_disk = false;
	}
	if (result)
		walk_close(walk);
	return result;
}

void walk_close(struct walk *walk)
{
	if (walk->columns != walk->members)
		free(walk->columns);
	free(walk->members);
	*walk = (struct walk){0};
}

void walk_refresh(struct walk *walk)
{
	for (unsigned index = 0; index < walk->column_count; index++)
		walk->columns[index].asked = UINT64_MAX;
}

static int look_up(struct walk *walk, struct walk_member *member, uint64_t logical)
{
	if (logical >= member->asked && (!member->extent.length || logical < extent_end(&member->extent)))
		return 0;
	int result = extents_find(&walk->fs->meta, member->inode, walk->copy, logical, &member->extent);
	if (result == -ENOENT)
		member->extent.length = 0;
	else if (result)
		return result;
	member->asked = logical;
	return 0;
}

/* The logical block from which the column's rows are counted. */
static uint64_t base_of(const struct walk *walk, const struct walk_member *column)
{
	return walk->unit ? round_down(column->first, walk->unit) : 0;
}

static uint64_t row_of(const struct walk *walk, const struct piece *piece)
{
	return piece->position / walk->unit / walk->width;
}

/* The column's first piece at or after `offset` from its base. It has no blocks if there is none. */
static int column_piece(struct walk *walk, unsigned index, uint64_t offset, struct piece *piece)
{
	struct walk_member *column = &walk->columns[index];
	uint64_t base = base_of(walk, column), logical = MAX(base + offset, column->first);
	*piece = (struct piece){
		.inode = column->inode, .member = walk->columns == walk->members ? index : 0, .copy = walk->copy};
	int result = logical < column->stop ? look_up(walk, column, logical) : 0;
	const struct extent *extent = &column->extent;
	if (result || !extent->length || MAX(logical, extent->logical) >= column->stop)
		return result;
	piece->position = piece->logical = MAX(logical, extent->logical);
	uint32_t skipped = (uint32_t)(piece->logical - extent->logical);
	piece->address = extent_address(extent, skipped);
	piece->blocks = (uint32_t)MIN(extent_run(extent, skipped), column->stop - piece->logical);
	piece->unwritten = extent->unwritten;
	if (walk->unit) {
		uint32_t phase = (uint32_t)(piece->logical % walk->unit);
		piece->blocks = MIN(piece->blocks, walk->unit - phase);
		piece->position =
			((piece->logical - base) / walk->unit * walk->width + column->turn) * walk->unit + phase;
	}
	return 0;
}

static unsigned first_column_from(const struct walk *walk, uint32_t turn)
{
	unsigned low = 0, high = walk->column_count;
	while (low < high) {
		unsigned middle = (low + high) / 2;
		if (walk->columns[middle].turn < turn)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void predict_stride(struct walk *walk, struct piece *piece)
{
	uint64_t row = row_of(walk, piece);
	if (row != walk->counted_row) {
		walk->counted_row = row;
		walk->row_members = 0;
		for (struct walk_member *column = walk->columns; column < walk->columns + walk->column_count; column++)
			walk->row_members += column->end > base_of(walk, column) + row * walk->unit;
	}
	if (walk->row_members > 1 && (uint64_t)walk->row_members * walk->unit < REGION_BLOCKS) {
		piece->unit = walk->unit;
		piece->stride = walk->row_members * walk->unit;
	}
}

static int next_in_lane(struct walk *walk, uint64_t position, struct piece *best)
{
	uint64_t row_first = position / walk->unit / walk->width * walk->unit;
	uint32_t turn = (uint32_t)(position / walk->unit % walk->width);
	unsigned first = first_column_from(walk, turn);
	*best = (struct piece){0};
	for (unsigned tried = 0; tried < walk->column_count; tried++) {
		unsigned index = (first + tried) % walk->column_count;
		uint32_t own_turn = walk->columns[index].turn;
		uint64_t offset = row_first + (own_turn < turn ? walk->unit : 0);
		if (own_turn == turn)
			offset += position % walk->unit;
		struct piece piece;
		int result = column_piece(walk, index, offset, &piece);
		if (result)
			return result;
		if (piece.blocks && (!best->blocks || piece.position < best->position))
			*best = piece;
		if (piece.blocks && row_of(walk, &piece) == offset / walk->unit)
			break; /* this column has blocks in its next unit, so no other column comes earlier */
	}
	if (best->blocks)
		predict_stride(walk, best);
	return 0;
}

int walk_next(struct walk *walk, uint64_t position, struct piece *piece)
{
	position = MAX(position, walk->first);
	int result = walk->unit ? next_in_lane(walk, position, piece) : column_piece(walk, 0, position, piece);
	if (result == 0 && walk->end)
		piece->blocks = (uint32_t)MIN(piece->blocks, walk->end - MIN(walk->end, piece->position));
	return result == 0 && !piece->blocks ? -ENOENT : result;
}
