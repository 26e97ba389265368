#include "maint/chart.h"

#include "store/zones.h"

/* A short extent that is not strided counts as a plain file's: asking would read every small file's inode. */
#define ASKED_BLOCKS_MIN BLOCKS_IN(256 * KIB)

enum { OWNERS_PER_STEP = 16384 };

static void paint(struct chart *chart, const struct extent *extent, enum chart_kind kind, uint64_t owner)
{
	uint64_t last_block = extent->length ? address_block(extent_address(extent, extent->length - 1)) : 0;
	if (!extent->length || last_block < chart->first_block)
		return;
	uint64_t last = (last_block - chart->first_block) / chart->cell_blocks;
	for (uint64_t index =
		     (MAX(address_block(extent->start), chart->first_block) - chart->first_block) / chart->cell_blocks;
	     index <= last && index < chart->cell_count; index++) {
		struct chart_cell *cell = &chart->cells[index];
		uint64_t start = address_of(chart->device, chart->first_block + index * chart->cell_blocks);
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
	paint(chart, &(struct extent){.start = address_of(chart->device, block), .length = (uint32_t)blocks},
	      CHART_METADATA, 0);
}

void chart_start(struct chart *chart, struct fs *fs, unsigned device, uint64_t first_block, uint64_t end_block,
		 uint64_t cell_blocks, uint64_t chosen)
{
	uint64_t blocks = pool_device_blocks(fs->pool, device);
	*chart = (struct chart){
		.device = device, .first_block = first_block, .cell_blocks = cell_blocks, .chosen = chosen};
	chart->cell_count = divide_up(end_block - first_block, chart->cell_blocks);
	/* No extent crosses into another region. */
	chart->next_block = round_down(first_block, REGION_BLOCKS);
	chart->cells = allocate(chart->cell_count * sizeof(*chart->cells));
	paint_metadata(chart, 0, pool_first_free_block(fs->pool));
	paint_metadata(chart, blocks - 1, 1);
	uint64_t first, end;
	for (uint32_t zone = 0; store_zone_blocks(&fs->store, device, zone, &first, &end); zone++)
		paint_metadata(chart, first, end - first);
}

static int paint_owner(struct chart *chart, struct fs *fs, const struct owner_record *owner)
{
	struct inode *inode = NULL;
	bool ask = owner->extent.chunk || owner->extent.length >= ASKED_BLOCKS_MIN;
	int result = ask ? inode_get(&fs->meta, owner->inode, &inode) : 0;
	if (result && result != -ESTALE)
		return result;
	uint64_t group = ask && result == 0 ? inode->record.group : 0;
	if (result == 0)
		inode_put(&fs->meta, inode);
	enum chart_kind kind = group ? CHART_GROUPS : CHART_FILES;
	paint(chart, &owner->extent, owner->inode == chart->chosen ? CHART_CHOSEN : kind, group ? group : owner->inode);
	return 0;
}

int chart_step(struct chart *chart, struct fs *fs)
{
	for (unsigned count = 0; count < OWNERS_PER_STEP; count++) {
		struct owner_record owner;
		int result = space_next_owner(
			&fs->space, address_of(chart->device, chart->next_block),
			address_of(chart->device, chart->first_block + chart->cell_count * chart->cell_blocks), &owner);
		if (result == 0)
			result = paint_owner(chart, fs, &owner);
		if (result)
			return result == -ENOENT ? 0 : result;
		chart->next_block = address_block(owner.extent.start) + 1;
	}
	return 1;
}

void chart_free(struct chart *chart)
{
	free(chart->cells);
}
