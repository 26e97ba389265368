#include "pool/backups.h"

#include "pool/blame.h"
#include "pool/labels.h"

unsigned pool_backup_areas(const struct pool *pool, unsigned device)
{
	unsigned areas = 0;
	EACH_BACKUP_AREA (area, pool->members[device].record.backup_areas)
		if (pool_good_blocks(pool, device, backup_area_block(area), BACKUP_AREA_BLOCKS) == BACKUP_AREA_BLOCKS)
			areas |= 1U << area;
	return areas;
}

void pool_add_backup_area(struct pool *pool, unsigned device, unsigned area)
{
	pool->members[device].record.backup_areas |= (uint8_t)(1U << area);
}

/* If the whole member is at fault, the caller's next write or flush finds that out. */
static void blame_area(struct pool *pool, unsigned device, unsigned area)
{
	pool_blame_blocks(pool, device, backup_area_block(area), BACKUP_AREA_BLOCKS,
			  "a backup of its label and checkpoint");
}

void pool_write_backup_labels(struct pool *pool, const struct label *label, unsigned areas, bool fresh)
{
	uint8_t block[BLOCK_BYTES];
	EACH_BACKUP_AREA (area, areas) {
		struct queue *queue = pool_queue(pool, label->device);
		backup_label_encode(label, area, areas | pool->members[label->device].record.backup_areas, block);
		if (blocks_write(queue, backup_area_block(area), fresh ? BACKUP_START_BLOCKS : 1, block))
			blame_area(pool, label->device, area);
	}
}

/* A checkpoint that is too large for an area leaves zeros there, so that the one before it does not pass for it. */
void pool_write_backup_checkpoints(struct pool *pool, const struct bytes *image, uint64_t devices)
{
	bool fits = BLOCKS_IN(image->length) <= BACKUP_CHECKPOINT_BLOCKS;
	size_t length = fits ? image->length : BLOCK_BYTES;
	uint8_t *bytes = allocate_aligned(length);
	if (fits)
		memcpy(bytes, image->data, length);
	else
		memset(bytes, 0, length);
	struct transfers writes[BACKUP_AREAS];
	for (unsigned area = 0; area < BACKUP_AREAS; area++)
		writes[area] =
			(struct transfers){.runtime = pool->runtime, .class = QUEUE_LONG, .stream = STREAM_METADATA};
	EACH_DEVICE (device, devices) {
		unsigned areas = pool_backup_areas(pool, device);
		EACH_BACKUP_AREA (area, areas)
			transfers_add(&writes[area], pool_queue(pool, device), DISK_WRITE,
				      backup_checkpoint_block(area), BLOCKS_IN(length), bytes);
	}
	for (unsigned area = 0; area < BACKUP_AREAS; area++) {
		uint64_t failed = transfers_wait(&writes[area]) ? writes[area].failed_devices : 0;
		EACH_DEVICE (device, failed)
			blame_area(pool, device, area);
	}
	/* These few far seeks would mislead the pacer, for which they are often the first writes of a mount. */
	EACH_DEVICE (device, devices) {
		if (pool_queue(pool, device) && pool_backup_areas(pool, device))
			pacer_discount_writes(&pool_queue(pool, device)->sched.pacer);
	}
	free(bytes);
}

int pool_erase_backup_checkpoints(struct pool *pool, unsigned device)
{
	if (!pool_backup_areas(pool, device))
		return 0;
	pool_write_backup_checkpoints(pool, &(struct bytes){(uint8_t[BLOCK_BYTES]){0}, BLOCK_BYTES},
				      UINT64_C(1) << device);
	return queue_transfer(pool_queue(pool, device), QUEUE_SHORT, DISK_FLUSH, 0, 0, NULL);
}
