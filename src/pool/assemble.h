/*
 * Assembling a pool from given disks: checks that they belong together, and finds the newest checkpoint. Nothing is
 * written.
 */
#pragma once

#include "pool/pool.h"

struct assembly {
	bool degraded;		/* members may be missing, if a mirror is present */
	bool ssds_are_optional; /* SSDs may be missing, if every hard disk is here */
	bool forgiving;		/* for fsck: accept damaged stamps, and a backup label where the first is wiped */

	/* Results. The caller frees `checkpoint` and `image`, even after a failure. */
	struct checkpoint checkpoint;
	struct bytes image; /* the checkpoint's bytes */
	const char *source; /* the name of the disk that it came from */
	unsigned source_device;
};

/* Makes the disks, in any order, the members of an empty pool. After a failure the pool is still empty. */
MUST_USE int pool_assemble(struct pool *pool, struct disk **disks, unsigned count, struct assembly *assembly,
			   struct error *error);
void pool_free(struct pool *pool, bool close_disks); /* waits for what is queued */
