/* What lies where on a device, summed over cells of equal size, for drawing it. It names no files. */
#pragma once

#include "fs/fs.h"

enum chart_kind { CHART_FILES, CHART_GROUPS, CHART_CHOSEN, CHART_METADATA, CHART_KINDS };

struct chart_cell {
	uint64_t blocks[CHART_KINDS];
	/* The file or group with the largest extent in it, and how many blocks of the cell that has. */
	uint64_t main_owner, main_blocks;
};

struct chart {
	unsigned device;
	uint64_t first_block, cell_blocks;
	uint64_t chosen; /* an inode that is counted apart, or 0 */
	struct chart_cell *cells;
	uint64_t cell_count;
	uint64_t next_block; /* where the next step goes on */
};

/* The range is not empty. The last cell may reach beyond it. */
void chart_start(struct chart *chart, struct fs *fs, unsigned device, uint64_t first_block, uint64_t end_block,
		 uint64_t cell_blocks, uint64_t chosen);
MUST_USE int chart_step(struct chart *chart, struct fs *fs); /* returns 1 while there is more to do */
void chart_free(struct chart *chart);
