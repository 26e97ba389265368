/* What was read and written lately: a ring of visits, and a table of the busiest files. Zero is empty. */
#pragma once

#include "base/base.h"

enum { VISITS_KEPT = 8192, TRAFFIC_KEPT = 32 };

/* Reads of one file by one thread, in order and with none of another file between. */
struct visit {
	uint64_t inode, offset, bytes;
	uint32_t thread;
	nanos time;
};

/* Bytes moved lately, for the busiest files. A file that is not in the table has moved less than any that is. */
struct traffic {
	uint64_t inode, bytes_read, bytes_written;
	uint64_t weight;
};

struct history {
	struct visit visits[VISITS_KEPT]; /* visit n is at n % VISITS_KEPT */
	uint64_t visit_count;
	struct traffic traffic[TRAFFIC_KEPT];
};

void history_note_read(struct history *history, uint64_t inode, uint32_t thread, uint64_t offset, uint64_t bytes,
		       nanos now);
void history_note_write(struct history *history, uint64_t inode, uint64_t bytes);
