#include "disk/drive.h"

#include <math.h>

/* The platter is one spiral of constant bit density, so the rate follows the radius. */
double drive_rate_at(const struct drive_spec *spec, uint64_t offset)
{
	double outer = spec->outer_rate * spec->outer_rate, inner = spec->inner_rate * spec->inner_rate;
	return sqrt(outer - (outer - inner) * (double)offset / (double)spec->capacity);
}

/* Time to stream from offset 0 to `offset`; modulo one revolution it is the sector's angle. */
static double spiral_time(const struct drive_spec *spec, uint64_t offset)
{
	return 2 * (double)offset / (spec->outer_rate + drive_rate_at(spec, offset));
}

/* a + b sqrt(d) + c d, fitted to the three seek times of a data sheet. */
double drive_seek_time(const struct drive_spec *spec, uint64_t from, uint64_t to)
{
	if (spec->revolution == 0 || fabs(spiral_time(spec, to) - spiral_time(spec, from)) < spec->revolution)
		return 0;
	/* The difference of the radii, in a form that also holds where both rates are equal. */
	double distance = fabs((double)from - (double)to) / (double)spec->capacity *
			  (spec->outer_rate + spec->inner_rate) / (drive_rate_at(spec, from) + drive_rate_at(spec, to));
	double range = spec->seek_full - spec->seek_track;
	double b = 5 * (spec->seek_average - spec->seek_track - range / 3);
	return spec->seek_track + b * sqrt(distance) + (range - b) * distance;
}

double drive_stream_time(const struct drive_spec *spec, uint64_t from, uint64_t to)
{
	return spiral_time(spec, to) - spiral_time(spec, from);
}

double drive_access_time(const struct drive_spec *spec, uint64_t from, uint64_t to)
{
	double gap = drive_stream_time(spec, from, to);
	if (fabs(gap) < spec->revolution)
		return gap < 0 ? gap + spec->revolution : gap;
	return drive_seek_time(spec, from, to) + spec->revolution / 2;
}

double drive_positioning_time(const struct drive_spec *spec, uint64_t from, uint64_t to, double now)
{
	double seek = drive_seek_time(spec, from, to) + (to == from ? 0 : spec->overhead);
	if (spec->revolution == 0)
		return seek;
	double wait = fmod(spiral_time(spec, to) - now - seek, spec->revolution);
	if (wait < -1e-7) /* less is rounding error on a sector that is under the head */
		wait += spec->revolution;
	return seek + (wait > spec->revolution - 1e-7 ? 0 : wait);
}
