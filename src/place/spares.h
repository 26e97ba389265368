/*
 * Where spares lie on an SSD: in a ring from its start, written in order of address, so that the oldest lie just ahead
 * of the newest. Behind the ring's end is room for the metadata to double.
 */
#pragma once

#include "place/request.h"

struct spare_room {
	uint64_t end;	 /* no spare should lie from this block on; 0 on a device that is not set aside */
	uint64_t blocks; /* that new spares may take now */
	uint64_t excess; /* blocks of spares that should go, so that new ones and pinned data find room */
};

struct spare_room spares_room(const struct placer *placer, unsigned device); /* never sleeps */
unsigned spares_choose_device(const struct placer *placer);		     /* with most room; or ANY_DEVICE */
/* Loads the device's place in the ring if that is not known yet, which may sleep. */
struct spare_ring *spares_ring(struct placer *placer, unsigned device);
MUST_USE int spares_place(struct placer *placer, const struct place_request *request, struct extent *extent);
