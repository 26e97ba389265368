/*
 * Where cached copies lie on an SSD. They fill a ring from the SSD's start in order of address, so the oldest lie just
 * ahead of the newest. Behind the ring's end is room for the metadata to double.
 */
#pragma once

#include "place/request.h"

struct ssd_room {
	uint64_t end;	 /* the block where the ring ends; 0 unless this is an SSD beside hard disks */
	uint64_t blocks; /* what new cached copies may take now */
	uint64_t excess; /* blocks to evict, so that new cached copies and pinned data find room */
};

struct ssd_room ssd_cache_room(const struct placer *placer, unsigned device); /* never sleeps */
unsigned ssd_cache_choose_device(const struct placer *placer);		      /* with most room; or ANY_DEVICE */
/* The device's ring. The first call finds its position, and may sleep. */
struct ssd_ring *ssd_cache_ring(struct placer *placer, unsigned device);
MUST_USE int ssd_cache_place(struct placer *placer, const struct place_request *request, struct extent *extent);
