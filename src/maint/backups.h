/*
 * Gives the members the backup areas that they lack (format/backup.h), because their volume is older than format
 * version 3 or they have grown. File data is moved out of the way. An area under a zone, or under a file that must not
 * move, is done without.
 */
#pragma once

#include "fs/fs.h"

/* Whether a member lacks an area, and getting it would wake no disk. */
bool backups_are_lacking(const struct fs *fs);
void backups_complete(struct fs *fs); /* as far as it can for now */
