/* The I/O for the patterns that span several files. These functions may sleep, unless marked. */
#pragma once

#include "read/readahead.h"

/* Reads ahead for the file's stripe group. False if no other member is being read with this one. */
bool follow_rows(struct readahead *readahead, struct file *file, struct read_stream *stream, uint64_t limit,
		 enum queue_class class);

/* Notes that a stream has begun at the start of a large file. Never sleeps. */
void follow_series_start(struct readahead *readahead, struct read_stream *stream);
/* Reads the start of the next file. Call it once all that this stream is expected to read is fetched. */
void follow_series(struct readahead *readahead, const struct read_stream *stream, enum queue_class class);

void follow_small_file(struct readahead *readahead, struct file *file, const struct demand *demand,
		       enum queue_class class);
