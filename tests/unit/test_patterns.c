/* The decisions of readahead, each pattern by itself and with no volume. */
#include "read/rows.h"
#include "read/siblings.h"
#include "read/stride.h"
#include "unit.h"

enum { READ = 32 }; /* blocks in one request of the kernel's */

static const uint64_t file_blocks = BLOCKS_IN(GIB);

struct reading {
	struct streams streams;
	struct stride stride;
	struct census census;
	uint64_t clock;
};

static struct read_stream *note_read(struct reading *reading, uint64_t first, uint64_t count)
{
	struct block_range read = {first, first + count};
	struct read_stream *stream = streams_find(&reading->streams, read);
	if (!stream) {
		stride_end_run(&reading->stride);
		stream = streams_begin(&reading->streams, first, 1, reading->clock);
		stride_begin_run(&reading->stride, stream);
	}
	stream_advance(stream, read, ++reading->clock);
	return stream;
}

/* Reads on, and takes whatever is to be fetched as fetched. Returns how many blocks that is. */
static uint64_t read_and_refill(struct reading *reading, uint64_t first, uint64_t share_blocks)
{
	struct read_stream *stream = note_read(reading, first, READ);
	uint64_t limit = stream_window_limit(stream, READ, false);
	if (!limit)
		return 0;
	struct block_range refill =
		stream_refill(stream, limit, file_blocks, (struct share){share_blocks, 2}, &reading->census, false);
	stream->ahead = MAX(stream->ahead, refill.end);
	return refill.end - refill.first;
}

TEST(a_stream_is_fetched_in_few_refills_and_never_past_its_file)
{
	struct reading reading = {0};
	uint64_t refills = 0, fetched = 0;
	for (uint64_t first = 0; first < file_blocks; first += READ) {
		uint64_t blocks = read_and_refill(&reading, first, file_blocks);
		refills += blocks != 0;
		fetched += blocks;
	}
	EXPECT_EQUAL(fetched, file_blocks - READ);
	EXPECT_BETWEEN(refills, file_blocks / REFILL_BLOCKS_MAX, file_blocks / REFILL_BLOCKS_MAX + 8);
}

TEST(a_window_stays_within_twice_its_share)
{
	struct reading reading = {0};
	uint64_t share = BLOCKS_IN(4 * MIB), widest = 0;
	for (uint64_t first = 0; first < file_blocks / 4; first += READ) {
		read_and_refill(&reading, first, share);
		widest = MAX(widest, stream_fetched_end(streams_find(
					     &reading.streams, (struct block_range){first + READ, first + 2 * READ})) -
					     first);
	}
	EXPECT_BETWEEN(widest, share, 2 * share + READ);
}

TEST(random_reads_get_no_window_and_leave_a_slow_stream_its_own)
{
	struct reading reading = {0};
	struct dice dice = {1};
	EXPECT(read_and_refill(&reading, 0, file_blocks));
	for (unsigned count = 0; count < 10 * STREAMS_PER_FILE; count++)
		EXPECT_EQUAL(
			read_and_refill(&reading, file_blocks / 2 + dice_below(&dice, file_blocks / 4), file_blocks),
			0);
	EXPECT_EQUAL(note_read(&reading, READ, READ)->run, 2 * READ);
}

TEST_EACH(a_stride_predicts_its_next_runs_whether_or_not_it_is_aligned, 2)
{
	struct reading reading = {0};
	uint64_t distance_bytes = MIB + row * 1000, step = 1;
	struct read_stream *run;
	do
		run = note_read(&reading, BLOCKS_IN(step++ * distance_bytes), 4);
	while (step < 20 && !stride_predicts(&reading.stride, run));
	EXPECT_BETWEEN(step, 4, 6);
	while (step < 20)
		note_read(&reading, BLOCKS_IN(step++ * distance_bytes), 4);
	struct stride_plan plan;
	EXPECT(stride_plan(&reading.stride, 64, &plan));
	EXPECT_BETWEEN(plan.last_step * plan.run_blocks, 32, 64);
	for (uint64_t ahead = plan.first_step; ahead <= plan.last_step; ahead++) {
		uint64_t first = BLOCKS_IN((step - 1 + ahead) * distance_bytes);
		EXPECT_BETWEEN(first, stride_run(&plan, ahead).first, stride_run(&plan, ahead).end - 4);
	}
	stride_note_fetched(&reading.stride, &plan);
	EXPECT(!stride_plan(&reading.stride, 64, &plan));
}

TEST(rows_end_on_a_unit_and_take_in_only_members_that_are_near)
{
	struct reading ours = {0}, near = {0}, far = {0};
	uint64_t unit = 235;
	struct read_stream *stream = note_read(&ours, 0, READ);
	struct rows_plan plan;
	EXPECT(!rows_plan(stream, unit, file_blocks, 4, 2, &plan));
	EXPECT(rows_plan(stream, unit, 8 * unit, file_blocks, 2, &plan) && plan.due);
	EXPECT_EQUAL(plan.end % unit, 0);
	struct read_stream *theirs = note_read(&near, unit, READ);
	note_read(&far, file_blocks / 2, READ);
	EXPECT(rows_companion(&near.streams, stream, plan.reach) == theirs);
	EXPECT(!rows_companion(&far.streams, stream, plan.reach));
	EXPECT_EQUAL(rows_missing(&plan, theirs, unit).first, unit + READ);
}

TEST(small_files_in_order_start_a_scan_that_passes_over_strangers_and_large_files)
{
	struct siblings siblings = {0};
	struct sibling_scan scan;
	EXPECT(!siblings_note_read(&siblings, 900, 2, true, &scan));
	EXPECT(!siblings_note_read(&siblings, 100, 2, true, &scan));
	EXPECT(siblings_note_read(&siblings, 101, 2, true, &scan));
	EXPECT_EQUAL(scan.next, 102);
	EXPECT(!sibling_scan_take(&scan, 102, 3, 1));
	EXPECT(!sibling_scan_take(&scan, 103, 2, SIBLING_BLOCKS_MAX + 1));
	while (sibling_scan_goes_on(&scan))
		EXPECT(sibling_scan_take(&scan, scan.next, 2, 16));
	siblings_end_scan(&siblings, &scan);
	uint64_t end = scan.next, number = 102;
	while (number < end && !siblings_note_read(&siblings, number, 2, false, &scan))
		number++;
	EXPECT_BETWEEN(number, 104, end - 4);
	EXPECT_EQUAL(scan.next, end);
}

TEST(streams_that_have_stopped_give_up_their_share)
{
	struct census census = {.period = 1};
	uint64_t counted_in[8] = {0};
	for (unsigned index = 0; index < 2 * COUNT_OF(counted_in); index++)
		census_count(&census, &counted_in[index / 2], SECOND);
	EXPECT_EQUAL(share_of(&census, 800, 0).blocks, 100);
	census_count(&census, &counted_in[0], 3 * CENSUS_PERIOD);
	EXPECT_EQUAL(share_of(&census, 800, 0).blocks, 400);
	EXPECT_EQUAL(share_of(&census, 800, 4).blocks, 200);
}
