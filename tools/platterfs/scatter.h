/* Trees whose small files lie apart, so that a walk seeks from one to the next. */
#pragma once

#include "moves.h"

/* Zero is none. */
struct scattering {
	struct list stretches; /* of the walk that need packing */
	uint64_t files, bytes;
	double read_seconds, packed_read_seconds;
};

/* The list is still in the order of the walk. Its volumes must outlive `found`. */
void scattering_find(struct scattering *found, struct file_list *list);
void scattering_repair(const struct scattering *found, struct moves *moves);
json_t *scattering_describe(const struct scattering *found);
void scattering_free(struct scattering *found);
