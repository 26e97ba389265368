/*
 * The service that gives the metadata the mirrors that it wants. It looks at them at the start, when the members or the
 * wanted number have changed, when the metadata outgrows an SSD, and when room has been freed for a mirror that had
 * none. It also keeps the wanted number in line with the files: three while any inode wants three copies, and else two.
 */
#pragma once

#include "fs/fs.h"

void resilverer_start(struct fs *fs);
/* Also stops all jobs. A resilver that is under way is abandoned, and starts over at the next start. */
void resilverer_stop(struct fs *fs);
