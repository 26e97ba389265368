/*
 * Taking back a member that has lost writes, such as one restored from an earlier image. Any of its blocks may hold
 * older data, even another file's. Checksums tell which, so the blocks that have none are dealt with before it joins.
 * It then carries MEMBER_OUTDATED until a service has read all its data, and healed what another copy can replace.
 */
#pragma once

#include "fs/fs.h"

/*
 * For a member that is still absent. Drops its copies of files with blocks that lack a checksum, wherever another disk
 * has them. If it has the only copy of such a block, this changes nothing and fails, unless `unverified`.
 */
MUST_USE int outdated_prepare(struct fs *fs, unsigned device, bool unverified, struct error *error);

void catch_up_start(struct fs *fs);
void catch_up_stop(struct fs *fs);
