/* Each record has one function that names its fields in order, and says whether their values make sense. */
#include "format/items.h"

#include "format/codec.h"
#include "format/extent.h"

#include <sys/stat.h>

#define DEFINE_CODEC(name, type)                                              \
	void name##_encode(const struct type *record, struct item *item)      \
	{                                                                     \
		struct type copy = *record;                                   \
		struct codec codec = codec_writer(item->value, VALUE_MAX);    \
		name##_fields(&codec, &copy, KEY_FIRST);                      \
		item->length = (uint16_t)(VALUE_MAX - codec.left);            \
	}                                                                     \
	int name##_decode(struct type *record, const struct item *item)       \
	{                                                                     \
		struct codec codec = codec_reader(item->value, item->length); \
		memset(record, 0, sizeof *record);                            \
		bool valid = name##_fields(&codec, record, item->key);        \
		return codec_verdict(&codec, valid);                          \
	}

static bool id_valid(uint64_t id)
{
	return id && id <= ID_MAX;
}

static bool volume_fields(struct codec *codec, struct volume_record *volume, struct key key)
{
	codec_u64(codec, &volume->next_id);
	codec_u64(codec, &volume->inodes);
	codec_u64(codec, &volume->name_seed);
	return volume->next_id > ROOT_INODE && volume->next_id <= ID_MAX / 2;
}

static bool region_fields(struct codec *codec, struct region_record *region, struct key key)
{
	codec_u32(codec, &region->used);
	codec_u32(codec, &region->unwritten);
	codec_u32(codec, &region->longest_free);
	if (codec_has_optional(codec, region->spare != 0))
		codec_u32(codec, &region->spare);
	return region->used <= REGION_BLOCKS && MAX(region->unwritten, region->spare) <= region->used &&
	       key.low % REGION_BLOCKS == 0;
}

static bool time_fields(struct codec *codec, struct timespec *time)
{
	uint64_t seconds = (uint64_t)time->tv_sec;
	uint32_t nanoseconds = (uint32_t)time->tv_nsec;
	codec_u64(codec, &seconds);
	codec_u32(codec, &nanoseconds);
	*time = (struct timespec){(time_t)seconds, nanoseconds};
	return nanoseconds < SECOND;
}

static bool policy_fields(struct codec *codec, struct policy *policy)
{
	codec_u8(codec, &policy->layout);
	codec_u8(codec, &policy->tracks);
	codec_u8(codec, &policy->io_class);
	codec_u8(codec, &policy->never_defragment);
	codec_u8(codec, &policy->has_readahead);
	codec_u8(codec, &policy->has_preallocation);
	codec_u8(codec, &policy->has_device);
	codec_u16(codec, &policy->device);
	codec_u16(codec, &policy->stripe_width);
	codec_u32(codec, &policy->stripe_unit_blocks);
	codec_u32(codec, &policy->preallocation_blocks);
	codec_u32(codec, &policy->readahead_blocks);
	return policy->layout <= LAYOUT_TOGETHER && policy->tracks <= TRACKS_INNER &&
	       policy->io_class <= IO_CLASS_IDLE && policy->device < DEVICES_MAX &&
	       policy->stripe_width <= GROUP_WIDTH_MAX && policy->stripe_unit_blocks <= STRIPE_UNIT_BLOCKS_MAX;
}

static bool type_valid(uint32_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISCHR(mode) || S_ISBLK(mode) || S_ISFIFO(mode) ||
	       S_ISSOCK(mode);
}

/* A record without these has one copy. */
static bool copies_fields(struct codec *codec, struct inode_record *inode)
{
	bool plain = inode->copy_blocks[0] == inode->blocks && inode_maps(inode) <= 1;
	if (codec_has_optional(codec, !plain || inode->policy.more_copies || inode->outdated_copies)) {
		codec_u8(codec, &inode->policy.more_copies);
		codec_u8(codec, &inode->outdated_copies);
	}
	if (S_ISREG(inode->mode) && codec_has_optional(codec, !plain)) {
		EACH_COPY (copy, ALL_MAPS)
			codec_u64(codec, &inode->copy_blocks[copy]);
	} else {
		inode->copy_blocks[0] = inode->blocks;
	}
	return inode->policy.more_copies < COPIES_MAX && inode->outdated_copies < 1 << COPIES_MAX;
}

unsigned inode_maps(const struct inode_record *inode)
{
	unsigned maps = 0;
	EACH_COPY (copy, ALL_MAPS)
		maps |= inode->copy_blocks[copy] ? 1U << copy : 0;
	return maps;
}

bool inode_need(const struct inode_record *inode, struct need_record *need)
{
	unsigned wanted = inode->links ? policy_maps(&inode->policy) : 0;
	*need = (struct need_record){0};
	EACH_COPY (copy, wanted)
		need->blocks += inode->blocks - MIN(inode->blocks, inode->copy_blocks[copy]);
	return wanted && (need->blocks || inode->outdated_copies || inode_maps(inode) & ~(wanted | SPARE_MAP));
}

static bool need_fields(struct codec *codec, struct need_record *need, struct key key)
{
	codec_u64(codec, &need->blocks);
	return true;
}

static bool inode_fields(struct codec *codec, struct inode_record *inode, struct key key)
{
	codec_u32(codec, &inode->mode);
	codec_u32(codec, &inode->uid);
	codec_u32(codec, &inode->gid);
	codec_u32(codec, &inode->links);
	codec_u32(codec, &inode->flags);
	codec_u64(codec, &inode->size);
	codec_u64(codec, &inode->blocks);
	codec_u64(codec, &inode->device_number);
	bool valid = time_fields(codec, &inode->atime);
	valid &= time_fields(codec, &inode->mtime);
	valid &= time_fields(codec, &inode->ctime);
	valid &= time_fields(codec, &inode->btime);
	codec_u64(codec, &inode->parent);
	codec_u64(codec, &inode->group);
	codec_u16(codec, &inode->column);
	valid &= policy_fields(codec, &inode->policy);
	if (S_ISDIR(inode->mode)) {
		codec_u64(codec, &inode->next_cookie);
		codec_u64(codec, &inode->next_child);
		codec_u64(codec, &inode->children_end);
		valid &= inode->next_cookie >= FIRST_COOKIE && inode->next_cookie <= ID_MAX &&
			 inode->next_child <= inode->children_end && inode->children_end <= ID_MAX;
	}
	if (codec_has_more(codec))
		codec_u32(codec, &inode->generation);
	valid &= copies_fields(codec, inode);
	return valid && type_valid(inode->mode) && inode->mode <= UINT16_MAX && inode->parent <= ID_MAX &&
	       inode->group <= ID_MAX && inode->column < GROUP_WIDTH_MAX &&
	       inode->size <= (S_ISLNK(inode->mode) ? SYMLINK_BYTES_MAX : FILE_BYTES_MAX);
}

/* All but `logical` and `start`: one of those follows from the key. */
static void shape_fields(struct codec *codec, struct extent *extent)
{
	codec_u32(codec, &extent->length);
	codec_u32(codec, &extent->chunk);
	codec_u32(codec, &extent->stride);
	codec_u32(codec, &extent->phase);
	codec_u16(codec, &extent->tail);
	codec_u8(codec, &extent->unwritten);
}

static bool extent_valid(const struct extent *extent)
{
	bool shaped = extent->chunk ? extent->stride > extent->chunk && extent->phase < extent->chunk
				    : !extent->stride && !extent->phase;
	return shaped && extent->length && extent->length <= REGION_BLOCKS && extent->unwritten <= 1 &&
	       extent->copy < COPY_MAPS && extent->tail < (extent->unwritten ? 1 : BLOCK_BYTES) &&
	       extent->logical <= divide_up(FILE_BYTES_MAX, BLOCK_BYTES) - extent->length &&
	       address_device(extent->start) < DEVICES_MAX && address_block(extent->start) >= SLOTS_BLOCK &&
	       extent_address(extent, extent->length - 1) / REGION_BLOCKS == extent->start / REGION_BLOCKS;
}

static bool extent_fields(struct codec *codec, struct extent *extent, struct key key)
{
	codec_u64(codec, &extent->start);
	shape_fields(codec, extent);
	extent->logical = (key.low & LOGICAL_BLOCK_MAX) + 1 - extent->length;
	extent->copy = (uint8_t)(key.low >> 56);
	return extent_valid(extent);
}

static bool owner_fields(struct codec *codec, struct owner_record *owner, struct key key)
{
	codec_u64(codec, &owner->inode);
	codec_u64(codec, &owner->extent.logical);
	shape_fields(codec, &owner->extent);
	if (codec_has_optional(codec, owner->extent.copy))
		codec_u8(codec, &owner->extent.copy);
	owner->extent.start = key.low;
	return id_valid(owner->inode) && extent_valid(&owner->extent);
}

static bool name_field(struct codec *codec, char name[NAME_BYTES_MAX + 1])
{
	return codec_text(codec, name, NAME_BYTES_MAX) && *name;
}

static bool entry_fields(struct codec *codec, struct entry_record *entry, struct key key)
{
	codec_u64(codec, &entry->inode);
	codec_u8(codec, &entry->type);
	return name_field(codec, entry->name) && !strchr(entry->name, '/') && strcmp(entry->name, ".") != 0 &&
	       strcmp(entry->name, "..") != 0 && id_valid(entry->inode) && entry->type < 16 &&
	       type_valid((uint32_t)entry->type << 12) && key.low >= FIRST_COOKIE && key.low <= ID_MAX;
}

static bool name_fields(struct codec *codec, struct name_record *name, struct key key)
{
	codec_u64(codec, &name->cookie);
	return name->cookie >= FIRST_COOKIE && name->cookie <= ID_MAX;
}

static bool xattr_fields(struct codec *codec, struct xattr_record *xattr, struct key key)
{
	codec_u32(codec, &xattr->value_length);
	return name_field(codec, xattr->name) && xattr->value_length <= XATTR_BYTES_MAX;
}

static bool group_fields(struct codec *codec, struct group_record *group, struct key key)
{
	codec_u32(codec, &group->unit_blocks);
	codec_u16(codec, &group->width);
	codec_u16(codec, &group->members);
	codec_u16(codec, &group->lanes);
	bool valid = group->lanes && group->lanes <= DEVICES_MAX;
	for (unsigned lane = 0; valid && lane < group->lanes; lane++) {
		codec_u16(codec, &group->devices[lane]);
		valid = group->devices[lane] < DEVICES_MAX;
	}
	return valid && group->unit_blocks && group->unit_blocks <= STRIPE_UNIT_BLOCKS_MAX && group->width &&
	       group->width <= GROUP_WIDTH_MAX && group->members <= group->width;
}

static bool column_fields(struct codec *codec, struct column_record *column, struct key key)
{
	codec_u64(codec, &column->inode);
	return id_valid(column->inode) && key.low < GROUP_WIDTH_MAX;
}

static bool band_fields(struct codec *codec, struct band_record *band, struct key key)
{
	codec_u64(codec, &band->start);
	codec_u32(codec, &band->length);
	return band->length && band->length - 1 <= (key.low & BAND_BLOCK_MAX) &&
	       address_device(band->start) < DEVICES_MAX && band->start % REGION_BLOCKS + band->length <= REGION_BLOCKS;
}

/* Only the run from the first checksum to the last is stored. */
static bool sums_fields(struct codec *codec, struct sums_record *record, struct key key)
{
	uint8_t first = 0;
	uint8_t end = SUMS_BLOCKS;
	while (end && !record->sums[end - 1])
		end--;
	while (first < end && !record->sums[first])
		first++;
	if (codec->writing && !end)
		return true;
	codec_u8(codec, &first);
	codec_u8(codec, &end);
	if (first >= end || end > SUMS_BLOCKS)
		return false;
	for (unsigned index = first; index < end; index++)
		codec_u32(codec, &record->sums[index]);
	return key.low <= BLOCKS_IN(FILE_BYTES_MAX) / SUMS_BLOCKS;
}

static bool intent_fields(struct codec *codec, struct intent_record *intent, struct key key)
{
	if (!codec->writing)
		intent->count = (uint32_t)(codec->left / sizeof *intent->sums);
	bool valid = intent->count && key.low <= BLOCKS_IN(FILE_BYTES_MAX);
	for (uint32_t index = 0; index < intent->count; index++) {
		codec_u32(codec, &intent->sums[index]);
		valid &= intent->sums[index] != 0;
	}
	return valid;
}

static bool lost_fields(struct codec *codec, struct lost_record *lost, struct key key)
{
	codec_u64(codec, &lost->first);
	lost->end = key.low + 1;
	return lost->first <= key.low && key.low <= BLOCKS_IN(FILE_BYTES_MAX);
}

static bool totals_fields(struct codec *codec, struct scrub_totals *totals)
{
	codec_u64(codec, &totals->time);
	codec_u64(codec, &totals->read_bytes);
	codec_u64(codec, &totals->damaged_bytes);
	codec_u64(codec, &totals->unverified_bytes);
	codec_u64(codec, &totals->metadata_damage);
	return (totals->time | totals->read_bytes | totals->damaged_bytes | totals->unverified_bytes |
		totals->metadata_damage) <= INT64_MAX;
}

static bool scrub_fields(struct codec *codec, struct scrub_record *scrub, struct key key)
{
	codec_u64(codec, &scrub->number);
	bool valid = totals_fields(codec, &scrub->last);
	valid &= totals_fields(codec, &scrub->current);
	codec_u64(codec, &scrub->overflow);
	codec_u32(codec, &scrub->next_node);
	codec_u8(codec, &scrub->nodes_done);
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		codec_u64(codec, &scrub->blocks[device]);
		valid &= scrub->blocks[device] <= DEVICE_BLOCKS_MAX;
	}
	return valid && !key.low;
}

/* Unused ranges are stored too, so that a cure never makes the item longer. */
static bool damage_fields(struct codec *codec, struct damage_record *damage, struct key key)
{
	codec_u64(codec, &damage->time);
	codec_u64(codec, &damage->scrub);
	codec_u16(codec, &damage->device);
	codec_u8(codec, &damage->count);
	bool valid = damage->time <= INT64_MAX && damage->device <= DEVICES_MAX && damage->count &&
		     damage->count <= DAMAGE_RANGES;
	for (unsigned index = 0; index < DAMAGE_RANGES; index++) {
		struct damage_range *range = &damage->ranges[index];
		codec_u64(codec, &range->first);
		codec_u64(codec, &range->end);
		if (index < damage->count)
			valid &= range->first < range->end && range->end <= BLOCKS_IN(FILE_BYTES_MAX) + 1 &&
				 (!index || range[-1].end < range->first);
	}
	return codec_text(codec, damage->path, DAMAGE_PATH_MAX) && valid && id_valid(key.low);
}

static bool visits_fields(struct codec *codec, struct visits_record *record, struct key key)
{
	if (!codec->writing)
		record->count = (uint32_t)(codec->left / VISIT_BYTES);
	bool valid = record->count && record->count - 1 <= key.low && key.low <= ID_MAX;
	for (struct visit *visit = record->visits; visit < record->visits + record->count; visit++) {
		codec_u64(codec, &visit->inode);
		codec_u64(codec, &visit->first);
		codec_u32(codec, &visit->blocks);
		codec_u32(codec, &visit->turn_blocks);
		codec_u32(codec, &visit->thread);
		codec_u32(codec, &visit->began);
		codec_u32(codec, &visit->ended);
		valid &= id_valid(visit->inode) && visit->first <= BLOCKS_IN(FILE_BYTES_MAX) && visit->blocks &&
			 visit->turn_blocks <= visit->blocks && visit->began < visit->ended;
	}
	return valid;
}

static bool learning_fields(struct codec *codec, struct learning_record *learning, struct key key)
{
	codec_u64(codec, &learning->visits);
	codec_u64(codec, &learning->studied);
	codec_u64(codec, &learning->moves);
	codec_u64(codec, &learning->day);
	codec_u64(codec, &learning->day_blocks);
	return !key.low && learning->studied <= learning->visits && learning->visits <= ID_MAX &&
	       learning->moves <= ID_MAX;
}

static bool move_fields(struct codec *codec, struct move_record *move, struct key key)
{
	codec_u8(codec, &move->kind);
	codec_u8(codec, &move->finished);
	codec_u32(codec, &move->files);
	codec_u32(codec, &move->unit_blocks);
	codec_u32(codec, &move->occurrences);
	codec_u64(codec, &move->time);
	codec_u64(codec, &move->inode);
	codec_u64(codec, &move->signature);
	codec_u64(codec, &move->moved_blocks);
	codec_u64(codec, &move->before_ns);
	codec_u64(codec, &move->after_ns);
	return move->kind < MOVE_KINDS && move->finished <= 1 && id_valid(move->inode) && key.low <= ID_MAX;
}

DEFINE_CODEC(volume, volume_record)
DEFINE_CODEC(region, region_record)
DEFINE_CODEC(inode, inode_record)
DEFINE_CODEC(need, need_record)
DEFINE_CODEC(extent, extent)
DEFINE_CODEC(owner, owner_record)
DEFINE_CODEC(entry, entry_record)
DEFINE_CODEC(name, name_record)
DEFINE_CODEC(xattr, xattr_record)
DEFINE_CODEC(group, group_record)
DEFINE_CODEC(column, column_record)
DEFINE_CODEC(band, band_record)
DEFINE_CODEC(sums, sums_record)
DEFINE_CODEC(intent, intent_record)
DEFINE_CODEC(lost, lost_record)
DEFINE_CODEC(scrub, scrub_record)
DEFINE_CODEC(damage, damage_record)
DEFINE_CODEC(visits, visits_record)
DEFINE_CODEC(learning, learning_record)
DEFINE_CODEC(move, move_record)

static uint64_t name_hash(uint64_t seed, const char *name)
{
	return checksum_of(name, strlen(name), seed);
}

uint64_t name_offset(uint64_t seed, const char *name, unsigned collision)
{
	return name_hash(seed, name) >> 9 << 8 | collision;
}

uint64_t xattr_offset(uint64_t seed, const char *name, unsigned collision, unsigned piece)
{
	return name_hash(seed, name) >> 17 << 16 | collision << 8 | piece;
}
