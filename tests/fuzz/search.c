/*
 * The blocks that the search for a lost label reads are edited, with or without valid checksums. Whatever it finds must
 * fit the place where it lay.
 */
#include "fuzz.h"

#include "../unit/tamper.h"
#include "format/backup.h"
#include "pool/labels.h"
#include "pool/search.h"

/* Which block, where in it, a byte, and what to do. */
enum { EDIT_BYTES = 5, EDITS_MAX = 24, LABELS = 4, EDITED_BYTES = 1536 };

static struct machine *original;

static void edit(struct medium *medium, const uint8_t data[EDIT_BYTES])
{
	const uint64_t places[] = {
		0,	     medium->blocks - 1,	 backup_area_block(0),	     backup_area_block(1),
		SLOTS_BLOCK, backup_checkpoint_block(0), backup_checkpoint_block(1), STAMP_BLOCK};
	uint8_t block[BLOCK_BYTES];
	size_t index = data[0] % COUNT_OF(places);
	medium_peek(medium, places[index], block);
	block[load_u16(data, 1) % EDITED_BYTES] = data[3];
	if (data[4] % 8 == 0)
		memset(block, 0, sizeof block);
	else if (data[4] % 8 == 1)
		medium_peek(medium, places[data[3] % COUNT_OF(places)], block);
	else if (data[4] % 8 > 2 && index < LABELS)
		store_u64(block, 8, checksum_of(block + 16, BLOCK_BYTES - 16, 0));
	else if (data[4] % 8 > 2)
		store_u64(block, 0, checksum_of(block + 8, CLAMP(load_u32(block, 12), 8, BLOCK_BYTES) - 8, 0));
	medium_poke(medium, places[index], block);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	static const struct sched_settings sched = SCHED_SETTINGS_DEFAULT;
	if (!original) {
		original = machine_create((struct plan){.disk_bytes = 2 * GIB});
		machine_format(original);
	}
	struct medium *medium = medium_copy(original->media[0], 0);
	for (size_t index = 0; index < MIN(length / EDIT_BYTES, (size_t)EDITS_MAX); index++)
		edit(medium, data + index * EDIT_BYTES);
	uint8_t first[BLOCK_BYTES];
	struct label label;
	medium_peek(medium, 0, first);
	ASSERT(!label_is_wiped(first) || label_decode(&label, first));

	struct disk *disk = medium_open(medium, original->runtime);
	struct queue *queue = queue_start(original->runtime, disk, &sched);
	struct checkpoint checkpoint;
	int result = label_search(queue, NULL, &label, &original->error);
	ASSERT(!result || result == -EMEDIUMTYPE || result == -ENOTUNIQ);
	if (!result)
		ASSERT(label_is_at(queue, disk->blocks - 1, &label) ||
		       backup_label_is_at(queue, 0, &label, label.blocks) ||
		       backup_label_is_at(queue, 1, &label, label.blocks));
	if (!result && label.blocks <= disk->blocks && !checkpoint_search(queue, &label, &checkpoint)) {
		ASSERT(!memcmp(checkpoint.members[label.device].member, label.member, UUID_BYTES));
		checkpoint_free(&checkpoint);
	}
	queue_stop(queue);
	disk->close(disk);
	medium_free(medium);
	return 0;
}
