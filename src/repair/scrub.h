/*
 * Scrub: reads all metadata and all written data of a mounted volume, straight from the disks and in their order, at
 * idle priority. That reading takes no locks, so what it finds is only a suspicion, which the verifier confirms.
 * On a writable volume it heals whatever has a good copy, and gives blocks that lack a checksum one.
 */
#pragma once

#include "fs/fs.h"
#include "write/move.h"

#define SCRUB_COUNTERS(X)                                                        \
	X(data_bytes, "file data read")                                          \
	X(metadata_bytes, "metadata read")                                       \
	X(damaged_bytes, "file data that is damaged")                            \
	X(healed_bytes, "bad copies of file data that were written anew")        \
	X(unhealed_bytes, "those that have a good copy, and stay bad")           \
	X(unprotected_bytes, "file data that was readable, and has no checksum") \
	X(protected_bytes, "file data that was given a checksum")                \
	X(released_bytes, "retired blocks that passed a test, and are in use again")

#define STREAM_SCRUB (UINT64_MAX - 8)

enum scrub_cause { SCRUB_MISMATCH, SCRUB_UNREADABLE, SCRUB_DEVICE_MISSING, SCRUB_METADATA };

struct file_damage {
	uint64_t inode, offset, bytes;
	unsigned device;
	enum scrub_cause cause;
};

/* Blocks that are bad in one copy, and good in another. */
struct bad_copy {
	struct file_damage where;
	unsigned copy;
	bool healed;
	struct move_result healing;
};

/* Blocks that could be read, and had no checksum to compare with. */
struct unverified {
	uint64_t inode, offset, bytes;
	bool protected; /* they have one now */
	bool differ;	/* their copies differ, and nothing tells which is right */
};

struct metadata_damage {
	/* "label", "stamp", "slot", "node", or "owners" for the reverse map of the region that starts at `block`. */
	const char *what;
	unsigned device;
	uint64_t block;
	bool healed;
};

struct scrub {
	struct fs *fs;
	struct scrub_counts {
		SCRUB_COUNTERS(COUNTER_FIELD)
	} counts;
	uint64_t total_bytes;	      /* of data and metadata, as estimated at the start */
	struct bytes files, metadata; /* what the last step found: file_damage and metadata_damage */
	struct bytes unverified, bad_copies;
	bool done;

	/* Only for the scrub whose progress is stored on the volume. */
	bool recorded;
	struct scrub_totals before; /* what earlier jobs had done of this scrub */
	uint64_t unhealed;
	nanos saved_at;

	bool members_done, nodes_done, retired_done;
	uint64_t next_retired; /* an address */
	uint32_t next_node;
	struct scrub_cursor {
		uint64_t block;	     /* all before it has been read */
		uint64_t rmaps_from; /* the extents that begin before this block have been loaded */
		struct bytes rmaps;  /* the loaded extents that are not fully read yet */
	} cursors[DEVICES_MAX];
};

struct scrub *scrub_start(struct fs *fs); /* from the beginning, and leaves no record of its progress */
/* Resumes the stored scrub, or starts a new stored one. If another job is running that, this is scrub_start. */
struct scrub *scrub_resume(struct fs *fs, bool restart);
void scrub_save(struct scrub *scrub); /* stores the progress, as steps also do periodically; may sleep */
void scrub_end(struct scrub *scrub);
void scrub_step(struct scrub *scrub); /* reads some megabytes */

/* One step of each kind. */
void scrub_members(struct scrub *scrub);
void scrub_nodes(struct scrub *scrub);
void scrub_retired(struct scrub *scrub);
void scrub_data(struct scrub *scrub);
