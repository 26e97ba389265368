/* Assembling a pool from given disks: which of them belong to it, and which checkpoint counts. It writes nothing. */
#pragma once

#include "pool/pool.h"

struct assembly {
	bool degraded;	  /* members may be missing, if a mirror is present */
	bool spares_ssds; /* so may SSDs, if every hard disk is here */
	bool forgiving;	  /* accept damaged stamps, and the copy of a label */

	/* The newest checkpoint. The first two are the caller's to free, even after a failure. */
	struct checkpoint checkpoint;
	struct bytes image; /* as its slot holds it */
	const char *source; /* the name of the disk that it came from */
	unsigned source_device;
};

/* A pool with no members. `sched` stays the caller's. */
struct pool *pool_create(struct runtime *runtime, const struct sched_settings *sched, pool_stop_fn *stop, void *owner);
/* Makes the disks, in any order, the members of a new pool. After a failure it has none. */
MUST_USE int pool_assemble(struct pool *pool, struct disk **disks, unsigned count, struct assembly *assembly,
			   struct error *error);
void pool_free(struct pool *pool, bool close_disks); /* waits for what is queued */
