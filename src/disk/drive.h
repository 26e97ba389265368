/*
 * A drive's data sheet, and the transfer and seek times that follow from it. The scheduler estimates with these, and
 * bench/mechanism.h builds an emulated drive on them; only the emulation uses the fields from `write_cache` on.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sizes in bytes, times in seconds, rates in bytes a second. */
struct drive_spec {
	const char *name;
	uint64_t capacity;
	double revolution; /* 0 for an SSD */
	double outer_rate, inner_rate;
	double seek_track, seek_average, seek_full;
	uint64_t write_cache;
	uint64_t lookahead_idle;     /* read past a request while nothing else waits */
	uint64_t lookahead_stream;   /* read past a sequential request even though others wait */
	double aging;		     /* positioning time forgiven per second of waiting */
	int reads_seen, writes_seen; /* how many of the oldest reads, and dirty extents, it chooses among */
	double overhead;	     /* before each move of the head; an SSD's access time */
	double flush;		     /* what a flush costs beyond writing the cache out */
	double spin_up;		     /* from standby; 0 if it has none */
	bool write_through;	     /* the write cache is off */
	double journal_entry;	     /* if not 0, a flush puts short writes in a journal, at this cost each */
};

/* Offsets are in bytes, and at most the capacity. */
double drive_rate_at(const struct drive_spec *spec, uint64_t offset);
double drive_stream_time(const struct drive_spec *spec, uint64_t from, uint64_t to);
double drive_seek_time(const struct drive_spec *spec, uint64_t from, uint64_t to);
/* The expected time to get from `from` to `to`: a short gap passes under the head, else a seek and half a turn. */
double drive_access_time(const struct drive_spec *spec, uint64_t from, uint64_t to);
/* The exact time for that, when the head sets out at `now`. */
double drive_positioning_time(const struct drive_spec *spec, uint64_t from, uint64_t to, double now);
