#include "meta/sections.h"
#include "read/follow.h"
#include "read/window.h"

/* Reading over a gap of so many seeks' blocks is better than beginning another stream, if there is the memory. */
enum { SLACK_SEEKS = 8 };
/* A stream has ended when its thread has read so many seeks' blocks elsewhere in the table. */
enum { PASSED_OVER_SEEKS = 16 };
/* A thread that misses so often behind a stream's readers is not one of them. */
enum { TRAILING_MISSES_MAX = 2 };

/* The first of the readers who wait for their turn looks so often, and waits at most so long. */
static const nanos turn_poll = 2 * MILLISECOND, turn_wait_max = 2 * SECOND;

/* One column of a table: a range of a file. */
struct column {
	struct file *file; /* NULL if the column is not open */
	uint64_t number;
	uint64_t base, first, end; /* offsets count from `base`; see meta/sections.h */
};

/* A read of a table. */
struct row_read {
	struct readahead *readahead;
	const struct demand *demand;
	struct row_shape shape;
	uint64_t unit;
	struct column column;
	struct block_range offsets;
	struct row_reader reader;
	uint64_t limit, reach;
	bool trusted;
	enum queue_class class;
};

/* Tables */

static uint64_t owner_of(const struct inode *inode)
{
	return inode->record.group ? inode->record.group : inode->number;
}

static const struct sections *sections_of(const struct readahead *readahead, const struct file *file)
{
	return sections_cached(readahead->cache->meta, file->inode);
}

static struct column section_column(struct file *file, const struct sections *sections, unsigned number)
{
	return (struct column){file, number, section_base(sections, number), sections->firsts[number],
			       MIN(section_end(sections, number), inode_size_blocks(file->inode))};
}

static struct column column_at(const struct readahead *readahead, struct file *file, uint64_t block)
{
	const struct sections *sections = sections_of(readahead, file);
	return sections ? section_column(file, sections, section_of(sections, block))
			: (struct column){file, file->inode->record.column, .end = inode_size_blocks(file->inode)};
}

static uint64_t unit_of(const struct readahead *readahead, const struct file *file)
{
	const struct sections *sections = sections_of(readahead, file);
	return sections ? sections->unit_blocks : MAX(file->inode->record.policy.stripe_unit_blocks, 1);
}

/* Fills in the columns below `width` that are open, without taking references. */
static void list_columns(struct readahead *readahead, uint64_t owner, uint64_t width, struct column *columns)
{
	LIST_EACH (struct file_reads, reads, &readahead->open_files, open_link) {
		struct file *file = reads->file;
		const struct sections *sections = sections_of(readahead, file);
		if (owner_of(file->inode) != owner || window_fixed(readahead, file->inode) != READAHEAD_AUTO)
			continue;
		for (unsigned number = 0; sections && number < MIN(sections->count, width); number++)
			columns[number] = section_column(file, sections, number);
		if (file->inode->record.group && file->inode->record.column < width)
			columns[file->inode->record.column] = column_at(readahead, file, 0);
	}
}

/* Streams that end */

/* Abandons what the stream has fetched of the column. Returns how much of that was never used. */
static uint64_t give_up_column(struct readahead *readahead, const struct row_stream *stream,
			       const struct column *column)
{
	uint64_t row = row_blocks(&stream->shape), cell = stream->shape.cell;
	uint64_t first = stream->start / row + (stream->start % row >= (column->number + 1) * cell);
	uint64_t end = stream->ahead / row + (stream->ahead % row > column->number * cell);
	struct block_range range = {MAX(column->base + first * cell, column->first),
				    MIN(column->base + end * cell, column->end)};
	return window_give_up(readahead, column->file->inode->number, range);
}

static void end_stream(struct readahead *readahead, struct row_stream *stream)
{
	if (!stream->shape.width || stream->ended)
		return;
	struct column *columns = allocate(stream->shape.width * sizeof *columns);
	uint64_t unused = 0;
	list_columns(readahead, stream->shape.owner, stream->shape.width, columns);
	for (const struct column *column = columns; column < columns + stream->shape.width; column++)
		unused += column->file ? give_up_column(readahead, stream, column) : 0;
	free(columns);
	predictor_charge(&readahead->predictor, stream->key, (int64_t)(unused / stream->shape.width));
	stream->ended = true;
}

void follow_rows_close(struct readahead *readahead, struct file *file)
{
	if (!readahead->rows)
		return;
	struct column column = column_at(readahead, file, 0);
	ROW_STREAMS_EACH (stream, readahead->rows, owner_of(file->inode)) {
		if (!file->inode->record.group || stream->columns <= 2) {
			end_stream(readahead, stream);
		} else if (column.number < stream->shape.width) {
			give_up_column(readahead, stream, &column);
			stream->columns--;
		}
	}
}

static void end_passed_over(const struct row_read *read)
{
	uint64_t most = MAX(PASSED_OVER_SEEKS * window_costs(read->readahead).seek_blocks, 4 * read->shape.cell);
	ROW_STREAMS_EACH (stream, read->readahead->rows, read->shape.owner) {
		stream->passed_over += stream->thread == read->reader.thread ? read->demand->count : 0;
		if (stream->passed_over > most)
			end_stream(read->readahead, stream);
	}
}

/* Finding a read's place */

/* A group is as wide as its open members, which saves reading its item. Streams of another shape end here. */
static struct row_shape shape_of(struct readahead *readahead, const struct file *file, uint64_t column)
{
	const struct sections *sections = sections_of(readahead, file);
	struct row_shape shape = {owner_of(file->inode), sections ? sections->count : column + 1,
				  round_up(KERNEL_REQUEST_BLOCKS, unit_of(readahead, file)), .of_files = !sections};
	ROW_STREAMS_EACH (stream, readahead->rows, shape.owner) {
		if (stream->shape.cell == shape.cell && stream->shape.width >= shape.width)
			return stream->shape;
		stream->ended = true;
	}
	LIST_EACH (struct file_reads, reads, &readahead->open_files, open_link)
		if (reads->file->inode->record.group == shape.owner)
			shape.width = MAX(shape.width, reads->file->inode->record.column + 1U);
	return shape;
}

/* Sets the read's shape, column and offsets. False if the file is in no table that can be read by rows. May sleep. */
static bool place_read(struct readahead *readahead, struct file *file, const struct demand *demand,
		       struct row_read *read)
{
	if (!file->inode->record.group && !sections_load(readahead->cache->meta, file->inode))
		return false;
	if (!readahead->rows)
		readahead->rows = allocate(sizeof *readahead->rows);
	/* A read that takes in the end of one section and the start of the next counts for the one with most of it. */
	struct column column = column_at(readahead, file, demand->first + demand->count / 2);
	uint64_t first = MAX(demand->first, column.first), end = MIN(demand->first + demand->count, column.end);
	*read = (struct row_read){readahead, demand, shape_of(readahead, file, column.number),
				  unit_of(readahead, file)};
	read->column = column;
	read->offsets = (struct block_range){first - column.base, end - column.base};
	return first < end && read->shape.width > 1 && read->shape.cell <= window_budget(readahead) / 2;
}

/* From the column's first block, and so the same for all pieces of one row that a program reads. */
static struct block_range offsets_in_column(const struct row_read *read)
{
	uint64_t skipped = read->column.first - read->column.base;
	return (struct block_range){read->offsets.first - skipped, read->offsets.end - skipped};
}

/*
 * Whether the rows that a read of many small cells touches do not fit in memory, twice over for the kernel's readahead.
 * Then each of those rows gets a stream with a small window.
 */
static bool overflows(const struct row_read *read)
{
	return read->demand->count > 2 * read->shape.cell &&
	       2 * read->demand->count * read->shape.width > window_budget(read->readahead);
}

/* The shape of the file's table, if that has a stream; or NULL. */
static const struct row_shape *known_shape(struct readahead *readahead, const struct file *file)
{
	if (!readahead->rows || !(file->inode->record.group || sections_of(readahead, file)))
		return NULL;
	ROW_STREAMS_EACH (stream, readahead->rows, owner_of(file->inode))
		return &stream->shape;
	return NULL;
}

static uint64_t slack_of(const struct readahead *readahead, const struct row_shape *shape)
{
	return MAX(MIN(SLACK_SEEKS * window_costs(readahead).seek_blocks, window_budget(readahead) / 4),
		   2 * shape->cell);
}

const struct row_stream *follow_rows_find(struct readahead *readahead, struct file *file, const struct demand *demand)
{
	const struct row_shape *shape = known_shape(readahead, file);
	struct column column = column_at(readahead, file, demand->first);
	/* A read that is random, or the first of its column, belongs only if it was foreseen. */
	if (!shape || (demand->stream->reads == 1 && !(page_flags(file, demand->first) & PAGE_AHEAD)))
		return NULL;
	return rows_find(readahead->rows, shape->owner, row_position(shape, column.number, demand->first - column.base),
			 slack_of(readahead, shape),
			 rows_reach(shape, window_costs(readahead), window_budget(readahead)) * shape->width);
}

/* Taking turns */

static bool is_fetching(struct readahead *readahead, const struct row_stream *stream)
{
	const struct inode *inode = inode_cached(readahead->cache->meta, stream->last_inode);
	return inode && inode->file && page_flags(inode->file, stream->last_block) & PAGE_LOADING;
}

static void note_fetch(struct row_stream *stream, struct file *file, uint64_t block)
{
	if (!(page_flags(file, block) & PAGE_LOADING))
		return;
	stream->last_inode = file->inode->number;
	stream->last_block = block;
}

static bool others_are_fetching(struct readahead *readahead, uint64_t owner, uint32_t thread)
{
	ROW_STREAMS_EACH (stream, readahead->rows, owner)
		if (stream->thread != thread && is_fetching(readahead, stream))
			return true;
	return false;
}

/*
 * A row that is fetched without the memory to hold it costs a seek for every cell, and slows those who have the memory
 * too. So processes that read different rows of a wide table take turns, a row at a time. Each waits only while the
 * disk is busy with the others' rows, and so it never stands still.
 */
bool follow_rows_take_turn(struct readahead *readahead, struct file *file, const struct demand *demand)
{
	struct row_read read;
	uint64_t last = demand->first + demand->count - 1;
	uint32_t thread = demand->requester.thread;
	if (!demand->stream || page_find(file, last) || !place_read(readahead, file, demand, &read) ||
	    overflows(&read) ||
	    !rows_begins_row(readahead->rows, &read.shape, thread, read.column.number, offsets_in_column(&read)))
		return false;
	struct runtime *runtime = readahead->cache->runtime;
	/* The kernel asks for the next row too. */
	uint64_t needed = 2 * demand->count * read.shape.width;
	readahead->rows->waiting++;
	mutex_lock(runtime, &readahead->rows->turn);
	for (nanos deadline = runtime_now(runtime) + turn_wait_max;
	     runtime_now(runtime) < deadline && !page_find(file, last) &&
	     others_are_fetching(readahead, read.shape.owner, thread) && window_make_room(readahead, needed) < needed;)
		runtime_pause(runtime, turn_poll);
	readahead->rows->waiting--;
	return true;
}

void follow_rows_end_turn(struct readahead *readahead)
{
	mutex_unlock(readahead->cache->runtime, &readahead->rows->turn);
}

/* Fetching */

/*
 * Where the part of the column begins that is not striped on the disk, if the block at `offset` lies in one; or else
 * NO_STOP. Data has yet to move there, or the column has a disk to itself, and plain streams read it better. May sleep.
 */
static uint64_t unstriped_from(const struct row_read *read, uint64_t offset)
{
	const struct column *column = &read->column;
	struct extent extent;
	uint64_t block = MIN(column->base + offset, column->end - 1);
	if (extents_find(read->readahead->cache->meta, column->file->inode->number, 0, block, &extent) ||
	    extent.chunk || extent.logical > block)
		return NO_STOP;
	uint64_t first = MAX(extent.logical, column->first);
	return MIN(extent_end(&extent), column->end) > first + 2 * read->unit ? first - column->base : NO_STOP;
}

/* Gives the table's columns, with no file for those that are not read together with ours. Returns how many are. */
static uint64_t find_companions(const struct row_read *read, const struct row_stream *stream, struct column *columns)
{
	uint64_t count = 0, offset = read->offsets.end;
	list_columns(read->readahead, read->shape.owner, read->shape.width, columns);
	for (struct column *column = columns; column < columns + read->shape.width; column++) {
		struct block_range near = {MAX(column->base + offset - MIN(offset, read->reach), column->first + 1),
					   MIN(column->base + offset + read->reach, column->end) + 1};
		if (column->file && stream->next >= stream->presumed_end && column->number != read->column.number &&
		    !rows_has_seen(stream, column->number) &&
		    !tracker_reads_near(&read->readahead->tracker, column->file->inode->number, near))
			column->file = NULL;
		count += column->file != NULL;
	}
	return count;
}

/* Fetches cell by cell, which is the order on the disk, so that running out of memory leaves no gaps. */
static void fetch_cells(const struct row_read *read, struct row_stream *stream, const struct column *columns,
			uint64_t end)
{
	struct readahead *readahead = read->readahead;
	struct fetch_order order = {.class = read->class, .stream = stream->id, .detector = DETECTOR_rows};
	uint64_t cell = read->shape.cell, start = stream->start, position = stream->ahead;
	/* Fetching may sleep. Other readers must neither fetch the same, nor take the window for lost. */
	stream->ahead = end;
	while (position < end) {
		const struct column *column = &columns[position / cell % read->shape.width];
		uint64_t block = column->base + position / row_blocks(&read->shape) * cell + position % cell;
		uint64_t blocks = MIN(cell - position % cell, end - position);
		uint64_t first = MAX(block, column->first), last = MIN(block + blocks, column->end);
		if (column->file && first < last) {
			if (window_make_room(readahead, last - first) < last - first ||
			    fetch_ahead(readahead->cache, column->file, first, last, &order) < last)
				break;
			note_fetch(stream, column->file, last - 1);
		}
		position += blocks;
	}
	if (position < end && stream->start == start && stream->shape.owner == read->shape.owner)
		stream->ahead = MIN(stream->ahead, position);
}

static void refill(const struct row_read *read, struct row_stream *stream)
{
	struct readahead *readahead = read->readahead;
	uint64_t row = row_blocks(&read->shape), start = stream->start;
	uint64_t end = rows_window_end(readahead->rows, stream, window_costs(readahead), window_budget(readahead),
				       stream_count_total(&readahead->active));
	if (end == stream->ahead)
		return;
	/* A cell of several units lies between those of the other columns, so the disk passes over the whole row. */
	end = read->shape.cell > read->unit ? round_up(end, row) : end;
	uint64_t unstriped = unstriped_from(read, (end - 1) / row * read->shape.cell);
	end = unstriped == NO_STOP ? end : MIN(end, divide_up(unstriped, read->shape.cell) * row);
	if (end <= stream->ahead || stream->ended || stream->start != start || stream->shape.owner != read->shape.owner)
		return;
	struct column *columns = allocate(read->shape.width * sizeof *columns);
	uint64_t count = find_companions(read, stream, columns);
	if (count < 2) {
		end_stream(readahead, stream);
	} else {
		stream->columns = count;
		for (struct column *column = columns; column < columns + read->shape.width; column++)
			if (column->file)
				file_get(readahead->cache, column->file->inode)->last_read = stream->last_read;
		fetch_cells(read, stream, columns, end);
		for (struct column *column = columns; column < columns + read->shape.width; column++)
			if (column->file)
				file_put(readahead->cache, column->file);
	}
	free(columns);
}

/* Following */

/* Whether columns that nobody has read yet are about to be: the reader is at the table's start, or crosses a row. */
static bool presumes(const struct row_read *read)
{
	const struct read_stream *own = read->demand->stream;
	bool at_start = !own->start && read->offsets.end <= read->reach;
	return (at_start && read->column.file->inode->record.group) ||
	       (read->trusted && (at_start || read->reader.across));
}

static struct row_stream *begin_stream(const struct row_read *read, uint64_t offset, uint64_t position)
{
	struct readahead *readahead = read->readahead;
	uint64_t row = row_blocks(&read->shape), start = round_down(position, read->shape.cell);
	struct row_stream begun = {
		.shape = read->shape,
		.start = start,
		.next = start,
		.ahead = start,
		.seen_from = start,
		.presumed_end = presumes(read) ? row_position(&read->shape, 0, offset + read->reach) : 0,
		.id = read->demand->stream->id,
		.key = stream_key(read->demand->stream),
	};
	/* A reader whose pieces straddle two rows comes to the next one early, and brings its record along. */
	const struct row_stream *above =
		start < row ? NULL : rows_find(readahead->rows, read->shape.owner, start - row, 0, row);
	if (above && above->thread == read->reader.thread) {
		begun.read_blocks = above->read_blocks;
		begun.id = above->id;
		memcpy(begun.seen, above->seen, sizeof begun.seen);
	}
	struct column *columns = allocate(read->shape.width * sizeof *columns);
	begun.columns = find_companions(read, &begun, columns);
	free(columns);
	if (begun.columns < 2 || unstriped_from(read, offset) != NO_STOP)
		return NULL;
	struct row_stream *stream = rows_oldest(readahead->rows);
	end_stream(readahead, stream);
	*stream = begun;
	return stream;
}

/* Follows the part of the read that lies in one cell. Returns whether a stream serves it. */
static bool follow_cell(const struct row_read *read, uint64_t offset, uint64_t blocks)
{
	struct readahead *readahead = read->readahead;
	const struct row_reader *reader = &read->reader;
	uint64_t position = row_position(&read->shape, read->column.number, offset);
	uint64_t slack = overflows(read) ? 2 * read->shape.cell : slack_of(readahead, &read->shape);
	bool is_apart = reader->across && reader->misses > TRAILING_MISSES_MAX;
	bool has_left_stripes = reader->misses && unstriped_from(read, offset + blocks - 1) != NO_STOP;
	struct row_stream *stream = rows_find(readahead->rows, read->shape.owner, position, slack,
					      is_apart ? slack : read->reach * read->shape.width);
	/* Past the rows that have been moved, a stream would fetch nothing, and keep the plain ones from it too. */
	if (has_left_stripes) {
		if (stream)
			end_stream(readahead, stream);
		return false;
	}
	bool goes_on = read->limit || reader->across;
	if (!stream && goes_on && (reader->misses || offset % read->shape.cell == 0 || reader->across))
		stream = begin_stream(read, offset, position);
	if (!stream || (reader->misses && !goes_on))
		return false;
	/* The read missed although it was in the window, so the window has been evicted or cancelled. */
	if (reader->misses && position >= stream->next)
		stream->ahead = MIN(stream->ahead, position);
	bool trails = reader->misses && position + slack < stream->next;
	rows_advance(stream, position, blocks, read->reach);
	stream->thread = reader->thread;
	stream->last_read = read->column.file->last_read;
	if (goes_on)
		rows_expect(stream, row_position(&read->shape, 0, offset + blocks - 1 + read->limit), read->trusted);
	if (position >= stream->ahead || !is_fetching(readahead, stream))
		note_fetch(stream, read->column.file, read->column.base + offset + blocks - 1);
	refill(read, stream);
	return !stream->ended && (!trails || reader->across);
}

bool follow_rows(struct readahead *readahead, struct file *file, const struct demand *demand, uint64_t limit,
		 bool trusted, enum queue_class class)
{
	struct row_read read;
	if (!place_read(readahead, file, demand, &read))
		return false;
	read.limit = limit;
	read.trusted = trusted;
	read.class = class;
	read.reach = rows_reach(&read.shape, window_costs(readahead), window_budget(readahead));
	read.reader = *rows_note_turn(readahead->rows, &read.shape, demand->requester.thread, read.column.number,
				      offsets_in_column(&read), demand->order.fetched == demand->count);
	end_passed_over(&read);
	bool served = false;
	for (uint64_t offset = read.offsets.first, next; offset < read.offsets.end; offset = next) {
		next = MIN(round_up(offset + 1, read.shape.cell), read.offsets.end);
		served = follow_cell(&read, offset, next - offset);
	}
	return served;
}
