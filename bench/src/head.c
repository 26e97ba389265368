#include "head.h"

#include <stdatomic.h>

enum { SAMPLES_MAX = 2048 };

static const double first_interval_seconds = 0.005;

struct following {
	struct head_track *track;
	const struct reading *reading;
	struct outcome outcome;
	double start_seconds;
	atomic_bool done;
};

/* However long the job, the picture stays small. */
static void thin_out(struct head_track *track)
{
	for (size_t i = 1; i < json_array_size(track->samples); i++)
		json_array_remove(track->samples, i);
	track->interval_seconds *= 2;
}

static void take_samples(struct following *following)
{
	struct head_track *track = following->track;
	/* Not at once: the head is still where set-up left it. */
	do {
		sleep_until(seconds_now() + track->interval_seconds);
		if (json_array_size(track->samples) == SAMPLES_MAX)
			thin_out(track);
		json_t *sample = daemon_head_offsets();
		json_array_insert_new(sample, 0, json_real(track->seconds + seconds_now() - following->start_seconds));
		json_array_append_new(track->samples, sample);
	} while (!following->done);
}

static void read_or_sample(void *context, unsigned number)
{
	struct following *following = context;
	if (number) {
		take_samples(following);
		return;
	}
	struct meter start = meter_read();
	following->outcome.bytes = read_in_turn(following->reading);
	following->outcome.meter = meter_since(&start);
	following->done = true;
}

struct outcome head_follow(struct head_track *track, const struct reading *reading)
{
	if (!track->samples) {
		track->samples = json_array();
		track->interval_seconds = first_interval_seconds;
	}
	target_go_cold();
	struct following following = {track, reading, .start_seconds = seconds_now()};
	in_threads(2, read_or_sample, &following);
	track->seconds += following.outcome.meter.seconds;
	return following.outcome;
}
