/* A job that sums up what lies where on a device, in cells of equal size, for `platterfs map`. It names no files. */
#pragma once

#include "maint/job.h"

enum chart_kind { CHART_FILES, CHART_GROUPS, CHART_CHOSEN, CHART_METADATA, CHART_KINDS };

struct chart_cell {
	uint64_t blocks[CHART_KINDS];
	/* The file or group with the largest extent in the cell, and how many blocks of the cell that extent has. */
	uint64_t main_owner, main_blocks;
};

/* The job's next step starts at the block `done_blocks`. Its `subject` is the file that counts as CHART_CHOSEN. */
struct chart {
	struct job job;
	uint64_t first_block, cell_blocks, cell_count;
	struct chart_cell cells[];
};

/* The range is not empty. The last cell may reach beyond it. */
struct job *chart_start(struct fs *fs, unsigned device, uint64_t first_block, uint64_t end_block, uint64_t cell_blocks);
