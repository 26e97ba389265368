/* Names of members for messages, with enough detail for the user to find the right disk. */
#pragma once

#include "pool/pool.h"

struct member_text {
	char text[400];
};

/* "/dev/sdb1 (device 1, serial X)", or if it is not present "device 1 (not here, last seen as /dev/sdb1)". */
struct member_text pool_describe(const struct pool *pool, unsigned device);
/* "device 1 (UUID) is missing, last seen as /dev/sdb1, serial X", or what defect its disk has. */
struct member_text pool_describe_missing(const struct pool *pool, unsigned device);
