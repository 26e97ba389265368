#include "place/siblings.h"

#include "meta/directory.h"

#include <sys/stat.h>

/* So many of a directory's newest entries are examined. If none of them has blocks, so many of its oldest. */
enum { ENTRIES_SEARCHED = 32 };

static struct siblings *slot_of(struct placer *placer, const struct inode *inode)
{
	return &placer->siblings[hash_number(inode->record.parent) % DIRECTORY_CURSORS];
}

static struct siblings *siblings_of(struct placer *placer, const struct inode *inode)
{
	struct siblings *siblings = slot_of(placer, inode);
	return siblings->directory == inode->record.parent ? siblings : NULL;
}

static uint64_t large_blocks(const struct placer *placer)
{
	return costs_large_blocks(pool_costs(placer->meta->store->pool));
}

static bool is_large(const struct placer *placer, uint64_t blocks)
{
	return blocks > large_blocks(placer);
}

/* A pin, a stripe group or the learner may have put a file anywhere. */
static bool is_placed_freely(const struct inode *inode)
{
	const struct inode_record *record = &inode->record;
	return S_ISREG(record->mode) && !record->policy.has_device && !record->group &&
	       !(record->flags & INODE_LEARNED);
}

bool siblings_stay_together(const struct placer *placer, const struct inode *inode, uint64_t blocks)
{
	return inode->record.policy.layout == LAYOUT_TOGETHER ||
	       !is_large(placer, MAX(blocks, inode_size_blocks(inode)));
}

uint64_t devices_at_start(struct meta *meta, const struct inode *inode)
{
	uint64_t devices = 0;
	struct extent extent;
	EACH_COPY (copy, inode_maps(&inode->record) & policy_maps(&inode->record.policy))
		if (!extents_find(meta, inode->number, copy, 0, &extent) && address_device(extent.start) < DEVICES_MAX)
			devices |= UINT64_C(1) << address_device(extent.start);
	return devices;
}

/* The directory's disk is that of its newest file that must stay with its siblings, or else of its newest file. */
static void search_entries(struct placer *placer, uint64_t cookie, struct siblings *found)
{
	struct entry_record entry;
	bool stays = false;
	for (unsigned count = 0;
	     count < ENTRIES_SEARCHED && !directory_next(placer->meta, found->directory, &cookie, &entry); count++) {
		struct inode *inode;
		if (entry.type != S_IFREG >> 12 || inode_get(placer->meta, entry.inode, &inode))
			continue;
		uint64_t devices = is_placed_freely(inode) ? devices_at_start(placer->meta, inode) : 0;
		if (devices && (!stays || siblings_stay_together(placer, inode, 0))) {
			found->devices = devices;
			stays = siblings_stay_together(placer, inode, 0);
		}
		if (devices && inode_size_blocks(inode) > PACKED_FILE_BLOCKS)
			found->large = is_large(placer, inode_size_blocks(inode));
		inode_put(placer->meta, inode);
	}
}

void siblings_load(struct placer *placer, const struct inode *inode)
{
	struct siblings found = {inode->record.parent};
	struct inode *directory;
	if (placer->meta->store->pool->device_count == 1 || siblings_of(placer, inode) ||
	    inode_get(placer->meta, found.directory, &directory))
		return;
	uint64_t cookies = directory->record.next_cookie;
	uint64_t before_newest = cookies - MIN(cookies, ENTRIES_SEARCHED + 1);
	inode_put(placer->meta, directory);
	search_entries(placer, before_newest, &found);
	if (!found.devices && before_newest)
		search_entries(placer, 0, &found);
	if (!siblings_of(placer, inode) && found.directory == inode->record.parent)
		*slot_of(placer, inode) = found;
}

uint64_t siblings_devices(struct placer *placer, const struct inode *inode)
{
	const struct siblings *siblings = siblings_of(placer, inode);
	return siblings ? siblings->devices : 0;
}

unsigned siblings_find_device(struct placer *placer, const struct inode *inode)
{
	siblings_load(placer, inode);
	uint64_t own = devices_at_start(placer->meta, inode), shared = siblings_devices(placer, inode);
	return shared ? (unsigned)__builtin_ctzll(shared & own ? shared & own : shared) : ANY_DEVICE;
}

void siblings_change_devices(struct placer *placer, const struct inode *inode, uint64_t removed, unsigned added)
{
	struct siblings *siblings = siblings_of(placer, inode);
	if (siblings)
		siblings->devices = (siblings->devices & ~removed) | UINT64_C(1) << added;
}

bool siblings_await_size(struct placer *placer, const struct inode *inode)
{
	uint64_t size = inode_size_blocks(inode);
	return siblings_devices(placer, inode) && is_placed_freely(inode) && size > PACKED_FILE_BLOCKS &&
	       !is_large(placer, size) && inode->record.policy.layout != LAYOUT_TOGETHER;
}

uint64_t siblings_expect_size(struct placer *placer, const struct inode *inode, uint64_t size, bool open,
			      uint64_t blocks)
{
	struct siblings *siblings = siblings_of(placer, inode);
	if (!siblings || size <= PACKED_FILE_BLOCKS || !is_placed_freely(inode))
		return blocks;
	if (open && (siblings->large || (siblings->growing && siblings->growing != inode->number)))
		blocks = MAX(blocks, large_blocks(placer) + 1);
	siblings->growing = open ? inode->number : siblings->growing;
	siblings->large = is_large(placer, MAX(blocks, size));
	return blocks;
}

void siblings_note_size(struct placer *placer, const struct inode *inode)
{
	struct siblings *siblings = siblings_of(placer, inode);
	if (siblings && siblings->growing == inode->number)
		siblings->growing = 0;
	if (siblings && inode_size_blocks(inode) > PACKED_FILE_BLOCKS && is_placed_freely(inode))
		siblings->large = is_large(placer, inode_size_blocks(inode));
}
