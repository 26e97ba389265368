#include "check/describe.h"

#include "base/text.h"

#include <uuid/uuid.h>

#define FIELD(record, name) number(out, #name, (record).name)

static void number(FILE *out, const char *name, uint64_t value)
{
	(void)fprintf(out, " %s=%" PRIu64, name, value);
}

static void address(FILE *out, const char *name, uint64_t value)
{
	(void)fprintf(out, " %s=%u:%" PRIu64, name, address_device(value), address_block(value));
}

static void identifier(FILE *out, const char *name, const uint8_t value[UUID_BYTES])
{
	char text[UUID_STR_LEN];
	uuid_unparse_lower(value, text);
	(void)fprintf(out, " %s=%s", name, text);
}

/* It may hold spaces, so it ends its line. */
static void text(FILE *out, const char *name, const char *value)
{
	char *escaped = name_escape(value);
	(void)fprintf(out, " %s=%s", name, escaped);
	free(escaped);
}

static void moment(FILE *out, const char *name, struct timespec value)
{
	(void)fprintf(out, " %s=%" PRId64 ".%09ld", name, (int64_t)value.tv_sec, value.tv_nsec);
}

void describe_label(FILE *out, const struct label *label)
{
	number(out, "valid", 1);
	FIELD(*label, version);
	FIELD(*label, compatible);
	FIELD(*label, read_only_compatible);
	FIELD(*label, incompatible);
	identifier(out, "volume", label->volume);
	identifier(out, "member", label->member);
	FIELD(*label, device);
	FIELD(*label, blocks);
	FIELD(*label, node_bytes);
	FIELD(*label, slot_blocks);
	FIELD(*label, log_blocks);
	text(out, "name", label->name);
	(void)fputc('\n', out);
}

void describe_checkpoint(FILE *out, const struct checkpoint *checkpoint)
{
	FIELD(*checkpoint, generation);
	FIELD(*checkpoint, clean);
	FIELD(*checkpoint, levels);
	number(out, "root", checkpoint->root.number);
	FIELD(*checkpoint, tree_bytes);
	number(out, "log_block", checkpoint->log.block);
	number(out, "log_sequence", checkpoint->log.sequence);
	for (unsigned mirror = 0; mirror < checkpoint->mirror_count; mirror++)
		(void)fprintf(out, "%s%u", mirror ? "," : " mirrors=", checkpoint->mirrors[mirror]);
	number(out, "mirrors_wanted", MAX(checkpoint->mirrors_wanted, MIRRORS_DEFAULT));
	(void)fputc('\n', out);
}

const char *describe_copy_name(unsigned copy)
{
	static const char *const names[MIRRORS_MAX] = {"at", "twin", "third"};
	return names[copy];
}

void describe_tables(FILE *out, const struct checkpoint *checkpoint)
{
	static const char *const states[] = {"unused", "active", "lost"};
	for (unsigned device = 0; device < checkpoint->member_count; device++) {
		const struct member_record *member = &checkpoint->members[device];
		(void)fprintf(out, "member device=%u state=%s", device, states[member->state]);
		identifier(out, "member", member->member);
		FIELD(*member, class);
		FIELD(*member, blocks);
		FIELD(*member, generation);
		FIELD(member->calibration, outer_rate);
		FIELD(member->calibration, inner_rate);
		FIELD(member->calibration, revolution_ns);
		FIELD(member->calibration, seek_track_ns);
		FIELD(member->calibration, seek_average_ns);
		FIELD(member->calibration, seek_full_ns);
		(void)fputc('\n', out);
	}
	for (uint32_t index = 0; index < checkpoint->zone_count; index++) {
		const struct zone *zone = &checkpoint->zones[index];
		(void)fprintf(out, "zone number=%" PRIu32 " nodes=%" PRIu32, index, zone->nodes);
		for (unsigned copy = 0; copy < checkpoint_copy_count(checkpoint); copy++)
			address(out, describe_copy_name(copy),
				address_of(checkpoint_copy_device(checkpoint, copy), zone->block[copy]));
		(void)fputc('\n', out);
	}
}

static void show_volume(FILE *out, const struct volume_record *volume)
{
	FIELD(*volume, next_id);
	FIELD(*volume, inodes);
	FIELD(*volume, name_seed);
}

static void show_region(FILE *out, const struct region_record *region)
{
	FIELD(*region, used);
	FIELD(*region, unwritten);
	FIELD(*region, longest_free);
	FIELD(*region, spare);
}

static void show_policy(FILE *out, const struct policy *policy)
{
	FIELD(*policy, layout);
	number(out, "zone", policy->tracks);
	FIELD(*policy, io_class);
	FIELD(*policy, never_defragment);
	number(out, "copies", policy_copies(policy));
	FIELD(*policy, stripe_width);
	FIELD(*policy, stripe_unit_blocks);
	if (policy->has_device)
		FIELD(*policy, device);
	if (policy->has_preallocation)
		FIELD(*policy, preallocation_blocks);
	if (policy->has_readahead)
		FIELD(*policy, readahead_blocks);
}

static void show_inode(FILE *out, const struct inode_record *inode)
{
	(void)fprintf(out, " mode=%#" PRIo32, inode->mode);
	FIELD(*inode, uid);
	FIELD(*inode, gid);
	FIELD(*inode, links);
	FIELD(*inode, flags);
	FIELD(*inode, size);
	FIELD(*inode, blocks);
	EACH_COPY (copy, inode_maps(inode) > 1 ? ALL_MAPS : 0)
		(void)fprintf(out, "%s%" PRIu64, copy ? "," : " copy_blocks=", inode->copy_blocks[copy]);
	FIELD(*inode, device_number);
	moment(out, "atime", inode->atime);
	moment(out, "mtime", inode->mtime);
	moment(out, "ctime", inode->ctime);
	moment(out, "btime", inode->btime);
	FIELD(*inode, parent);
	FIELD(*inode, group);
	number(out, "slot", inode->column);
	FIELD(*inode, generation);
	show_policy(out, &inode->policy);
	if (inode->next_cookie) {
		FIELD(*inode, next_cookie);
		FIELD(*inode, next_child);
		FIELD(*inode, children_end);
		FIELD(*inode, outdated_copies);
	}
}

static void show_extent(FILE *out, const struct extent *extent)
{
	FIELD(*extent, logical);
	address(out, "start", extent->start);
	FIELD(*extent, length);
	FIELD(*extent, chunk);
	FIELD(*extent, stride);
	FIELD(*extent, phase);
	FIELD(*extent, tail);
	FIELD(*extent, unwritten);
	FIELD(*extent, copy);
}

static void show_owner(FILE *out, const struct owner_record *owner)
{
	FIELD(*owner, inode);
	show_extent(out, &owner->extent);
}

static void show_entry(FILE *out, const struct entry_record *entry)
{
	FIELD(*entry, inode);
	FIELD(*entry, type);
	text(out, "name", entry->name);
}

static void show_name(FILE *out, const struct name_record *name)
{
	FIELD(*name, cookie);
}

static void show_xattr(FILE *out, const struct xattr_record *xattr)
{
	FIELD(*xattr, value_length);
	text(out, "name", xattr->name);
}

static void show_group(FILE *out, const struct group_record *group)
{
	FIELD(*group, unit_blocks);
	FIELD(*group, width);
	FIELD(*group, members);
	for (unsigned lane = 0; lane < group->lanes; lane++)
		(void)fprintf(out, "%s%u", lane ? "," : " devices=", group->devices[lane]);
}

static void show_intent(FILE *out, const struct intent_record *intent)
{
	number(out, "blocks", intent->count);
}

static void show_need(FILE *out, const struct need_record *need)
{
	FIELD(*need, blocks);
}

static void show_lost(FILE *out, const struct lost_record *lost)
{
	FIELD(*lost, first);
	FIELD(*lost, end);
}

static void show_scrub(FILE *out, const struct scrub_record *scrub)
{
	FIELD(*scrub, number);
	FIELD(*scrub, last.time);
	FIELD(*scrub, last.read_bytes);
	FIELD(*scrub, last.damaged_bytes);
	FIELD(*scrub, last.unverified_bytes);
	FIELD(*scrub, last.metadata_damage);
	FIELD(*scrub, current.time);
	FIELD(*scrub, current.read_bytes);
	FIELD(*scrub, overflow);
	FIELD(*scrub, next_node);
	FIELD(*scrub, nodes_done);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (scrub->blocks[device])
			address(out, "next", address_of(device, scrub->blocks[device]));
}

static void show_damage(FILE *out, const struct damage_record *damage)
{
	FIELD(*damage, time);
	FIELD(*damage, scrub);
	FIELD(*damage, device);
	for (unsigned index = 0; index < damage->count; index++)
		(void)fprintf(out, "%s%" PRIu64 "-%" PRIu64, index ? "," : " blocks=", damage->ranges[index].first,
			      damage->ranges[index].end - 1);
	text(out, "path", damage->path);
}

static void show_column(FILE *out, const struct column_record *column)
{
	FIELD(*column, inode);
}

static void show_band(FILE *out, const struct band_record *band)
{
	address(out, "start", band->start);
	FIELD(*band, length);
}

static void show_sums(FILE *out, const struct sums_record *sums)
{
	unsigned present = 0;
	for (unsigned index = 0; index < SUMS_BLOCKS; index++)
		present += sums->sums[index] != 0;
	number(out, "present", present);
}

static void show_visits(FILE *out, const struct visits_record *visits)
{
	FIELD(*visits, count);
	for (const struct visit *visit = visits->visits; visit < visits->visits + visits->count; visit++)
		(void)fprintf(out, "%s%" PRIu64 ":%" PRIu64 "+%u", visit == visits->visits ? " blocks=" : ",",
			      visit->inode, visit->first, visit->blocks);
}

static void show_learning(FILE *out, const struct learning_record *learning)
{
	FIELD(*learning, visits);
	FIELD(*learning, studied);
	FIELD(*learning, moves);
	FIELD(*learning, day);
	FIELD(*learning, day_blocks);
}

static void show_move(FILE *out, const struct move_record *move)
{
	FIELD(*move, kind);
	FIELD(*move, finished);
	FIELD(*move, files);
	FIELD(*move, unit_blocks);
	FIELD(*move, occurrences);
	FIELD(*move, time);
	FIELD(*move, inode);
	FIELD(*move, moved_blocks);
	FIELD(*move, before_ns);
	FIELD(*move, after_ns);
}

/* Each says whether the item made sense. */
#define DESCRIBER(codec, type)                                           \
	static bool describe_##codec(FILE *out, const struct item *item) \
	{                                                                \
		struct type record;                                      \
		if (codec##_decode(&record, item))                       \
			return false;                                    \
		show_##codec(out, &record);                              \
		return true;                                             \
	}

DESCRIBER(volume, volume_record)
DESCRIBER(region, region_record)
DESCRIBER(inode, inode_record)
DESCRIBER(extent, extent)
DESCRIBER(owner, owner_record)
DESCRIBER(entry, entry_record)
DESCRIBER(name, name_record)
DESCRIBER(xattr, xattr_record)
DESCRIBER(group, group_record)
DESCRIBER(column, column_record)
DESCRIBER(band, band_record)
DESCRIBER(sums, sums_record)
DESCRIBER(visits, visits_record)
DESCRIBER(learning, learning_record)
DESCRIBER(move, move_record)
DESCRIBER(intent, intent_record)
DESCRIBER(need, need_record)
DESCRIBER(lost, lost_record)
DESCRIBER(scrub, scrub_record)
DESCRIBER(damage, damage_record)

static bool describe_bytes(FILE *out, const struct item *item)
{
	number(out, "bytes", item->length);
	return true;
}

static bool describe_xattr_piece(FILE *out, const struct item *item)
{
	return (item->key.low % XATTR_PIECES ? describe_bytes : describe_xattr)(out, item);
}

static const struct {
	const char *word;
	bool (*describe)(FILE *, const struct item *);
} item_types[UINT8_MAX + 1] = {
	[ITEM_VOLUME] = {"volume", describe_volume},	[ITEM_REGION] = {"region", describe_region},
	[ITEM_ORPHAN] = {"orphan", describe_bytes},	[ITEM_TRUNCATE] = {"truncate", describe_bytes},
	[ITEM_INODE] = {"inode", describe_inode},	[ITEM_SYMLINK] = {"symlink", describe_bytes},
	[ITEM_XATTR] = {"xattr", describe_xattr_piece}, [ITEM_EXTENT] = {"extent", describe_extent},
	[ITEM_ENTRY] = {"entry", describe_entry},	[ITEM_NAME] = {"name", describe_name},
	[ITEM_GROUP] = {"group", describe_group},	[ITEM_COLUMN] = {"group-slot", describe_column},
	[ITEM_BAND] = {"band", describe_band},		[ITEM_INLINE] = {"inline", describe_bytes},
	[ITEM_OWNER] = {"owner", describe_owner},	[ITEM_SUMS] = {"sums", describe_sums},
	[ITEM_VISITS] = {"visits", describe_visits},	[ITEM_LEARNING] = {"learning", describe_learning},
	[ITEM_MOVE] = {"move", describe_move},		[ITEM_INTENT] = {"intent", describe_intent},
	[ITEM_LOST] = {"lost", describe_lost},		[ITEM_SCRUB] = {"scrub", describe_scrub},
	[ITEM_DAMAGE] = {"damage", describe_damage},	[ITEM_NEED] = {"need", describe_need},
};

void describe_item(FILE *out, const struct item *item)
{
	enum item_type type = key_type(item->key);
	(void)fputs(item_types[type].word ? item_types[type].word : "unknown", out);
	number(out, "id", key_id(item->key));
	number(out, "offset", item->key.low);
	if (!item_types[type].word || !item_types[type].describe(out, item))
		(void)fprintf(out, " type=%#x bytes=%u damaged=1", type, item->length);
	(void)fputc('\n', out);
}
