/* The I/O for the patterns that span several files. These functions may sleep, unless marked. */
#pragma once

#include "read/readahead.h"
#include "read/rows.h"

/* The row stream that the read belongs to, or NULL. Never sleeps. */
const struct row_stream *follow_rows_find(struct readahead *readahead, struct file *file, const struct demand *demand);
/*
 * Call this before the read is queued: it may wait for other readers of the same table. If it returns true, end the
 * turn once the read and its readahead are queued.
 */
bool follow_rows_take_turn(struct readahead *readahead, struct file *file, const struct demand *demand);
void follow_rows_end_turn(struct readahead *readahead); /* never sleeps */
/*
 * Reads ahead for the file's stripe group, or for its sections. False if the read is not part of reading whole rows.
 * `limit` comes from stream_window_limit, and `trusted` from the forecast.
 */
bool follow_rows(struct readahead *readahead, struct file *file, const struct demand *demand, uint64_t limit,
		 bool trusted, enum queue_class class);
void follow_rows_close(struct readahead *readahead, struct file *file); /* never sleeps */

/* Notes that a stream has begun at the start of a large file. Never sleeps. */
void follow_series_start(struct readahead *readahead, struct read_stream *stream);
/* Reads the start of the next file. Call it once all that this stream is expected to read is fetched. */
void follow_series(struct readahead *readahead, const struct read_stream *stream, enum queue_class class);

void follow_small_file(struct readahead *readahead, struct file *file, const struct demand *demand,
		       enum queue_class class);
