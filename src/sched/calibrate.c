/*
 * A drive reads ahead but never behind, so each series of small reads moves towards lower addresses, which are not
 * cached. A busy host can only add time, so each figure is a median or a minimum.
 */
#include "sched/calibrate.h"

enum { PROBES = 8, SAMPLES = 24, CHUNK_BLOCKS = REQUEST_BLOCKS_MAX };

static const nanos instant = 500 * MICROSECOND; /* no head moves so quickly */
static const nanos revolution_min = 3500 * MICROSECOND, revolution_max = 17 * MILLISECOND;
static const nanos revolution_typical = 60 * SECOND / 7200;
static const nanos stream_time = 150 * MILLISECOND;
static const nanos series_time_max = 2 * SECOND;
static const uint64_t window_blocks_max = BLOCKS_IN(256 * MIB);

struct calibrator {
	struct runtime *runtime;
	struct queue *queue;
	uint64_t blocks;
	uint64_t window; /* a series stays within so many blocks of where it aims */
	void *buffer;
	int result;
};

/* Times, shortest first. */
struct samples {
	nanos times[SAMPLES];
	unsigned count;
};

static void samples_add(struct samples *samples, nanos time)
{
	unsigned at = samples->count++;
	for (; at && samples->times[at - 1] > time; at--)
		samples->times[at] = samples->times[at - 1];
	samples->times[at] = time;
}

static nanos samples_median(const struct samples *samples)
{
	return samples->times[samples->count / 2];
}

static nanos timed_read(struct calibrator *calibrator, uint64_t block, uint64_t blocks)
{
	nanos start = runtime_now(calibrator->runtime);
	if (!calibrator->result)
		calibrator->result =
			queue_transfer(calibrator->queue, QUEUE_SHORT, DISK_READ, block, blocks, calibrator->buffer);
	return runtime_now(calibrator->runtime) - start;
}

/* A random number below `limit`, so that an earlier calibration has left nothing useful in the drive's cache. */
static uint64_t random_below(const struct calibrator *calibrator, uint64_t limit)
{
	return calibrator->runtime->random(calibrator->runtime) % MAX(limit, 1);
}

/*
 * Reads to and fro between the windows that start at `low` and `high`, leaving out what a cache answered.
 * Pauses of up to `spread` make the platter stand at a different angle each time.
 */
static struct samples time_seeks(struct calibrator *calibrator, uint64_t low, uint64_t high, unsigned count,
				 nanos spread)
{
	struct samples samples = {0};
	uint64_t step = calibrator->window / (count + 2);
	uint64_t shift = random_below(calibrator, step);
	nanos end = runtime_now(calibrator->runtime) + series_time_max;
	timed_read(calibrator, high + count * step + shift, 1);
	for (unsigned i = 0; i < count && runtime_now(calibrator->runtime) < end; i++) {
		runtime_pause(calibrator->runtime, spread * i / count);
		nanos time = timed_read(calibrator, (i % 2 ? high : low) + (count - 1 - i) * step + shift, 1);
		if (time >= instant)
			samples_add(&samples, time);
	}
	return samples;
}

/* The block before the one just read comes round after one turn. 0 if the drive has kept the whole track. */
static nanos measure_revolution(struct calibrator *calibrator)
{
	struct samples samples = {0};
	uint64_t block = calibrator->blocks / 4 + random_below(calibrator, calibrator->window);
	timed_read(calibrator, block, 1);
	while (samples.count < PROBES)
		samples_add(&samples, timed_read(calibrator, --block, 1));
	nanos time = samples_median(&samples);
	return time >= revolution_min && time <= revolution_max ? time : 0;
}

/* Each sample is the seek plus a rotational delay. Those are spread evenly, so the shortest has a known, small one. */
static nanos seek_time(const struct samples *samples, nanos revolution)
{
	return samples->count ? MAX(samples->times[0] - revolution / (samples->count + 1), instant / 2) : 0;
}

/* Bytes a second, in the outermost or innermost part of the device. */
static uint64_t measure_rate(struct calibrator *calibrator, bool inner)
{
	struct samples samples = {0};
	uint64_t chunks = MIN(SAMPLES, calibrator->blocks / CHUNK_BLOCKS / 4);
	uint64_t block = calibrator->window + random_below(calibrator, calibrator->window);
	if (inner)
		block = calibrator->blocks - block - (chunks + 1) * CHUNK_BLOCKS;
	timed_read(calibrator, block, CHUNK_BLOCKS);
	nanos end = runtime_now(calibrator->runtime) + stream_time;
	while (samples.count < chunks && (samples.count < 3 || runtime_now(calibrator->runtime) < end)) {
		block += CHUNK_BLOCKS;
		samples_add(&samples, timed_read(calibrator, block, CHUNK_BLOCKS));
	}
	return CHUNK_BLOCKS * BLOCK_BYTES * (uint64_t)SECOND / (uint64_t)MAX(samples_median(&samples), 1);
}

static void measure(struct calibrator *calibrator, struct calibration *result)
{
	uint64_t last = calibrator->blocks - calibrator->window;
	struct samples probes = time_seeks(calibrator, calibrator->window, last - calibrator->window, PROBES, 0);
	if (probes.count < PROBES - 2)
		return;
	nanos revolution = measure_revolution(calibrator);
	nanos spread = revolution ? revolution : revolution_typical;
	struct samples far = time_seeks(calibrator, 0, last, SAMPLES, spread);
	if (far.count < SAMPLES * 3 / 4)
		return;
	/* The middle half of the times spans half a turn. A device that is slow but steady has no platter. */
	nanos turn_seen = 2 * (far.times[far.count * 3 / 4] - far.times[far.count / 4]);
	if (turn_seen < revolution_min / 2)
		return;
	if (!revolution)
		revolution = CLAMP(turn_seen, revolution_min, revolution_max);

	/* A seek over three tenths of the stroke takes as long as the average one. */
	struct samples middle = time_seeks(calibrator, last / 20 * 7, last / 20 * 13, SAMPLES, spread);
	uint64_t few_tracks = MIN(BLOCKS_IN(24 * MIB), calibrator->blocks / 8);
	struct samples near = time_seeks(calibrator, last / 2 - few_tracks, last / 2, SAMPLES, spread);
	nanos full = MIN(seek_time(&far, revolution), SECOND);
	nanos track = MIN(seek_time(&near, revolution), full);
	/* Within these bounds the seek curve through the three points is monotonic. */
	nanos average = CLAMP(seek_time(&middle, revolution), track + (full - track) / 3, full - (full - track) / 3);
	*result = (struct calibration){
		.revolution_ns = (uint32_t)revolution,
		.seek_track_ns = (uint32_t)track,
		.seek_average_ns = (uint32_t)average,
		.seek_full_ns = (uint32_t)full,
	};
	result->outer_rate = measure_rate(calibrator, false);
	result->inner_rate = measure_rate(calibrator, true);
}

/* A busy host, a cache or a network can give any figures. Those of an array may add up the rates of its drives. */
static bool calibration_is_possible(const struct calibration *figures, const struct disk *disk)
{
	const uint64_t rate_min = 5 * MIB, drive_rate_max = GIB, array_drives_max = 16;
	const nanos track_seek_max = 15 * MILLISECOND, full_seek_max = 100 * MILLISECOND;
	bool is_array = disk->drives.count > 1 || disk->optimal_blocks;
	return figures->inner_rate >= rate_min &&
	       figures->outer_rate <= drive_rate_max * (is_array ? array_drives_max : 1) &&
	       figures->inner_rate <= figures->outer_rate * 3 / 2 && figures->outer_rate <= figures->inner_rate * 4 &&
	       figures->seek_track_ns <= track_seek_max && figures->seek_full_ns <= full_seek_max;
}

int calibrate(struct queue *queue, struct calibration *result)
{
	*result = (struct calibration){0};
	uint64_t blocks = queue->disk->blocks;
	if (blocks < BLOCKS_IN(DEVICE_BYTES_MIN) || queue->disk->solid_state)
		return 0;
	struct calibrator calibrator = {queue->runtime, queue, blocks, MIN(blocks / 16, window_blocks_max)};
	calibrator.buffer = allocate_aligned(CHUNK_BLOCKS * BLOCK_BYTES);
	/* Wake the drive first, so that no figure includes a spin-up. */
	if (runtime_now(queue->runtime) - queue->rested_since >= SECOND)
		timed_read(&calibrator, random_below(&calibrator, blocks), 1);
	measure(&calibrator, result);
	free(calibrator.buffer);
	if (calibrator.result || !calibration_is_possible(result, queue->disk))
		*result = (struct calibration){0};
	return calibrator.result;
}

bool calibrate_correct_class(struct runtime *runtime, struct disk *disk)
{
	/* The quickest hard disks take this long for an average read; an SSD behind a network takes less. */
	const nanos access_min = 4 * MILLISECOND;
	const struct sched_settings settings = SCHED_SETTINGS_DEFAULT;
	if (!disk->solid_state)
		return false;
	disk->solid_state = false;
	struct calibration figures;
	struct queue *queue = queue_start(runtime, disk, &settings);
	bool seeks = calibrate(queue, &figures) == 0 && figures.seek_full_ns >= 2 * instant &&
		     figures.seek_average_ns + figures.revolution_ns / 2 >= access_min;
	queue_stop(queue);
	disk->solid_state = !seeks;
	return seeks;
}
