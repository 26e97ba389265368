#include "read/rows.h"

/* Threads that share out a row each skip the columns that the others take. */
enum { COLUMN_STEP_MAX = 16 };
/* The window as a multiple of what has been read; and its least size, in units of costs.seek_blocks. */
enum { GROWTH = 16, FIRST_WINDOW_SEEKS = 2 };
/* A program that computes after each row needs the next ones to be read meanwhile. */
enum { WINDOW_ROWS_MIN = 4 };

void rows_forget(struct rows *rows)
{
	rows->taken = 0;
	memset(rows->streams, 0, sizeof rows->streams);
	memset(rows->readers, 0, sizeof rows->readers);
}

/* A lookup of one small record in every column does not read the row. */
static bool crosses(const struct row_reader *reader, const struct row_shape *shape, uint64_t column, uint64_t offset)
{
	return column > reader->column && column - reader->column <= COLUMN_STEP_MAX &&
	       MAX(offset, reader->entered) - MIN(offset, reader->entered) <= KERNEL_REQUEST_BLOCKS &&
	       reader->blocks >= shape->cell / 2;
}

/* A program that has opened a whole group, and begins with a large piece of its first member, will want the others. */
static bool enters_row(const struct row_shape *shape, uint64_t column, struct block_range offsets)
{
	return shape->of_files && !column &&
	       offsets.end - offsets.first >= MIN(shape->cell, 4 * KERNEL_REQUEST_BLOCKS) &&
	       offsets.end - offsets.first > KERNEL_REQUEST_BLOCKS;
}

bool rows_begins_row(const struct rows *rows, const struct row_shape *shape, uint32_t thread, uint64_t column,
		     struct block_range offsets)
{
	const struct row_reader *reader = &rows->readers[thread % ROW_READERS_KEPT];
	if (reader->thread != thread || reader->owner != shape->owner)
		return enters_row(shape, column, offsets);
	return reader->across ? column < reader->column : crosses(reader, shape, column, offsets.first);
}

const struct row_reader *rows_note_turn(struct rows *rows, const struct row_shape *shape, uint32_t thread,
					uint64_t column, struct block_range offsets, bool missed)
{
	struct row_reader *reader = &rows->readers[thread % ROW_READERS_KEPT];
	if (reader->thread != thread || reader->owner != shape->owner)
		*reader = (struct row_reader){thread, shape->owner, column, offsets.first,
					      .across = enters_row(shape, column, offsets)};
	if (reader->column != column) {
		reader->across = crosses(reader, shape, column, offsets.first);
		reader->column = column;
		reader->entered = offsets.first;
		reader->blocks = 0;
	}
	reader->blocks += offsets.end - offsets.first;
	reader->misses = missed ? reader->misses + 1 : 0;
	return reader;
}

/* All the columns together need no more than one stream would. */
static uint64_t enough(const struct row_shape *shape, struct costs costs, uint64_t columns)
{
	return MAX(2 * refill_blocks_max(costs, false), WINDOW_ROWS_MIN * columns * shape->cell);
}

uint64_t rows_reach(const struct row_shape *shape, struct costs costs, uint64_t budget)
{
	return 2 * MAX(MIN(enough(shape, costs, shape->width), budget) / shape->width, shape->cell) +
	       2 * costs.seek_blocks;
}

struct row_stream *rows_find(struct rows *rows, uint64_t owner, uint64_t position, uint64_t slack, uint64_t trail)
{
	struct row_stream *best = NULL;
	uint64_t least = 0;
	ROW_STREAMS_EACH (stream, rows, owner) {
		uint64_t end = MAX(stream->ahead, stream->next);
		uint64_t outside = position < stream->start ? stream->start - position
				   : position >= end	    ? position - end + 1
							    : 0;
		if (outside > slack || stream->next - MIN(stream->next, position) > trail)
			continue;
		if (!best || outside < least || (outside == least && stream->start > best->start)) {
			best = stream;
			least = outside;
		}
	}
	return best;
}

struct row_stream *rows_oldest(struct rows *rows)
{
	if (rows->taken < ROW_STREAMS_KEPT)
		return &rows->streams[rows->taken++];
	struct row_stream *oldest = rows->streams;
	for (struct row_stream *stream = oldest; stream < rows->streams + ROW_STREAMS_KEPT; stream++)
		oldest = stream->last_read < oldest->last_read ? stream : oldest;
	return oldest;
}

void rows_advance(struct row_stream *stream, uint64_t position, uint64_t blocks, uint64_t reach)
{
	uint64_t column = position / stream->shape.cell % stream->shape.width;
	stream->next = MAX(stream->next, position + blocks);
	stream->read_blocks += blocks;
	stream->passed_over = 0;
	if (stream->next - stream->seen_from > reach * stream->shape.width) {
		stream->seen_from = stream->next;
		memcpy(stream->seen[1], stream->seen[0], sizeof *stream->seen);
		memset(stream->seen[0], 0, sizeof *stream->seen);
	}
	bitmap_fill(stream->seen[0], column, column + 1, true);
}

void rows_expect(struct row_stream *stream, uint64_t position, bool trusted)
{
	uint64_t row = row_blocks(&stream->shape),
		 rows_read = stream->read_blocks / stream->columns / stream->shape.cell;
	stream->horizon = MAX(stream->horizon, round_up(position + 1, row) + (trusted ? rows_read / 2 * row : 0));
}

uint64_t rows_active_columns(const struct rows *rows, nanos now)
{
	uint64_t columns = 0;
	for (const struct row_stream *stream = rows->streams; stream < rows->streams + rows->taken; stream++)
		if (!stream->ended && !stream->stopped && now - stream->last_read <= STREAM_COUNT_PERIOD)
			columns += stream->columns;
	return columns;
}

/* Readers who divide the rows among them each stop where the next began, whose blocks the kernel has by then. */
static uint64_t next_start(const struct rows *rows, const struct row_stream *stream)
{
	uint64_t start = UINT64_MAX;
	for (const struct row_stream *other = rows->streams; other < rows->streams + rows->taken; other++)
		if (other->shape.owner == stream->shape.owner && other->shape.width == stream->shape.width &&
		    other->start >= stream->next && other != stream)
			start = MIN(start, other->start);
	return start;
}

uint64_t rows_window_end(struct rows *rows, struct row_stream *stream, struct costs costs, uint64_t budget,
			 uint64_t others)
{
	uint64_t stop = next_start(rows, stream), columns = stream->columns;
	stream->stopped = stream->ahead >= stop;
	uint64_t sharers = rows_active_columns(rows, stream->last_read) + others;
	uint64_t share = budget * columns / MAX(sharers, columns);
	uint64_t earned = MAX(GROWTH * stream->read_blocks, FIRST_WINDOW_SEEKS * costs.seek_blocks);
	uint64_t blocks = MIN(MIN(share, earned), enough(&stream->shape, costs, columns));
	/* While others wait for memory, only the row that has been begun is fetched. */
	if (rows->waiting)
		return MAX(MIN(round_up(stream->next, row_blocks(&stream->shape)), stream->horizon), stream->ahead);
	uint64_t window = MAX(blocks, stream->shape.cell) * stream->shape.width / columns;
	if (stream->ahead > stream->next + window - window / 4)
		return stream->ahead;
	uint64_t end = round_up(stream->next + window, stream->shape.cell);
	/* A little more now is cheaper than a seek for the last bit. */
	end = stop <= end + window / 4 ? stop : end;
	return MAX(MIN(end, stream->horizon), stream->ahead);
}
