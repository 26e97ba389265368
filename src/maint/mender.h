/* A task that gives the metadata a new mirror, if it lacks one: at the start, after a failure, on demand, or when it
 * outgrows an SSD. */
#pragma once

#include "fs/fs.h"

struct mender;

struct mender *mender_start(struct fs *fs);
void mender_stop(struct mender *mender); /* before unmounting; it waits for a copy that is under way */
