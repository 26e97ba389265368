/*
 * Letting go of what is kept for undo: when its time is up, and when its room is needed. The oldest goes first. The
 * purger service frees room ahead of the writers, so that placement has a choice and no write waits. What was removed
 * in the last hour goes only if the writers are about to need its room.
 */
#pragma once

#include "fs/kept_room.h"

void purger_start(struct fs *fs);
void purger_stop(struct fs *fs);
void purger_expect(struct fs *fs, uint64_t blocks); /* a file is about to grow by so many; never sleeps */

/*
 * Drops the oldest records until that frees so many blocks, and a useful amount at least. With 0 blocks some hundred
 * records will do too. Returns whether it dropped any. The blocks are free after fs_sync.
 */
bool purge_oldest(struct fs *fs, uint64_t blocks);
