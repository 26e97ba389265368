#include "pool/search.h"

#include "format/backup.h"
#include "pool/labels.h"
#include "pool/members.h"

#include <uuid/uuid.h>

/* The areas; a last label for each of them, for each member of a checkpoint and for the disk itself. */
enum { SIGHTINGS_MAX = 2 * BACKUP_AREAS + DEVICES_MAX + 1 };

struct sighting {
	uint64_t block;
	struct label label;
	unsigned areas; /* that the label claims */
};

struct label_search {
	struct queue *queue;
	uint8_t *buffer;
	struct sighting seen[SIGHTINGS_MAX];
	unsigned count;
	bool has_stamp;
	uint8_t stamped[UUID_BYTES]; /* the member whose stamp lies at the start */
};

static bool read_block(struct label_search *search, uint64_t block)
{
	return block < search->queue->disk->blocks &&
	       !queue_transfer(search->queue, QUEUE_SHORT, DISK_READ, block, 1, search->buffer);
}

/* Looks for the last label of a member with so many blocks. That of a partition at a disk's end has fewer. */
static void look_at_end(struct label_search *search, uint64_t blocks)
{
	struct sighting new = {blocks - 1};
	for (unsigned index = 0; index < search->count; index++)
		if (search->seen[index].block == new.block)
			return;
	if (read_block(search, new.block) && !label_decode(&new.label, search->buffer) && new.label.blocks == blocks)
		search->seen[search->count++] = new;
}

static void look_at_area(struct label_search *search, unsigned area)
{
	struct sighting new = {backup_area_block(area)};
	if (!read_block(search, new.block) || backup_label_decode(&new.label, area, &new.areas, search->buffer))
		return;
	look_at_end(search, new.label.blocks);
	search->seen[search->count++] = new;
}

/* A member with no backup area may have been copied to a larger disk. Its own checkpoint then says where it ends. */
static void look_at_recorded_ends(struct label_search *search)
{
	uint64_t blocks[DEVICES_MAX];
	unsigned count = read_block(search, SLOTS_BLOCK) ? checkpoint_guess_sizes(search->buffer, blocks) : 0;
	for (unsigned device = 0; device < count; device++)
		look_at_end(search, blocks[device]);
}

static void look_at_stamp(struct label_search *search)
{
	search->has_stamp =
		read_block(search, STAMP_BLOCK) && !stamp_decode(search->buffer, &(struct stamp){0}, search->buffer);
	memcpy(search->stamped, search->buffer, UUID_BYTES);
}

static bool same_member(const struct sighting *one, const struct sighting *other)
{
	return !memcmp(one->label.member, other->label.member, UUID_BYTES) &&
	       !memcmp(one->label.volume, other->label.volume, UUID_BYTES);
}

static bool claims(const struct sighting *sighting, uint64_t block)
{
	return block == sighting->label.blocks - 1 || sighting->areas & backup_areas_within(block, block + 1);
}

static bool is_superseded(const struct label_search *search, const struct sighting *sighting)
{
	const struct sighting *end = search->seen + search->count;
	for (const struct sighting *own = search->seen; own < end; own++)
		for (const struct sighting *other = search->seen; other < end; other++)
			if (same_member(own, sighting) && !same_member(other, sighting) && claims(own, other->block))
				return true;
	return search->has_stamp && memcmp(search->stamped, sighting->label.member, UUID_BYTES) != 0;
}

static int refuse_both(const struct disk *disk, const struct sighting *one, const struct sighting *other,
		       struct error *error)
{
	char uuids[2][UUID_STR_LEN];
	uuid_unparse_lower(label_uuid(&one->label), uuids[0]);
	uuid_unparse_lower(label_uuid(&other->label), uuids[1]);
	return error_set(error, -ENOTUNIQ,
			 "%.200s has lost its first label, and holds traces of two volumes, %s and %s; give "
			 "fsck.platterfs the later one as UUID=, before the device",
			 disk->name, uuids[0], uuids[1]);
}

/* Of one member's labels the largest counts, since a power cut may have come while it grew. */
static int choose(const struct label_search *search, const uint8_t *uuid, struct label *label, struct error *error)
{
	const struct sighting *end = search->seen + search->count, *chosen = NULL;
	bool any_stands = false;
	for (const struct sighting *each = search->seen; each < end; each++)
		any_stands |= !is_superseded(search, each);
	for (const struct sighting *each = search->seen; each < end; each++) {
		if ((uuid && memcmp(uuid, label_uuid(&each->label), UUID_BYTES) != 0) ||
		    (is_superseded(search, each) && (any_stands || search->has_stamp)))
			continue;
		if (chosen && !same_member(chosen, each))
			return refuse_both(search->queue->disk, chosen, each, error);
		chosen = chosen && chosen->label.blocks >= each->label.blocks ? chosen : each;
	}
	if (chosen)
		*label = chosen->label;
	return chosen ? 0 : -EMEDIUMTYPE;
}

int label_search(struct queue *queue, const uint8_t *uuid, struct label *label, struct error *error)
{
	struct label_search *search = allocate(sizeof *search);
	search->queue = queue;
	search->buffer = memset(allocate_aligned(BLOCK_BYTES), 0, BLOCK_BYTES);
	look_at_end(search, queue->disk->blocks);
	for (unsigned area = 0; area < BACKUP_AREAS; area++)
		look_at_area(search, area);
	if (!search->count)
		look_at_recorded_ends(search);
	if (search->count)
		look_at_stamp(search);
	int result = choose(search, uuid, label, error);
	free(search->buffer);
	free(search);
	return result;
}

/* An area that the member lacks holds file data, so a checkpoint counts only if it says that it lies here. */
int checkpoint_search(struct queue *queue, const struct label *label, struct checkpoint *checkpoint)
{
	*checkpoint = (struct checkpoint){0};
	EACH_BACKUP_AREA (area, backup_areas_possible(label, label->blocks)) {
		struct checkpoint found = {0};
		const struct member_record *record = &found.members[label->device];
		if (!checkpoint_read(queue, label, backup_checkpoint_block(area), &found) &&
		    member_has_label(record, label) && record->backup_areas >> area & 1)
			checkpoint_keep_newer(checkpoint, &found);
		else
			checkpoint_free(&found);
	}
	return checkpoint->zones ? 0 : -EUCLEAN;
}
