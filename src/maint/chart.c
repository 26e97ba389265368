#include "maint/chart.h"

#include "format/backup.h"
#include "store/zones.h"

/*
 * A short extent with no stride is assumed to belong to a plain file, to avoid reading the inode of every small file.
 */
#define LOOKUP_BLOCKS_MIN BLOCKS_IN(256 * KIB)

enum { EXTENTS_PER_STEP = 16384 };

static void paint(struct chart *chart, const struct extent *extent, enum chart_kind kind, uint64_t owner)
{
	uint64_t base = address_of(chart->job.device, chart->first_block);
	uint64_t end = extent->length ? extent_address(extent, extent->length - 1) + 1 : 0;
	for (uint64_t index = (MAX(extent->start, base) - base) / chart->cell_blocks; index < chart->cell_count;
	     index++) {
		struct chart_cell *cell = &chart->cells[index];
		uint64_t start = base + index * chart->cell_blocks;
		if (start >= end)
			break;
		uint64_t blocks =
			extent_blocks_below(extent, start + chart->cell_blocks) - extent_blocks_below(extent, start);
		cell->blocks[kind] += blocks;
		if (blocks > cell->main_blocks) {
			cell->main_blocks = blocks;
			cell->main_owner = owner;
		}
	}
}

static void paint_metadata(struct chart *chart, uint64_t block, uint64_t blocks)
{
	paint(chart, &(struct extent){.start = address_of(chart->job.device, block), .length = (uint32_t)blocks},
	      CHART_METADATA, 0);
}

static int paint_file(struct chart *chart, struct fs *fs, const struct rmap_record *rmap)
{
	struct inode *inode;
	bool looks_up = rmap->extent.chunk || rmap->extent.length >= LOOKUP_BLOCKS_MIN;
	int result = looks_up ? inode_get(&fs->meta, rmap->inode, &inode) : -ESTALE;
	if (result && result != -ESTALE)
		return result;
	uint64_t group = result ? 0 : inode->record.group;
	if (result == 0)
		inode_put(&fs->meta, inode);
	enum chart_kind kind = group ? CHART_GROUPS : CHART_FILES;
	paint(chart, &rmap->extent, rmap->inode == chart->job.subject ? CHART_CHOSEN : kind,
	      group ? group : rmap->inode);
	return 0;
}

static int chart_step(struct job *job)
{
	struct chart *chart = CONTAINER_OF(job, struct chart, job);
	uint64_t end = address_of(job->device, chart->first_block + chart->cell_count * chart->cell_blocks);
	for (unsigned count = 0; count < EXTENTS_PER_STEP; count++) {
		struct rmap_record rmap;
		int result = space_next_rmap(&job->fs->space, address_of(job->device, job->done_blocks), end, &rmap);
		result = result ? result : paint_file(chart, job->fs, &rmap);
		if (result)
			return result == -ENOENT ? 0 : result;
		job->done_blocks = address_block(rmap.extent.start) + 1;
	}
	return JOB_MORE;
}

struct job *chart_start(struct fs *fs, unsigned device, uint64_t first_block, uint64_t end_block, uint64_t cell_blocks)
{
	static const struct job_type type = {"map", chart_step, .read_only = true, .needs_watcher = true};
	uint64_t cell_count = divide_up(end_block - first_block, cell_blocks), first, end;
	struct chart *chart = job_create(fs, &type, sizeof(*chart) + cell_count * sizeof(*chart->cells));
	chart->first_block = first_block;
	chart->cell_blocks = cell_blocks;
	chart->cell_count = cell_count;
	chart->job.device = device;
	chart->job.total_blocks = pool_device_blocks(fs->pool, device);
	/* No extent crosses into another region. */
	chart->job.done_blocks = round_down(first_block, REGION_BLOCKS);
	paint_metadata(chart, 0, label_first_free_block(&fs->pool->label));
	paint_metadata(chart, chart->job.total_blocks - 1, 1);
	EACH_BACKUP_AREA (area, pool_member_record(fs->pool, device)->backup_areas)
		paint_metadata(chart, backup_area_block(area), BACKUP_AREA_BLOCKS);
	for (uint32_t zone = 0; store_zone_blocks(&fs->store, device, zone, &first, &end); zone++)
		paint_metadata(chart, first, end - first);
	return &chart->job;
}
