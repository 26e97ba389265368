/* The decisions of readahead, each pattern by itself and with no volume. */
#include "read/neighbours.h"
#include "read/rows.h"
#include "read/series.h"
#include "read/stride.h"
#include "read/tracker.h"
#include "unit.h"

enum { READ = 32 }; /* blocks in one request of the kernel's */

static const uint64_t file_blocks = BLOCKS_IN(GIB);
static const struct costs costs = {.seek_blocks = 600, .track_blocks = 400};
static const struct window_context no_history = {{600, 400}, {0, NO_STOP, true}, false, BLOCKS_IN(GIB), false};

static struct reading {
	struct tracker tracker;
	struct predictor predictor;
	struct stream_count active;
} reading;

static void note_end(struct tracker *tracker, struct read_stream *stream)
{
	predictor_note_end(&reading.predictor, stream_key(stream), stream_length(stream));
}

static void begin_reading(void)
{
	memset(&reading, 0, sizeof reading);
	reading.tracker.ended = note_end;
}

static struct read_stream *note_read(uint32_t thread, uint64_t first, uint64_t count)
{
	struct tracked_read read = {.inode = 2, .directory = 1, .thread = thread, .range = {first, first + count}};
	return tracker_note_read(&reading.tracker, &reading.predictor, &read);
}

/* Takes whatever is to be fetched as fetched. Returns how many blocks that is. */
static uint64_t refill(struct read_stream *stream, uint64_t share_blocks)
{
	struct window_context context = no_history;
	context.forecast = predictor_forecast(&reading.predictor, stream_key(stream), stream_length(stream),
					      stream_miss_cost(stream, costs));
	struct block_range range = stream_refill(stream, &context, (struct share){share_blocks, 2}, &reading.active);
	stream->ahead = MAX(stream->ahead, range.end);
	return range.end - range.first;
}

TEST(a_stream_is_fetched_in_few_refills_and_never_past_its_file)
{
	begin_reading();
	uint64_t refills = 0, fetched = 0, least = file_blocks / refill_blocks_max(costs, false);
	for (uint64_t first = 0; first < file_blocks; first += READ) {
		uint64_t blocks = refill(note_read(1, first, READ), file_blocks);
		refills += blocks != 0;
		fetched += blocks;
	}
	EXPECT_EQUAL(fetched, file_blocks - READ);
	EXPECT_BETWEEN(refills, least, least + 8);
}

TEST(a_window_stays_within_twice_its_share)
{
	begin_reading();
	uint64_t share = BLOCKS_IN(4 * MIB), widest = 0;
	for (uint64_t first = 0; first < file_blocks / 4; first += READ) {
		struct read_stream *stream = note_read(1, first, READ);
		refill(stream, share);
		widest = MAX(widest, stream_fetched_end(stream) - first);
	}
	EXPECT_BETWEEN(widest, share, 2 * share + READ);
}

TEST(random_reads_get_no_window_and_leave_a_slow_stream_its_own)
{
	begin_reading();
	struct dice dice = {1};
	EXPECT(refill(note_read(1, 0, READ), file_blocks));
	for (unsigned count = 0; count < 2 * STREAMS_KEPT; count++) {
		struct read_stream *stream = note_read(2, file_blocks + dice_below(&dice, 10000 * file_blocks), READ);
		struct window_context context = no_history;
		context.forecast = predictor_forecast(&reading.predictor, stream_key(stream), READ,
						      stream_miss_cost(stream, costs));
		EXPECT_EQUAL(stream_window_limit(stream, &context), 0);
	}
	struct read_stream *slow = note_read(1, READ, READ);
	EXPECT(stream_length(slow) == 2 * (uint64_t)READ && slow->ahead > slow->next);
}

TEST(requests_that_change_places_stay_one_stream_and_only_two_steps_down_turn_it)
{
	begin_reading();
	static const unsigned order[] = {1, 0, 2, 4, 3, 6, 5, 7};
	struct read_stream *stream = NULL;
	for (unsigned index = 0; index < COUNT_OF(order); index++)
		stream = note_read(1, 1000 + order[index] * READ, READ);
	EXPECT(!stream->backward);
	EXPECT_EQUAL(stream_length(stream), COUNT_OF(order) * READ);
	for (uint64_t step = 0; step < 5; step++)
		stream = note_read(1, 9000 - step, 1);
	EXPECT(stream->backward);
	EXPECT_EQUAL(stream_range(stream, (struct block_range){stream->next, stream->next + 1}).first, 8995);
}

TEST(a_stream_ends_when_its_thread_leaves_unless_that_reads_several_in_turn)
{
	begin_reading();
	struct read_stream *streams[5];
	for (uint64_t round = 0; round < 3; round++) {
		for (uint64_t column = 0; column < COUNT_OF(streams); column++)
			streams[column] = note_read(1, 10000 * (column + 1) + round * READ, READ);
		EXPECT_EQUAL(reading.tracker.live.count, round == 0 ? 1 : round == 1 ? 3 : 5);
	}
	EXPECT_EQUAL(tracker_next_start(&reading.tracker, streams[1], file_blocks), streams[2]->start);
	for (uint64_t count = 0; count < 30; count++)
		note_read(1, 100000 + 1000 * count, 1);
	EXPECT(streams[0]->ended && streams[4]->ended);
}

TEST(the_predictor_foresees_the_usual_length_for_the_thread_and_for_the_place)
{
	begin_reading();
	struct run_key key = {RUN_FROM_MIDDLE, 1, 2};
	for (unsigned run = 0; run < 3; run++) {
		predictor_note_growth(&reading.predictor, key, 16, 500);
		predictor_note_end(&reading.predictor, key, 500);
	}
	static const struct run_key alike[] = {{RUN_FROM_MIDDLE, 1, 3}, {RUN_FROM_MIDDLE, 4, 2}};
	for (unsigned index = 0; index < COUNT_OF(alike); index++) {
		struct forecast forecast = predictor_forecast(&reading.predictor, alike[index], 16, 300);
		EXPECT(forecast.known == 500 && forecast.stop == 500);
	}
	EXPECT(predictor_forecast(&reading.predictor, (struct run_key){RUN_FROM_START, 1, 2}, 16, 300).stop == NO_STOP);
	EXPECT(predictor_forecast(&reading.predictor, key, 700, 300).stop == NO_STOP);
}

TEST(waste_forbids_bold_guesses_until_much_more_has_been_read)
{
	begin_reading();
	struct run_key key = {RUN_FROM_START, 1, 2};
	predictor_charge(&reading.predictor, key, 100);
	predictor_note_growth(&reading.predictor, key, 1, 1000);
	EXPECT(!predictor_forecast(&reading.predictor, key, 1, 1).trusted);
	predictor_note_growth(&reading.predictor, key, 1000, 2000);
	EXPECT(predictor_forecast(&reading.predictor, key, 1, 1).trusted);
}

/* Rows: aligned or not; up or down. */
TEST_EACH(a_stride_predicts_its_next_runs, 4)
{
	struct stride stride = {0};
	uint64_t distance_bytes = MIB + row % 2 * UINT64_C(1000), starts[40];
	for (uint64_t step = 0; step < COUNT_OF(starts); step++)
		starts[step] = BLOCKS_IN((row / 2 ? 50 - step : 1 + step) * distance_bytes);
	for (unsigned step = 0; step < 20; step++) {
		stride_begin_record(&stride, (struct block_range){starts[step], starts[step] + 4});
		EXPECT_EQUAL(stride_predicts(&stride), step >= 3);
	}
	struct window_context context = no_history;
	context.forecast.known = stride.steps;
	context.costs.track_blocks = BLOCKS_IN(16 * MIB); /* so that the gaps are narrow */
	struct stride_plan plan;
	EXPECT(stride_plan(&stride, &context, 32, &plan));
	EXPECT_BETWEEN(plan.last_step * plan.record_blocks, 16, 32);
	for (uint64_t ahead = plan.first_step; ahead <= plan.last_step; ahead++)
		EXPECT_BETWEEN(starts[19 + ahead], stride_record(&plan, ahead).first,
			       stride_record(&plan, ahead).end - 4);
	stride_note_fetched(&stride, &plan);
	EXPECT(!stride_plan(&stride, &context, 32, &plan));
}

/* The first distances are whole blocks by chance. */
TEST(records_that_lie_far_apart_are_fetched_with_room_for_drift)
{
	struct stride stride = {0};
	const uint64_t distance_bytes = 14 * MIB - 600, origin = BLOCK_BYTES - 1;
	for (uint64_t step = 0; step < 7; step++) {
		uint64_t first = (origin + step * distance_bytes) / BLOCK_BYTES;
		stride_begin_record(&stride, (struct block_range){first, first + 2});
	}
	struct window_context context = no_history;
	context.forecast.known = stride.steps;
	struct stride_plan plan;
	EXPECT(stride_plan(&stride, &context, BLOCKS_IN(GIB), &plan) && plan.last_step >= 16);
	for (uint64_t ahead = plan.first_step; ahead <= plan.last_step; ahead++)
		EXPECT_BETWEEN((origin + (6 + ahead) * distance_bytes) / BLOCK_BYTES, stride_record(&plan, ahead).first,
			       stride_record(&plan, ahead).end - 2);
}

TEST(a_window_of_rows_stops_where_another_reader_began)
{
	static struct rows rows;
	const struct row_shape shape = {1, 64, 256};
	const uint64_t row = row_blocks(&shape), budget = 8 * row;
	EXPECT_EQUAL(row_position(&shape, 2, 3 * 256 + 5), 3 * row + 2 * shape.cell + 5);
	struct row_stream *ours = rows_oldest(&rows), *theirs = rows_oldest(&rows);
	*ours = (struct row_stream){shape, 0, row, row, .horizon = NO_STOP, .columns = 64, .read_blocks = row};
	EXPECT_EQUAL(rows_window_end(&rows, ours, costs, budget, 0), 5 * row);
	EXPECT_EQUAL(rows_window_end(&rows, ours, costs, budget, UINT64_C(3) * 64), 3 * row);
	*theirs = (struct row_stream){shape, 2 * row, 2 * row, 3 * row, .columns = 64};
	EXPECT_EQUAL(rows_window_end(&rows, ours, costs, budget, 0), 2 * row);
	EXPECT(rows_find(&rows, 1, 2 * row + 5, row, row) == theirs && rows_find(&rows, 1, row + 5, row, row) == ours);
	EXPECT(!rows_find(&rows, 1, 5 * row, row, row) && !rows_find(&rows, 2, row, row, row));
}

TEST(only_a_reader_of_whole_cells_at_one_offset_crosses_a_row)
{
	static struct rows rows;
	const struct row_shape shape = {1, 64, 256};
	EXPECT(!rows_note_turn(&rows, &shape, 1, 0, (struct block_range){1000, 1234}, true)->across);
	EXPECT(rows_note_turn(&rows, &shape, 1, 1, (struct block_range){1000, 1001}, true)->across);
	EXPECT(!rows_note_turn(&rows, &shape, 1, 2, (struct block_range){1000, 1234}, true)->across);
	EXPECT(!rows_note_turn(&rows, &shape, 1, 3, (struct block_range){5000, 5234}, true)->across);
}

TEST(a_series_predicts_only_while_the_expected_file_comes)
{
	begin_reading();
	struct series series = {0};
	for (uint64_t number = 10; number < 20; number += 2) {
		series_note_start(&series, 1, number, 1, number);
		series.expected = number + 2;
		EXPECT_EQUAL(series_predicts(&series, &reading.predictor), number >= 14);
	}
	series_note_start(&series, 1, 21, 1, 21);
	series.expected = 22;
	EXPECT(!series_predicts(&series, &reading.predictor));
}

TEST(neighbours_that_nobody_reads_cost_a_small_part_of_each_seek)
{
	enum { MISSES = 1000, FILE_BLOCKS = 4 };
	struct neighbours neighbours = {0};
	uint64_t fetched = 0;
	for (uint64_t miss = 1; miss <= MISSES; miss++) {
		struct small_read read = {1, miss * 100000, FILE_BLOCKS, .missed = true};
		read.costs = costs;
		uint64_t address = neighbours_note_read(&neighbours, costs, &read);
		struct scan scan = scan_after(&neighbours, costs, 1, address, file_blocks);
		for (; scan_wants(&scan, 1, FILE_BLOCKS, address); address += FILE_BLOCKS, fetched += FILE_BLOCKS)
			scan_note_fetched(&scan, address, FILE_BLOCKS);
		neighbours_end_scan(&neighbours, &scan);
	}
	EXPECT_BETWEEN(fetched, costs.seek_blocks, MISSES * costs.seek_blocks / 16);
}

TEST(streams_that_have_stopped_give_up_their_share)
{
	struct stream_count active = {.period = 1};
	uint64_t counted_in[8] = {0};
	for (unsigned index = 0; index < 2 * COUNT_OF(counted_in); index++)
		stream_count_add(&active, &counted_in[index / 2], SECOND);
	EXPECT_EQUAL(share_of(&active, 800, 0).blocks, 100);
	stream_count_remove(&active, &counted_in[7]);
	EXPECT_EQUAL(share_of(&active, 700, 0).blocks, 100);
	stream_count_add(&active, &counted_in[0], 3 * STREAM_COUNT_PERIOD);
	EXPECT_EQUAL(share_of(&active, 800, 0).blocks, 400);
	EXPECT_EQUAL(share_of(&active, 800, 4).blocks, 200);
}
