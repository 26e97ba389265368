/*
 * Opens a disk that may be a member, in order to read its label. The search for members meets every disk of the
 * machine, and any of those may hang. Linux cannot take a read back, so a task of its own does the opening, and is left
 * behind if the disk does not answer.
 */
#pragma once

#include "disk/disk.h"

/*
 * As file_disk_open with FILE_PEEK, but with the runtime's lock held. -ETIMEDOUT if the disk stays silent for a spin-up
 * and then for `timeout`, where 0 is for ever; or if it is slow and the calling task is cancelled.
 */
MUST_USE int peek_open(struct runtime *runtime, const char *path, nanos timeout, struct disk **disk,
		       struct error *error);
int peek_refuse(const char *path, struct error *error); /* returns that -ETIMEDOUT, with its message */
