/* Changes that have not reached the tree yet: the latest put or delete of each key. Zero is empty. */
#pragma once

#include "format/format.h"

struct change {
	struct map_node node;
	uint16_t length;
	bool deleted;
	uint8_t value[];
};

struct table {
	struct map changes;
	uint64_t memory_bytes;
	uint64_t put_bytes; /* the most that the tree can grow by */
};

void table_apply(struct table *table, const uint8_t *changes, size_t length);
const struct change *table_ceiling(const struct table *table, struct key key);
void table_clear(struct table *table);
