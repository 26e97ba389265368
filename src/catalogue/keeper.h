/*
 * The keeper writes the catalogues (store/catalogue.h) of a writable volume: one on each member that takes file data
 * and is no mirror. It does so only while the disk is awake, and no sync waits for it.
 *
 * The functions that wait must be called without `checkpointing`. All of them do nothing while no keeper runs.
 */
#pragma once

#include "place/placer.h"

/* Call before anything is allocated. */
void catalogues_start(struct placer *placer);
/* Brings the catalogues up to date first, except on disks that sleep and have got no data since. */
void catalogues_stop(struct space *space);

/*
 * Frees the blocks that are retained on these devices. A catalogue that cannot be brought up to date is given up for
 * that, and built again when there is room.
 */
void catalogues_release(struct space *space, uint64_t devices);
/*
 * For a member that is leaving, and is empty. The catalogues of the others get the files that came from it, and its own
 * is no longer kept. Its anchors stay, so catalogue_validate must come before it takes data again.
 */
void catalogue_hand_over(struct space *space, unsigned device);
/* Reads the catalogues of these devices, and writes again what is damaged. It returns early if the task is cancelled.
 */
void catalogues_verify(struct space *space, uint64_t devices);

enum catalogue_state {
	CATALOGUE_NEEDLESS, /* the member is a mirror, or takes no file data */
	CATALOGUE_NONE,	    /* it cannot be read alone yet */
	CATALOGUE_BEHIND,
	CATALOGUE_CURRENT,
};

struct catalogue_status {
	enum catalogue_state state;
	uint64_t seconds; /* when its snapshot was taken, since 1970; 0 if that is not known */
	bool lacks_data;  /* it is behind not only in names and attributes */
	int error;	  /* why its last update failed, or 0 */
	bool in_use;	  /* no mirror is here, and the volume is shown as of this catalogue */
};

struct catalogue_status catalogue_status(const struct space *space, unsigned device); /* never sleeps */
