/* Each record has one function that names its fields in order, and says whether their values make sense. */
#include "format/items.h"

#include "format/codec.h"
#include "format/extent.h"

#include <sys/stat.h>

static bool id_valid(uint64_t id)
{
	return id && id <= ID_MAX;
}

static bool volume_fields(struct codec *codec, struct volume_record *volume, struct key key)
{
	CODEC_FIELD(codec, volume, next_id);
	CODEC_FIELD(codec, volume, inodes);
	CODEC_FIELD(codec, volume, name_seed);
	if (codec_has_optional(codec, volume->summarized != 0))
		CODEC_FIELD(codec, volume, summarized);
	return volume->next_id > ROOT_INODE && volume->next_id <= ID_MAX / 2;
}

static bool region_fields(struct codec *codec, struct region_record *region, struct key key)
{
	CODEC_FIELD(codec, region, used);
	CODEC_FIELD(codec, region, unwritten);
	CODEC_FIELD(codec, region, longest_free);
	if (codec_has_optional(codec, region->cached || region->retained))
		CODEC_FIELD(codec, region, cached);
	if (codec_has_optional(codec, region->retained != 0))
		CODEC_FIELD(codec, region, retained);
	return (uint64_t)region->used + region->retained <= REGION_BLOCKS &&
	       MAX(region->unwritten, region->cached) <= region->used && key.low % REGION_BLOCKS == 0;
}

static bool time_fields(struct codec *codec, const char *name, struct timespec *time)
{
	uint64_t seconds = (uint64_t)time->tv_sec;
	uint32_t nanoseconds = (uint32_t)time->tv_nsec;
	codec_u64(codec, &seconds);
	codec_u32(codec, &nanoseconds);
	*time = (struct timespec){(time_t)seconds, nanoseconds};
	CODEC_SHOW(codec, " %s=%" PRId64 ".%09" PRIu32, name, (int64_t)seconds, nanoseconds);
	return nanoseconds < SECOND;
}

static bool policy_fields(struct codec *codec, struct policy *policy)
{
	CODEC_FIELD(codec, policy, layout);
	CODEC_FIELD(codec, policy, tracks);
	CODEC_FIELD(codec, policy, io_class);
	CODEC_FIELD(codec, policy, never_defragment);
	CODEC_FIELD(codec, policy, has_readahead);
	CODEC_FIELD(codec, policy, has_preallocation);
	CODEC_FIELD(codec, policy, has_device);
	CODEC_FIELD(codec, policy, device);
	CODEC_FIELD(codec, policy, stripe_width);
	CODEC_FIELD(codec, policy, stripe_unit_blocks);
	CODEC_FIELD(codec, policy, preallocation_blocks);
	CODEC_FIELD(codec, policy, readahead_blocks);
	return policy->layout <= LAYOUT_TOGETHER && policy->tracks <= TRACKS_INNER &&
	       policy->io_class <= IO_CLASS_IDLE && policy->device < DEVICES_MAX &&
	       policy->stripe_width <= GROUP_WIDTH_MAX && policy->stripe_unit_blocks <= STRIPE_UNIT_BLOCKS_MAX;
}

static bool type_valid(uint32_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISCHR(mode) || S_ISBLK(mode) || S_ISFIFO(mode) ||
	       S_ISSOCK(mode);
}

/* Each group of these fields is there if it or a later one is needed. A record without them has one copy. */
static bool optional_fields(struct codec *codec, struct inode_record *inode)
{
	bool plain = inode->copy_blocks[0] == inode->blocks && inode_maps(inode) <= 1;
	bool for_undo = inode->policy.keep_seconds || inode->past_links || inode->forgotten;
	if (codec_has_optional(codec, for_undo || !plain || inode->policy.more_copies || inode->outdated_copies)) {
		CODEC_FIELD(codec, &inode->policy, more_copies);
		CODEC_FIELD(codec, inode, outdated_copies);
	}
	if (S_ISREG(inode->mode) && codec_has_optional(codec, for_undo || !plain)) {
		EACH_COPY (copy, ALL_MAPS)
			CODEC_NAMED(codec, "copy_blocks", inode->copy_blocks[copy]);
	} else {
		inode->copy_blocks[0] = inode->blocks;
	}
	if (codec_has_optional(codec, for_undo)) {
		CODEC_FIELD(codec, &inode->policy, keep_seconds);
		CODEC_FIELD(codec, inode, past_links);
		CODEC_FIELD(codec, inode, forgotten);
	}
	return inode->policy.more_copies < COPIES_MAX && inode->outdated_copies < 1 << COPIES_MAX &&
	       inode->policy.keep_seconds <= KEEP_SECONDS_MAX;
}

static bool backlog_fields(struct codec *codec, struct backlog_record *backlog, struct key key)
{
	CODEC_FIELD(codec, backlog, blocks);
	return true;
}

static bool inode_fields(struct codec *codec, struct inode_record *inode, struct key key)
{
	codec_u32(codec, &inode->mode);
	CODEC_SHOW(codec, " mode=%#" PRIo32, inode->mode);
	CODEC_FIELD(codec, inode, uid);
	CODEC_FIELD(codec, inode, gid);
	CODEC_FIELD(codec, inode, links);
	CODEC_FIELD(codec, inode, flags);
	CODEC_FIELD(codec, inode, size);
	CODEC_FIELD(codec, inode, blocks);
	CODEC_FIELD(codec, inode, device_number);
	bool valid = time_fields(codec, "atime", &inode->atime);
	valid &= time_fields(codec, "mtime", &inode->mtime);
	valid &= time_fields(codec, "ctime", &inode->ctime);
	valid &= time_fields(codec, "btime", &inode->btime);
	CODEC_FIELD(codec, inode, parent);
	CODEC_FIELD(codec, inode, group);
	CODEC_FIELD(codec, inode, column);
	valid &= policy_fields(codec, &inode->policy);
	if (S_ISDIR(inode->mode)) {
		CODEC_FIELD(codec, inode, next_cookie);
		CODEC_FIELD(codec, inode, next_child);
		CODEC_FIELD(codec, inode, children_end);
		valid &= inode->next_cookie >= FIRST_COOKIE && inode->next_cookie <= ID_MAX &&
			 inode->next_child <= inode->children_end && inode->children_end <= ID_MAX;
	}
	if (codec_has_optional(codec, true))
		CODEC_FIELD(codec, inode, generation);
	valid &= optional_fields(codec, inode);
	return valid && type_valid(inode->mode) && inode->mode <= UINT16_MAX && inode->parent <= ID_MAX &&
	       inode->group <= ID_MAX && inode->column < GROUP_WIDTH_MAX &&
	       inode->size <= (S_ISLNK(inode->mode) ? SYMLINK_BYTES_MAX : FILE_BYTES_MAX);
}

/* All fields but `logical` and `start`. One of those follows from the key, and the caller stores the other. */
static void shape_fields(struct codec *codec, struct extent *extent)
{
	CODEC_FIELD(codec, extent, length);
	CODEC_FIELD(codec, extent, chunk);
	CODEC_FIELD(codec, extent, stride);
	CODEC_FIELD(codec, extent, phase);
	CODEC_FIELD(codec, extent, tail);
	CODEC_FIELD(codec, extent, unwritten);
}

static bool extent_valid(const struct codec *codec, const struct extent *extent)
{
	CODEC_SHOW(codec, " logical=%" PRIu64 " copy=%u", extent->logical, extent->copy);
	CODEC_SHOW_ADDRESS(codec, "start", extent->start);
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
	return extent_valid(codec, extent);
}

static bool rmap_fields(struct codec *codec, struct rmap_record *rmap, struct key key)
{
	CODEC_FIELD(codec, rmap, inode);
	codec_u64(codec, &rmap->extent.logical);
	shape_fields(codec, &rmap->extent);
	if (codec_has_optional(codec, rmap->extent.copy))
		codec_u8(codec, &rmap->extent.copy);
	rmap->extent.start = key.low;
	return extent_valid(codec, &rmap->extent) && id_valid(rmap->inode);
}

static bool catalogue_fields(struct codec *codec, struct catalogue_record *catalogue, struct key key)
{
	CODEC_FIELD(codec, &catalogue->since, generation);
	CODEC_FIELD(codec, &catalogue->since, transaction);
	CODEC_FIELD(codec, catalogue, current);
	return key.low < DEVICES_MAX && catalogue->current <= 1;
}

static bool retained_fields(struct codec *codec, struct retained_record *retained, struct key key)
{
	CODEC_FIELD(codec, &retained->time, generation);
	CODEC_FIELD(codec, &retained->time, transaction);
	shape_fields(codec, &retained->extent);
	retained->extent.start = key.low;
	return extent_valid(codec, &retained->extent);
}

static bool area_fields(struct codec *codec, struct area_record *area, struct key key)
{
	CODEC_FIELD(codec, area, blocks);
	return area->blocks && key.low % REGION_BLOCKS + area->blocks <= REGION_BLOCKS &&
	       address_device(key.low) < DEVICES_MAX;
}

static bool name_field(struct codec *codec, char name[NAME_BYTES_MAX + 1])
{
	return codec_text(codec, "name", name, NAME_BYTES_MAX) && *name;
}

static bool file_name_field(struct codec *codec, char name[NAME_BYTES_MAX + 1])
{
	return name_field(codec, name) && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static bool entry_fields(struct codec *codec, struct entry_record *entry, struct key key)
{
	CODEC_FIELD(codec, entry, inode);
	CODEC_FIELD(codec, entry, type);
	bool valid = file_name_field(codec, entry->name);
	if (codec_has_optional(codec, entry->since != 0))
		CODEC_FIELD(codec, entry, since);
	return valid && id_valid(entry->inode) && entry->type < 16 && type_valid((uint32_t)entry->type << 12) &&
	       key.low >= FIRST_COOKIE && key.low <= ID_MAX;
}

static bool truncate_fields(struct codec *codec, struct truncate_record *truncate, struct key key)
{
	if (codec_has_optional(codec, truncate->heir != 0))
		CODEC_FIELD(codec, truncate, heir);
	return truncate->heir <= ID_MAX;
}

static bool past_fields(struct codec *codec, struct past_record *past, struct key key)
{
	bool valid = true;
	CODEC_FIELD(codec, past, inode);
	CODEC_FIELD(codec, past, keep_seconds);
	CODEC_FIELD(codec, past, uid);
	CODEC_FIELD(codec, past, kind);
	CODEC_FIELD(codec, past, brief);
	if (past->kind == PAST_TRUNCATED) {
		CODEC_FIELD(codec, past, shared_blocks);
	} else {
		CODEC_FIELD(codec, past, since);
		valid = time_fields(codec, "mtime", &past->mtime);
		valid &= file_name_field(codec, past->name);
	}
	past->until = key.low;
	return valid && id_valid(past->inode) && past->inode != key_id(key) && past->kind < PAST_KINDS &&
	       past->keep_seconds && past->keep_seconds <= KEEP_SECONDS_MAX && key.low <= INT64_MAX &&
	       past->shared_blocks <= BLOCKS_IN(FILE_BYTES_MAX);
}

static bool expiry_fields(struct codec *codec, struct expiry_record *expiry, struct key key)
{
	CODEC_FIELD(codec, expiry, holder);
	return id_valid(expiry->holder) && key_id(key) <= KEEP_SECONDS_MAX && key.low <= INT64_MAX;
}

static bool kept_fields(struct codec *codec, struct kept_record *kept, struct key key)
{
	CODEC_FIELD(codec, kept, inodes);
	CODEC_FIELD(codec, kept, blocks);
	CODEC_FIELD(codec, kept, review);
	return kept->review <= 1;
}

static bool name_fields(struct codec *codec, struct name_record *name, struct key key)
{
	CODEC_FIELD(codec, name, cookie);
	return name->cookie >= FIRST_COOKIE && name->cookie <= ID_MAX;
}

static bool xattr_fields(struct codec *codec, struct xattr_record *xattr, struct key key)
{
	CODEC_FIELD(codec, xattr, value_length);
	return name_field(codec, xattr->name) && xattr->value_length <= XATTR_BYTES_MAX;
}

static bool group_fields(struct codec *codec, struct group_record *group, struct key key)
{
	CODEC_FIELD(codec, group, unit_blocks);
	CODEC_FIELD(codec, group, width);
	CODEC_FIELD(codec, group, members);
	CODEC_FIELD(codec, group, lanes);
	bool valid = group->lanes && group->lanes <= DEVICES_MAX;
	for (unsigned lane = 0; valid && lane < group->lanes; lane++) {
		CODEC_NAMED(codec, "device", group->devices[lane]);
		valid = group->devices[lane] < DEVICES_MAX;
	}
	return valid && group->unit_blocks && group->unit_blocks <= STRIPE_UNIT_BLOCKS_MAX && group->width &&
	       group->width <= GROUP_WIDTH_MAX && group->members <= group->width;
}

static bool column_fields(struct codec *codec, struct column_record *column, struct key key)
{
	CODEC_FIELD(codec, column, inode);
	return id_valid(column->inode) && key.low < GROUP_WIDTH_MAX;
}

static bool sections_fields(struct codec *codec, struct sections_record *record, struct key key)
{
	CODEC_FIELD(codec, record, unit_blocks);
	if (!codec->writing)
		record->count = (uint32_t)(codec->left / sizeof *record->firsts);
	bool valid = record->count && record->unit_blocks && record->unit_blocks <= STRIPE_UNIT_BLOCKS_MAX;
	for (uint32_t index = 0; index < record->count; index++) {
		CODEC_NAMED(codec, "first", record->firsts[index]);
		valid &= record->firsts[index] <= BLOCKS_IN(FILE_BYTES_MAX) &&
			 (!index || record->firsts[index - 1] < record->firsts[index]);
	}
	return valid && key.low <= SECTIONS_MAX / SECTIONS_PER_ITEM;
}

static bool band_fields(struct codec *codec, struct band_record *band, struct key key)
{
	codec_u64(codec, &band->start);
	CODEC_SHOW_ADDRESS(codec, "start", band->start);
	CODEC_FIELD(codec, band, length);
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
	CODEC_NAMED(codec, "first", first);
	CODEC_NAMED(codec, "end", end);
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
	CODEC_SHOW(codec, " blocks=%" PRIu32, intent->count);
	bool valid = intent->count && key.low <= BLOCKS_IN(FILE_BYTES_MAX);
	for (uint32_t index = 0; index < intent->count; index++) {
		codec_u32(codec, &intent->sums[index]);
		valid &= intent->sums[index] != 0;
	}
	return valid;
}

static bool lost_fields(struct codec *codec, struct lost_record *lost, struct key key)
{
	CODEC_FIELD(codec, lost, first);
	lost->end = key.low + 1;
	return lost->first <= key.low && key.low <= BLOCKS_IN(FILE_BYTES_MAX);
}

static bool totals_fields(struct codec *codec, struct scrub_totals *totals)
{
	CODEC_FIELD(codec, totals, time);
	CODEC_FIELD(codec, totals, read_bytes);
	CODEC_FIELD(codec, totals, damaged_bytes);
	CODEC_FIELD(codec, totals, unverified_bytes);
	CODEC_FIELD(codec, totals, metadata_damage);
	return (totals->time | totals->read_bytes | totals->damaged_bytes | totals->unverified_bytes |
		totals->metadata_damage) <= INT64_MAX;
}

static bool scrub_fields(struct codec *codec, struct scrub_record *scrub, struct key key)
{
	CODEC_FIELD(codec, scrub, number);
	bool valid = totals_fields(codec, &scrub->last);
	valid &= totals_fields(codec, &scrub->current);
	CODEC_FIELD(codec, scrub, overflow);
	CODEC_FIELD(codec, scrub, next_node);
	CODEC_FIELD(codec, scrub, nodes_done);
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		codec_u64(codec, &scrub->blocks[device]);
		if (scrub->blocks[device])
			CODEC_SHOW(codec, " next=%u:%" PRIu64, device, scrub->blocks[device]);
		valid &= scrub->blocks[device] <= DEVICE_BLOCKS_MAX;
	}
	return valid && !key.low;
}

static bool absence_fields(struct codec *codec, struct absence_record *absence, struct key key)
{
	CODEC_FIELD(codec, absence, since);
	CODEC_FIELD(codec, absence, used_blocks);
	return key.low < DEVICES_MAX && absence->since <= INT64_MAX && absence->used_blocks <= DEVICE_BLOCKS_MAX;
}

/* Unused ranges are stored too, so that the item never grows when a repair splits a range. */
static bool damage_fields(struct codec *codec, struct damage_record *damage, struct key key)
{
	CODEC_FIELD(codec, damage, time);
	CODEC_FIELD(codec, damage, scrub);
	CODEC_FIELD(codec, damage, device);
	CODEC_FIELD(codec, damage, count);
	bool valid = damage->time <= INT64_MAX && damage->device <= DEVICES_MAX && damage->count &&
		     damage->count <= DAMAGE_RANGES;
	for (unsigned index = 0; index < DAMAGE_RANGES; index++) {
		struct interval *range = &damage->ranges[index];
		CODEC_FIELD(codec, range, first);
		CODEC_FIELD(codec, range, end);
		if (index < damage->count)
			valid &= range->first < range->end && range->end <= BLOCKS_IN(FILE_BYTES_MAX) + 1 &&
				 (!index || range[-1].end < range->first);
	}
	return codec_text(codec, "path", damage->path, DAMAGE_PATH_MAX) && valid && id_valid(key.low);
}

static bool job_fields(struct codec *codec, struct job_record *job, struct key key)
{
	CODEC_FIELD(codec, job, kind);
	CODEC_FIELD(codec, job, device);
	codec_uuid(codec, "member", job->member);
	CODEC_FIELD(codec, job, argument);
	CODEC_FIELD(codec, job, done_blocks);
	return job->kind != JOB_UNSAVED && job->kind < JOB_KINDS && job->device <= DEVICES_MAX &&
	       (job->kind == JOB_BALANCE) == (job->device == DEVICES_MAX) &&
	       key.low == job_offset(job->kind, job->device) && job->done_blocks <= DEVICES_MAX * DEVICE_BLOCKS_MAX;
}

static bool visits_fields(struct codec *codec, struct visits_record *record, struct key key)
{
	/* One byte in front makes the length odd, which tells these visits from the shorter ones of version 2. */
	bool measured = codec->writing ? record->count <= VISITS_PER_ITEM : codec->left % 2;
	if (measured)
		codec_u8(codec, &(uint8_t){0});
	if (!codec->writing)
		record->count = (uint32_t)(codec->left / (measured ? VISIT_BYTES : UNMEASURED_VISIT_BYTES));
	bool valid = record->count && record->count - 1 <= key.low && key.low <= ID_MAX;
	for (struct visit *visit = record->visits; visit < record->visits + record->count; visit++) {
		CODEC_FIELD(codec, visit, inode);
		CODEC_FIELD(codec, visit, first);
		CODEC_FIELD(codec, visit, blocks);
		CODEC_FIELD(codec, visit, turn_blocks);
		CODEC_FIELD(codec, visit, thread);
		CODEC_FIELD(codec, visit, began);
		CODEC_FIELD(codec, visit, ended);
		if (measured) {
			CODEC_FIELD(codec, visit, fetched);
			CODEC_FIELD(codec, visit, waited_us);
		}
		valid &= id_valid(visit->inode) && visit->first <= BLOCKS_IN(FILE_BYTES_MAX) && visit->blocks &&
			 visit->turn_blocks <= visit->blocks && visit->began < visit->ended;
	}
	return valid;
}

/* Each inode is stored as its distance from the lowest, in as few bytes as the highest needs. */
static bool order_fields(struct codec *codec, struct order_record *record, struct key key)
{
	uint64_t lowest = record->inodes[0], highest = lowest;
	for (uint32_t index = 1; index < record->count; index++) {
		lowest = MIN(lowest, record->inodes[index]);
		highest = MAX(highest, record->inodes[index]);
	}
	uint8_t width = (uint8_t)(8 - __builtin_clzll((highest - lowest) | 1) / 8);
	codec_u64(codec, &lowest);
	codec_u8(codec, &width);
	if (!width || width >= sizeof lowest || !id_valid(lowest))
		return false;
	if (!codec->writing)
		record->count = (uint32_t)MIN(codec->left / width, ORDER_PER_ITEM);
	bool valid = record->count && record->count - 1 <= key.low && key.low <= ID_MAX;
	for (uint64_t *inode = record->inodes; inode < record->inodes + record->count; inode++) {
		uint64_t stored = codec->writing ? htole64(*inode - lowest) : 0;
		codec_bytes(codec, &stored, width);
		*inode = lowest + le64toh(stored);
		CODEC_SHOW(codec, " inode=%" PRIu64, *inode);
		valid &= id_valid(*inode);
	}
	return valid;
}

static bool learning_fields(struct codec *codec, struct learning_record *learning, struct key key)
{
	CODEC_FIELD(codec, learning, visits);
	CODEC_FIELD(codec, learning, studied);
	CODEC_FIELD(codec, learning, moves);
	CODEC_FIELD(codec, learning, day);
	CODEC_FIELD(codec, learning, day_blocks);
	if (codec_has_optional(codec, learning->ordered != 0)) {
		CODEC_FIELD(codec, learning, ordered);
		CODEC_FIELD(codec, learning, order_studied);
	}
	return !key.low && learning->studied <= learning->visits && learning->visits <= ID_MAX &&
	       learning->moves <= ID_MAX && learning->order_studied <= learning->ordered && learning->ordered <= ID_MAX;
}

static bool move_fields(struct codec *codec, struct move_record *move, struct key key)
{
	CODEC_FIELD(codec, move, kind);
	CODEC_FIELD(codec, move, finished);
	CODEC_FIELD(codec, move, files);
	CODEC_FIELD(codec, move, unit_blocks);
	CODEC_FIELD(codec, move, occurrences);
	CODEC_FIELD(codec, move, time);
	CODEC_FIELD(codec, move, inode);
	CODEC_FIELD(codec, move, signature);
	CODEC_FIELD(codec, move, moved_blocks);
	CODEC_FIELD(codec, move, before_ns);
	CODEC_FIELD(codec, move, after_ns);
	move->serial = key.low;
	if (codec_has_optional(codec, true)) {
		CODEC_FIELD(codec, move, state);
		CODEC_FIELD(codec, move, undoes);
		CODEC_FIELD(codec, move, displaces);
		CODEC_FIELD(codec, move, device);
		CODEC_FIELD(codec, move, origin);
		CODEC_FIELD(codec, move, devices);
		CODEC_FIELD(codec, move, total_blocks);
		CODEC_FIELD(codec, move, files_done);
		CODEC_FIELD(codec, move, visits);
		CODEC_FIELD(codec, move, read_blocks);
		CODEC_FIELD(codec, move, runs);
		CODEC_FIELD(codec, move, waited_before_ns);
		CODEC_FIELD(codec, move, waited_after_ns);
		CODEC_FIELD(codec, move, blocks_done);
	} else {
		move->state = move->finished ? MOVE_OVER : MOVE_ABANDONED;
	}
	return move->kind < MOVE_KINDS && move->finished <= 1 && id_valid(move->inode) && key.low <= ID_MAX &&
	       move->blocks_done <= BLOCKS_IN(FILE_BYTES_MAX) && move->state < MOVE_STATES &&
	       move->device <= DEVICES_MAX && move->origin <= DEVICES_MAX && move->files && move->files <= INT32_MAX &&
	       move->files_done + (uint64_t)(move->state == MOVE_UNDER_WAY) <= move->files;
}

static bool plan_fields(struct codec *codec, struct plan_record *plan, struct key key)
{
	if (!codec->writing)
		plan->count = (uint32_t)(codec->left / sizeof(*plan->inodes));
	bool valid = plan->count;
	for (uint32_t index = 0; index < plan->count; index++) {
		CODEC_NAMED(codec, "inode", plan->inodes[index]);
		valid &= id_valid(plan->inodes[index]);
	}
	return valid;
}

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
	}                                                                     \
	static bool name##_value(struct codec *codec, struct key key)         \
	{                                                                     \
		return name##_fields(codec, &(struct type){0}, key);          \
	}

ITEM_RECORDS(DEFINE_CODEC)

/* The value of any item can be checked, or shown, through the table of types. Some values are plain bytes. */

static bool bytes_value(struct codec *codec, struct key key)
{
	CODEC_SHOW(codec, " bytes=%zu", codec->left);
	if (key_type(key) == ITEM_SYMLINK)
		return key.low <= SYMLINK_BYTES_MAX / VALUE_MAX && codec->left && !memchr(codec->at, 0, codec->left);
	return key_type(key) != ITEM_INLINE || (key.low % INLINE_PIECE == 0 && key.low <= FILE_BYTES_MAX - codec->left);
}

static bool xattr_piece_value(struct codec *codec, struct key key)
{
	return (key.low % XATTR_PIECES ? bytes_value : xattr_value)(codec, key);
}

static const struct {
	const char *word;
	bool (*value)(struct codec *, struct key);
	bool has_id, has_offset; /* in its key; what it does not have is 0 */
} item_types[UINT8_MAX + 1] = {
	[ITEM_VOLUME] = {"volume", volume_value, false, false},
	[ITEM_REGION] = {"region", region_value, false, true},
	[ITEM_ORPHAN] = {"orphan", bytes_value, false, true},
	[ITEM_TRUNCATE] = {"truncate", truncate_value, false, true},
	[ITEM_LEARNING] = {"learning", learning_value, false, false},
	[ITEM_MOVE] = {"move", move_value, false, true},
	[ITEM_BACKLOG] = {"need", backlog_value, false, true},
	[ITEM_JOB] = {"job", job_value, false, true},
	[ITEM_SCRUB] = {"scrub", scrub_value, false, false},
	[ITEM_DAMAGE] = {"damage", damage_value, false, true},
	[ITEM_KEPT] = {"kept", kept_value, false, false},
	[ITEM_ABSENCE] = {"absence", absence_value, false, true},
	[ITEM_CATALOGUE] = {"catalogue", catalogue_value, false, true},
	[ITEM_AREA] = {"area", area_value, false, true},
	[ITEM_INODE] = {"inode", inode_value, true, false},
	[ITEM_SYMLINK] = {"symlink", bytes_value, true, true},
	[ITEM_XATTR] = {"xattr", xattr_piece_value, true, true},
	[ITEM_EXTENT] = {"extent", extent_value, true, true},
	[ITEM_ENTRY] = {"entry", entry_value, true, true},
	[ITEM_NAME] = {"name", name_value, true, true},
	[ITEM_LOST] = {"lost", lost_value, true, true},
	[ITEM_SECTIONS] = {"sections", sections_value, true, true},
	[ITEM_PAST] = {"past", past_value, true, true},
	[ITEM_GROUP] = {"group", group_value, true, false},
	[ITEM_COLUMN] = {"group-slot", column_value, true, true},
	[ITEM_BAND] = {"band", band_value, true, true},
	[ITEM_INLINE] = {"inline", bytes_value, true, true},
	[ITEM_RMAP] = {"owner", rmap_value, false, true},
	[ITEM_RETAINED] = {"retained", retained_value, false, true},
	[ITEM_SUMS] = {"sums", sums_value, true, true},
	[ITEM_INTENT] = {"intent", intent_value, true, true},
	[ITEM_SUMMARY] = {"summary", sums_value, true, true},
	[ITEM_VISITS] = {"visits", visits_value, false, true},
	[ITEM_ORDER] = {"order", order_value, false, true},
	[ITEM_PLAN] = {"plan", plan_value, false, true},
	[ITEM_EXPIRY] = {"expiry", expiry_value, true, true},
};

static bool check_item(const struct item *item, FILE *shown)
{
	enum item_type type = key_type(item->key);
	struct codec codec = codec_reader(item->value, item->length);
	codec.shown = shown;
	return item_types[type].word && item_types[type].value(&codec, item->key) && !codec.overrun &&
	       item_types[type].has_id == (key_id(item->key) != 0) && (item_types[type].has_offset || !item->key.low);
}

bool item_is_valid(const struct item *item)
{
	return check_item(item, NULL);
}

void item_describe(const struct item *item, FILE *out)
{
	enum item_type type = key_type(item->key);
	(void)fprintf(out, "%s id=%" PRIu64 " offset=%" PRIu64,
		      item_types[type].word ? item_types[type].word : "unknown", key_id(item->key), item->key.low);
	if (!check_item(item, out))
		(void)fprintf(out, " type=%#x bytes=%u damaged=1", type, item->length);
	(void)fputc('\n', out);
}
