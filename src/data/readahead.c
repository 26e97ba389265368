#include "data/readahead.h"

enum { STREAMS_PER_FILE = 16, STRIDES_PER_FILE = 4, STRIDE_PIECES_MAX = 256, STREAMERS = 64 };

/* One piece of this size costs a stream about 2% in seeks. */
static const uint64_t piece_max = BLOCKS_IN(64 * MIB), piece_min = BLOCKS_IN(128 * KIB);
static const uint64_t power_save_piece_max = BLOCKS_IN(256 * MIB);
/* A stream that begins inside a file may be one random read that the kernel has cut up, until it has read this. */
static const uint64_t proof_blocks = BLOCKS_IN(1536 * KIB);
static const uint64_t young_blocks = BLOCKS_IN(8 * MIB);
/* The kernel's threads deliver its readahead slightly out of order. */
static const uint64_t reordered_min = BLOCKS_IN(32 * KIB);
static const nanos census_period = 3 * SECOND;

struct read_stream {
	uint64_t start, next; /* what it has asked for */
	uint64_t ahead;	      /* up to here it is fetched */
	uint64_t first_stop;  /* when memory is short: where its first piece ends */
	uint64_t run;	      /* blocks that it has asked for */
	uint64_t id;	      /* for the scheduler */
	uint64_t census;      /* the last that counted it */
	uint64_t used;
	bool crossed_opens; /* it went on after the file was closed */
	bool closed, grouped;
};

/* Where one thread's last pieces began. */
struct stride {
	uint64_t origin, last, steps;
	struct read_stream *piece;
	uint64_t piece_blocks;
	uint64_t fetched_steps;
};

struct file_streams {
	struct read_stream streams[STREAMS_PER_FILE];
	struct stride strides[STRIDES_PER_FILE];
};

struct readahead {
	struct list readers; /* large files that are open */
	uint64_t clock;
	/* Streams that were active in this period and the one before. */
	uint64_t census, counted, counted_before;
	nanos census_start;
	uint64_t staggered;
	/* Threads that have read a stream lately. */
	struct streamer {
		uint32_t thread;
		nanos until;
	} streamers[STREAMERS];
	struct siblings siblings;
};

struct readahead *readahead_create(void)
{
	struct readahead *readahead = allocate(sizeof *readahead);
	readahead->census = 1;
	return readahead;
}

void readahead_destroy(struct readahead *readahead)
{
	free(readahead);
}

void readahead_forget(struct data *data)
{
	struct readahead *readahead = data->readahead;
	*readahead = (struct readahead){.readers = readahead->readers, .census = readahead->census + 1};
	LIST_EACH (struct file, file, &data->cache->files, link)
		if (file->streams)
			memset(file->streams, 0, sizeof *file->streams);
}

enum queue_class class_for(const struct inode *inode, const struct reader *reader, enum queue_class natural)
{
	enum io_class chosen = inode->record.policy.io_class ? inode->record.policy.io_class : reader->io_class;
	return chosen == IO_CLASS_SHORT	 ? QUEUE_SHORT
	       : chosen == IO_CLASS_LONG ? QUEUE_LONG
	       : chosen == IO_CLASS_IDLE ? QUEUE_IDLE
					 : natural;
}

static uint64_t size_blocks(const struct file *file)
{
	return divide_up(file->inode->size, BLOCK_BYTES);
}

static uint64_t fixed_window(const struct data *data, const struct file *file)
{
	const struct policy *policy = &file->inode->record.policy;
	uint64_t bytes = data->settings->readahead_bytes;
	return policy->has_readahead	 ? policy->readahead_blocks
	       : bytes == READAHEAD_AUTO ? READAHEAD_AUTO
					 : BLOCKS_IN(bytes);
}

static void enlist(struct readahead *readahead, struct file *file)
{
	if (file->readers && size_blocks(file) > SIBLING_BLOCKS_MAX &&
	    !list_holds(&readahead->readers, &file->reader_link))
		list_append(&readahead->readers, &file->reader_link);
}

void readahead_opened(struct data *data, struct file *file)
{
	file->readers++;
	enlist(data->readahead, file);
}

void readahead_closed(struct data *data, struct file *file)
{
	if (--file->readers)
		return;
	if (list_holds(&data->readahead->readers, &file->reader_link))
		list_remove(&data->readahead->readers, &file->reader_link);
	if (!file->streams)
		return;
	/* Some programs open the file for each piece; they keep their window once they have shown that. */
	bool returns = false;
	for (struct read_stream *stream = file->streams->streams; stream < file->streams->streams + STREAMS_PER_FILE;
	     stream++) {
		returns |= stream->crossed_opens;
		stream->closed = stream->run != 0;
	}
	if (!returns)
		fetch_cancel(data, file);
}

/* The budget */

uint64_t readahead_budget(const struct data *data)
{
	uint64_t capacity = cache_capacity(data->cache);
	uint64_t clean = capacity - MIN(data_usage(data).dirty_blocks, capacity / 2);
	return clean - clean / 8;
}

uint64_t readahead_room(struct data *data, uint64_t wanted)
{
	uint64_t budget = readahead_budget(data);
	cache_drop_abandoned(data->cache, budget - MIN(budget, wanted));
	return budget - MIN(budget, data->cache->ahead_pages);
}

static void count_active(struct data *data, struct read_stream *stream)
{
	struct readahead *readahead = data->readahead;
	nanos age = runtime_now(data->runtime) - readahead->census_start;
	if (age > census_period) {
		readahead->counted_before = age > 2 * census_period ? 0 : readahead->counted;
		readahead->counted = 0;
		readahead->census++;
		readahead->census_start += age;
	}
	readahead->counted += stream->census != readahead->census;
	stream->census = readahead->census;
}

/* Files that are open are likely to be read soon, and the first to start must leave room for them. */
static uint64_t competitors(const struct readahead *readahead, const struct read_stream *stream)
{
	uint64_t streams = MAX(readahead->counted, readahead->counted_before);
	if (stream->run < young_blocks)
		streams = MAX(streams, readahead->readers.count);
	return MAX(streams, 2);
}

static uint64_t fair_share(struct data *data, const struct read_stream *stream)
{
	return MAX(readahead_budget(data) / competitors(data->readahead, stream), 1);
}

/* Streams */

static struct file_streams *streams_of(struct file *file)
{
	if (!file->streams)
		file->streams = allocate(sizeof *file->streams);
	return file->streams;
}

static bool continues(const struct read_stream *stream, const struct demand *demand)
{
	uint64_t slack = demand->count >= reordered_min ? 4 * demand->count : 0;
	if (!stream->run && !stream->ahead)
		return false;
	if (demand->first > stream->next)
		return demand->first <= stream->next + MIN(slack, MAX(stream->run, demand->count)) ||
		       (demand->first < stream->ahead && demand->first - stream->next <= MAX(slack, stream->run / 4));
	/* An unaligned reader asks for its last block again. */
	return demand->first + MAX(slack, 1) >= stream->next && demand->first + slack >= stream->start &&
	       (slack || demand->first + demand->count >= stream->next);
}

static struct read_stream *stream_begin(struct data *data, struct file *file, uint64_t first)
{
	struct read_stream *streams = streams_of(file)->streams;
	struct read_stream *victim = streams;
	uint64_t clock = data->readahead->clock;
	/* Random reads must not push out a stream that is merely slow. */
	for (struct read_stream *stream = streams; stream < streams + STREAMS_PER_FILE; stream++)
		if ((clock - stream->used) / (stream->ahead > stream->next ? 64 : 1) >
		    (clock - victim->used) / (victim->ahead > victim->next ? 64 : 1))
			victim = stream;
	const struct inode *inode = file->inode;
	uint64_t owner = inode->record.group ? inode->record.group : inode->number;
	*victim = (struct read_stream){.start = first, .next = first, .id = (uint64_t)(victim - streams) << 56 | owner};
	return victim;
}

static struct stride *stride_of(struct file *file, const struct demand *demand)
{
	return &streams_of(file)->strides[demand->reader.thread % STRIDES_PER_FILE];
}

/* An unaligned stride is a block more or less from piece to piece. */
static void note_jump(struct stride *stride, struct read_stream *piece)
{
	uint64_t first = piece->start;
	uint64_t expected = stride->steps ? stride->last + (stride->last - stride->origin) / stride->steps : 0;
	if (first <= stride->last || !stride->piece)
		*stride = (struct stride){.origin = first};
	else if (stride->steps && first + 1 >= expected && first <= expected + 1)
		stride->steps++;
	else
		*stride = (struct stride){.origin = stride->last, .steps = 1, .piece_blocks = stride->piece_blocks};
	stride->last = first;
	stride->piece = piece;
}

static struct read_stream *stream_of(struct data *data, struct file *file, const struct demand *demand)
{
	struct read_stream *streams = streams_of(file)->streams;
	struct stride *stride = stride_of(file, demand);
	struct read_stream *stream = streams;
	while (stream < streams + STREAMS_PER_FILE && !continues(stream, demand))
		stream++;
	if (stream == streams + STREAMS_PER_FILE) {
		if (stride->piece && stride->piece->start == stride->last)
			stride->piece_blocks = stride->piece->next - stride->piece->start;
		stream = stream_begin(data, file, demand->first);
		note_jump(stride, stream);
	}
	uint64_t end = demand->first + demand->count;
	bool repeated = demand->count < reordered_min && demand->first < stream->next;
	stream->run += repeated ? end - stream->next : demand->count;
	stream->start = MIN(stream->start, demand->first);
	stream->next = MAX(stream->next, end);
	stream->used = ++data->readahead->clock;
	stream->crossed_opens |= stream->closed;
	return stream;
}

static bool is_strided(const struct stride *stride, const struct read_stream *stream)
{
	return stride->piece == stream && stride->steps >= 3;
}

/* A thread that streams one file and begins another with a large read is a batch job from that read on. */
static bool begins_as_batch(struct data *data, const struct demand *demand)
{
	struct streamer *streamer = &data->readahead->streamers[demand->reader.thread % STREAMERS];
	nanos now = runtime_now(data->runtime);
	if (demand->streamed)
		*streamer = (struct streamer){demand->reader.thread, now + census_period};
	return !demand->first && demand->count >= piece_min && streamer->thread == demand->reader.thread &&
	       now < streamer->until;
}

void readahead_classify(struct data *data, struct file *file, struct demand *demand)
{
	uint64_t short_blocks = BLOCKS_IN(data->store->settings.sched->short_max_bytes);
	bool is_long = demand->count > short_blocks;
	file->last_read = runtime_now(data->runtime);
	demand->order.stream = STREAM_SMALL_FILES;
	enlist(data->readahead, file);
	if (size_blocks(file) > SIBLING_BLOCKS_MAX || fixed_window(data, file) != READAHEAD_AUTO) {
		struct read_stream *stream = demand->stream = stream_of(data, file, demand);
		bool strided = is_strided(stride_of(file, demand), stream);
		demand->streamed =
			stream->run > proof_blocks || stream->ahead > stream->start + piece_min * 2 || strided;
		demand->order.stream = strided ? file->inode->number : stream->id;
		is_long = begins_as_batch(data, demand) || demand->streamed || stream->run > short_blocks;
	}
	demand->order.class = class_for(file->inode, &demand->reader, is_long ? QUEUE_LONG : QUEUE_SHORT);
}

/* Windows */

static uint64_t frontier(const struct read_stream *stream)
{
	return MAX(stream->ahead, stream->next);
}

static void extend(struct data *data, struct file *file, struct read_stream *stream, uint64_t end,
		   enum queue_class class)
{
	struct fetch_order order = {.class = class, .stream = stream->id};
	uint64_t first = frontier(stream);
	if (first >= end)
		return;
	stream->ahead = end;
	uint64_t reached = fetch_ahead(data, file, first, end, &order);
	if (reached < end && stream->ahead == end)
		stream->ahead = reached;
}

/* How much the stream has earned by what it has read. */
static uint64_t earned(const struct data *data, const struct read_stream *stream, const struct demand *demand)
{
	bool from_start = !stream->start;
	if (from_start && stream->run == demand->count && stream->run < piece_min)
		return 0;
	if (!from_start && stream->run <= proof_blocks)
		return 0;
	if (data->settings->power_save && (from_start || stream->run > young_blocks))
		return power_save_piece_max;
	if (from_start)
		return CLAMP(32 * stream->run, BLOCKS_IN(4 * MIB), piece_max);
	return MIN(stream->run > young_blocks ? 4 * stream->run : stream->run, piece_max);
}

/* A member's stream that is within `distance` of ours. One that has not begun counts as being at the start. */
static struct read_stream *companion(struct data *data, struct file *member, const struct read_stream *ours,
				     uint64_t distance)
{
	struct read_stream *streams = streams_of(member)->streams;
	for (struct read_stream *stream = streams; stream < streams + STREAMS_PER_FILE; stream++)
		if ((stream->run || stream->ahead) && stream->next + distance >= ours->next &&
		    stream->next <= ours->next + distance)
			return stream;
	if (ours->start || ours->next > distance)
		return NULL;
	struct read_stream *stream = stream_begin(data, member, 0);
	stream->used = ++data->readahead->clock;
	return stream;
}

struct companion {
	struct file *file;
	struct read_stream *stream;
};

static size_t find_companions(struct data *data, struct file *file, struct read_stream *stream, uint64_t distance,
			      struct companion *companions)
{
	size_t count = 0;
	LIST_EACH (struct file, member, &data->readahead->readers, reader_link) {
		if (member->inode->record.group != file->inode->record.group ||
		    fixed_window(data, member) != READAHEAD_AUTO)
			continue;
		struct read_stream *theirs = member == file ? stream : companion(data, member, stream, distance);
		if (member != file && !theirs)
			continue;
		theirs->id = stream->id;
		member->last_read = file->last_read;
		companions[count++] = (struct companion){file_get(data->cache, member->inode), theirs};
	}
	return count;
}

static int by_slot(const void *left, const void *right)
{
	uint32_t a = ((const struct companion *)left)->file->inode->record.slot;
	uint32_t b = ((const struct companion *)right)->file->inode->record.slot;
	return (a > b) - (a < b);
}

/* In the order of the disk, and so that a lack of room leaves no gaps. */
static void fetch_rows(struct data *data, struct companion *companions, size_t count, uint64_t unit, uint64_t end,
		       enum queue_class class)
{
	uint64_t step = round_up(BLOCKS_IN(256 * KIB), unit);
	uint64_t row = end;
	qsort(companions, count, sizeof *companions, by_slot);
	for (size_t index = 0; index < count; index++)
		row = MIN(row, frontier(companions[index].stream));
	for (row = round_down(row, unit); row < end; row += step) {
		for (struct companion *member = companions; member < companions + count; member++) {
			uint64_t first = frontier(member->stream);
			uint64_t wanted = MAX(MIN(row + step, end), first) - first;
			uint64_t room = readahead_room(data, wanted);
			extend(data, member->file, member->stream, first + MIN(wanted, room), class);
			if (room < wanted)
				return;
		}
	}
}

/* Members that are read together are fetched together, unless a unit is far more than each may have. */
static bool follow_group(struct data *data, struct file *file, struct read_stream *stream, uint64_t allowed,
			 enum queue_class class)
{
	uint64_t unit = MAX(file->inode->record.policy.stripe_unit_blocks, 1);
	uint64_t share = fair_share(data, stream);
	size_t open = data->readahead->readers.count;
	if (!file->inode->record.group || !list_holds(&data->readahead->readers, &file->reader_link) ||
	    unit > 16 * share)
		return false;
	uint64_t window = MIN(MIN(allowed, MAX(share, unit)), MAX(2 * piece_max / open, 4 * unit));
	if (stream->grouped && stream->ahead > stream->next + window - window / 4)
		return true;
	struct companion *companions = allocate(open * sizeof *companions);
	size_t count = find_companions(data, file, stream, 2 * MAX(window, unit) + 4 * BLOCKS_IN(MIB), companions);
	for (size_t index = 0; index < count; index++)
		companions[index].stream->grouped = count > 1;
	if (count > 1)
		fetch_rows(data, companions, count, unit, round_up(stream->next + window - window / 4, unit), class);
	for (size_t index = 0; index < count; index++)
		file_put(data->cache, companions[index].file);
	free(companions);
	return count > 1;
}

/* A stream fetches another `piece` when it has no more than `lead` left. */
struct refill {
	uint64_t piece, lead;
};

/*
 * A window holds its lead and half a piece on average, so a piece may be larger than the stream's share. That works
 * only while streams refill at different times, which also keeps the disk busy while a reader of all of them consumes.
 * So when memory is short, their first pieces differ in length.
 */
static struct refill refill_for(struct data *data, struct read_stream *stream, uint64_t allowed)
{
	uint64_t share = fair_share(data, stream);
	uint64_t largest = share + share / 2;
	uint64_t piece = MIN(allowed, largest);
	if (data->settings->power_save)
		return (struct refill){MIN(allowed, share), MIN(allowed, share) / 16};
	if (!stream->first_stop && share < piece_max) {
		uint64_t streams = competitors(data->readahead, stream);
		uint64_t place = data->readahead->staggered++ % streams + 1;
		stream->first_stop = stream->next + share / 4 + largest * place / streams;
	}
	if (frontier(stream) < stream->first_stop)
		return (struct refill){MIN(allowed, stream->first_stop - frontier(stream)), allowed - allowed / 4};
	return (struct refill){piece, MIN(share - piece / 2, piece - piece / 4)};
}

static void follow_stream(struct data *data, struct file *file, struct demand *demand, enum queue_class class)
{
	struct read_stream *stream = demand->stream;
	uint64_t allowed = earned(data, stream, demand);
	if (!allowed) {
		/* The first read of a file takes a little more, which costs no seek. */
		if (!stream->start)
			extend(data, file, stream, 2 * piece_min, demand->order.class);
		return;
	}
	count_active(data, stream);
	if (stream->next >= size_blocks(file) || follow_group(data, file, stream, allowed, class))
		return;
	struct refill refill = refill_for(data, stream, allowed);
	uint64_t first = frontier(stream);
	uint64_t left = first - stream->next;
	if (first >= size_blocks(file) || left > refill.lead)
		return;
	/* A little more now is cheaper than a seek for the last bit. */
	uint64_t rest = size_blocks(file) - first;
	uint64_t piece = rest <= refill.piece + refill.piece / 4 ? rest : refill.piece;
	uint64_t room = readahead_room(data, piece);
	if (room >= piece || left <= 2 * demand->count)
		extend(data, file, stream, first + MIN(piece, room), class);
}

static void follow_stride(struct data *data, struct file *file, struct stride *stride, struct read_stream *stream,
			  enum queue_class class)
{
	struct fetch_order order = {.class = class, .stream = file->inode->number};
	struct stride seen = *stride;
	uint64_t span = seen.last - seen.origin;
	bool aligned = span % seen.steps == 0;
	uint64_t blocks = MAX(seen.piece_blocks, 1) + (aligned ? 0 : 2);
	uint64_t pieces =
		MIN(MIN(4 * seen.steps, STRIDE_PIECES_MAX), MIN(piece_max, fair_share(data, stream)) / blocks);
	uint64_t from = MAX(seen.fetched_steps, seen.steps) + 1;
	if (from > seen.steps + pieces / 2 + 1 || readahead_room(data, pieces * blocks) < pieces * blocks)
		return;
	stride->fetched_steps = seen.steps + pieces;
	for (uint64_t step = from; step <= seen.steps + pieces; step++) {
		uint64_t first =
			seen.last + (uint64_t)((double)span / (double)seen.steps * (double)(step - seen.steps));
		first -= !aligned;
		if (first >= size_blocks(file) ||
		    fetch_ahead(data, file, first, first + blocks, &order) < first + blocks)
			break;
	}
}

static void follow_small_file(struct data *data, struct file *file, struct demand *demand)
{
	if (demand->first)
		return;
	struct fetch_order order = demand->order;
	if (demand->order.fetched)
		fetch_ahead(data, file, demand->count, size_blocks(file), &order);
	siblings_follow(data, &data->readahead->siblings, file->inode, demand);
}

void readahead_follow(struct data *data, struct file *file, struct demand *demand)
{
	struct read_stream *stream = demand->stream;
	if (!stream) {
		follow_small_file(data, file, demand);
		return;
	}
	enum queue_class class = class_for(file->inode, &demand->reader, QUEUE_LONG);
	uint64_t window = fixed_window(data, file);
	/* What was fetched has been dropped or taken back. */
	if (demand->order.fetched && demand->first + demand->count == stream->next)
		stream->ahead = MIN(stream->ahead, stream->next);
	if (window != READAHEAD_AUTO) {
		bool sequential = !stream->start || stream->run > demand->count;
		if (sequential && stream->ahead <= stream->next + window / 2)
			extend(data, file, stream, stream->next + window, class);
	} else if (is_strided(stride_of(file, demand), stream) &&
		   stream->run <= 2 * stride_of(file, demand)->piece_blocks) {
		follow_stride(data, file, stride_of(file, demand), stream, class);
	} else {
		follow_stream(data, file, demand, class);
	}
}
