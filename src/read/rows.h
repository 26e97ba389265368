/*
 * The striped pattern. The members of a stripe group, or the sections of an interleaved file, are the columns of a
 * table that lies on the disk row by row. Readers who go through its rows are read ahead for in that order, so that the
 * disk sees one sequential stream for each place at which they read, whichever threads and columns take part.
 *
 * A position counts blocks in the table's order. A cell is one column's part of a row. Pure; all sizes are in blocks.
 */
#pragma once

#include "base/bitmap.h"
#include "base/runtime.h"
#include "format/items.h"
#include "read/stream.h"

enum { ROW_STREAMS_KEPT = 128, ROW_READERS_KEPT = 251 };

struct row_shape {
	uint64_t owner; /* the number of the group, or of the interleaved file */
	uint64_t width;
	uint64_t cell; /* a stripe unit, or several if they are too small to fetch one by one */
	bool of_files; /* the columns are the members of a group */
};

static inline uint64_t row_blocks(const struct row_shape *shape)
{
	return shape->width * shape->cell;
}

/* `offset` counts from the column's start. */
static inline uint64_t row_position(const struct row_shape *shape, uint64_t column, uint64_t offset)
{
	return offset / shape->cell * row_blocks(shape) + column * shape->cell + offset % shape->cell;
}

struct row_stream {
	struct row_shape shape;		 /* its owner is 0 if the entry is free */
	uint64_t start, next;		 /* the positions that its readers have reached */
	uint64_t ahead;			 /* the end of the window */
	uint64_t horizon;		 /* the window must not pass this: there is no sign that the readers will */
	uint64_t presumed_end;		 /* until `next` is here, columns are fetched that nobody has read yet */
	uint64_t columns;		 /* how many were last fetched */
	uint64_t read_blocks;		 /* by its readers */
	uint64_t passed_over;		 /* what `thread` has read elsewhere in the table since */
	uint64_t id;			 /* for the scheduler */
	struct run_key key;		 /* whose debt its waste is */
	uint64_t last_inode, last_block; /* what it fetched last */
	nanos last_read;
	uint32_t thread; /* the last to read it */
	bool ended;	 /* then it only marks where others' windows stop */
	bool stopped;	 /* its window has reached another stream's start */
	/* A bit for each column that was read since `next` passed `seen_from`, and in the stretch before. */
	uint64_t seen_from, seen[2][GROUP_WIDTH_MAX / 64];
};

/* A thread's latest turn: its reads of one column, between those of others. */
struct row_reader {
	uint32_t thread;
	uint64_t owner, column;
	uint64_t entered, blocks; /* the offset at which the turn began, and how much it has read */
	bool across;		  /* it came from the same offset in a column just before this one */
	unsigned misses;	  /* reads in a row of which nothing was cached */
};

/* Zero is no history. */
struct rows {
	struct mutex turn; /* readers who lack the memory for their next row queue here */
	unsigned waiting;  /* for a turn, or for the memory */
	size_t taken;
	struct row_stream streams[ROW_STREAMS_KEPT];
	struct row_reader readers[ROW_READERS_KEPT];
};

#define ROW_STREAMS_EACH(stream, rows, number)                                                                \
	for (struct row_stream *stream = (rows)->streams; stream < (rows)->streams + (rows)->taken; stream++) \
		if (stream->shape.owner != (number) || stream->ended) {                                       \
		} else

void rows_forget(struct rows *rows); /* readers may be waiting */

/* Whether a read of the column at that offset shows that the thread crosses a row, or takes it to the next. */
bool rows_begins_row(const struct rows *rows, const struct row_shape *shape, uint32_t thread, uint64_t column,
		     struct block_range offsets);
const struct row_reader *rows_note_turn(struct rows *rows, const struct row_shape *shape, uint32_t thread,
					uint64_t column, struct block_range offsets, bool missed);

/* How far apart two columns may be read, in a column's blocks, and still count as read together. */
uint64_t rows_reach(const struct row_shape *shape, struct costs costs, uint64_t budget);
/*
 * The stream whose window holds the position, or else ends or begins within `slack` of it; or NULL. The position may
 * lie up to `trail` behind the stream's readers.
 */
struct row_stream *rows_find(struct rows *rows, uint64_t owner, uint64_t position, uint64_t slack, uint64_t trail);
struct row_stream *rows_oldest(struct rows *rows); /* the entry for a new stream */

/* Notes a read of so many blocks, within one cell. A column is forgotten after one to two stretches of `reach`. */
void rows_advance(struct row_stream *stream, uint64_t position, uint64_t blocks, uint64_t reach);
/* Lets the window go on to the end of the row that holds `position`, and further if the readers have a good record. */
void rows_expect(struct row_stream *stream, uint64_t position, bool trusted);

static inline bool rows_has_seen(const struct row_stream *stream, uint64_t column)
{
	return bitmap_test(stream->seen[0], column) || bitmap_test(stream->seen[1], column);
}

uint64_t rows_active_columns(const struct rows *rows, nanos now); /* of all streams that need memory */

/*
 * Where the window should end now; `ahead` while enough of it is left. `budget` is the memory for all readahead, and
 * `others` counts the plain streams that share it. Sets `stopped`.
 */
uint64_t rows_window_end(struct rows *rows, struct row_stream *stream, struct costs costs, uint64_t budget,
			 uint64_t others);
