/* Fetching for the patterns that take in more than one file. All of these may sleep. */
#pragma once

#include "read/readahead.h"

/* False if the file is not read together with other members of its stripe group. */
bool follow_rows(struct readahead *readahead, struct file *file, struct read_stream *stream, uint64_t limit,
		 enum queue_class class);

/* The stream has just begun, at the start of a large file. Never sleeps. */
void follow_series_start(struct readahead *readahead, struct read_stream *stream);
/* All that the stream is expected to read of its file is fetched. */
void follow_series(struct readahead *readahead, const struct read_stream *stream, enum queue_class class);

void follow_small_file(struct readahead *readahead, struct file *file, const struct demand *demand,
		       enum queue_class class);
