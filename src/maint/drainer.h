/*
 * The service that drains a member which keeps failing (sched/condition.h), and moves its data and metadata to the
 * others while it can still be read. It does so only if they can keep every file's copies, and have room to spare. The
 * disk stays a member, and nothing is ever given up. MEMBER_FAILING records the decision, so the moving goes on after a
 * mount.
 */
#pragma once

#include "fs/fs.h"

void drainer_start(struct fs *fs);
void drainer_stop(struct fs *fs); /* does nothing if it is not running */
bool drainer_is_busy(const struct fs *fs);
