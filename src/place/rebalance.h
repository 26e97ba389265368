/* Chooses new disks for files, either to empty a disk that is being removed, or to fill all disks about equally. */
#pragma once

#include "place/request.h"
#include "space/spread.h"

struct rebalance {
	struct placer *placer;
	bool removing;
	unsigned successor;	      /* the replacement disk, which takes all that fits; or ANY_DEVICE */
	unsigned source;	      /* the device that files are taken from */
	uint64_t avoid;		      /* the devices that the copy being decided on must keep off */
	int64_t surplus[DEVICES_MAX]; /* blocks above the device's fair share, with planned moves included */
	int64_t least[DEVICES_MAX];   /* the surplus at half its share; less would draw files back later */
	bool overfull[DEVICES_MAX];   /* as of the start: only such devices give files, and they take none */
	unsigned copies;	      /* no move may strand room for data with so many; 0 for a removal */
	struct spread spread;	      /* with planned moves included */
};

void rebalance_measure(struct rebalance *rebalance); /* sets `surplus`, `least`, `overfull` and `spread` */

/* Fills in the request to move that copy's blocks off the source. -ENOENT if they should stay. May sleep. */
MUST_USE int rebalance_file(struct rebalance *rebalance, const struct inode *inode, unsigned copy,
			    struct place_request *request);

/* Whether no balancing moves that copy off the device: it is pinned there, must never move, or is being deleted. */
bool rebalance_is_fixed(const struct inode *inode, unsigned copy, unsigned device);
struct place_request rebalance_request(const struct inode *inode, unsigned copy, unsigned target, uint64_t blocks);
