/* Where files go when they leave a disk: because it is being removed, or to make all about equally full. */
#pragma once

#include "place/request.h"

struct rebalance {
	struct placer *placer;
	bool removing;
	unsigned heir;		      /* takes all that it has room for; or ANY_DEVICE */
	unsigned source;	      /* that files are taken from */
	uint64_t avoid;		      /* the devices that the copy being decided on must keep off */
	int64_t surplus[DEVICES_MAX]; /* blocks above the device's fair share, counting moves as done */
	int64_t least[DEVICES_MAX];   /* the surplus at half of that share: with less it would invite files back */
	bool gives[DEVICES_MAX]; /* it was overfull at the start. It takes no file, and only such a device gives any */
};

void rebalance_measure(struct rebalance *rebalance); /* sets `surplus`, `least` and `gives` */
bool rebalance_is_overfull(const struct rebalance *rebalance, unsigned device);

/* Fills in the request for that copy's blocks on the source. -ENOENT if they stay. May sleep. */
MUST_USE int rebalance_file(struct rebalance *rebalance, const struct inode *inode, unsigned copy,
			    struct place_request *request);
