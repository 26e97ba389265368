/*
 * A task that gives the metadata the mirrors that it wants: at the start, when the members or that number have changed,
 * and when it outgrows an SSD.
 */
#pragma once

#include "fs/fs.h"

struct mender;

struct mender *mender_start(struct fs *fs);
void mender_stop(struct mender *mender); /* before unmounting; it waits for a copy that is under way */
