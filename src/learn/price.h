/* For `platterfs stripe --dry-run`: what striping some files would cost and gain, by the drives' models. */
#pragma once

#include "learn/suggest.h"

struct price {
	uint64_t blocks; /* to move, of all copies */
	nanos time;	 /* of the disks, for that */
	bool fits;	 /* there is room to do it well; otherwise the times afterwards are those of now */
	struct read_times times;
};

/* `formed`: the files are this group already, so some of their blocks may be in place. May sleep. */
struct price price_stripe(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t unit_blocks, bool formed);
