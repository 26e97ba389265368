/*
 * Crash recovery of overwrites, from the intents that are left in the tree. A block that matches its checksum or its
 * intent is good. One that matches neither in any copy was torn. It stays readable, since databases repair torn pages
 * themselves, and its file is named in the log.
 *
 * The copies of a block may differ after a crash, and then the newer one wins. Its checksum is stored at once, so all
 * reads agree. The intent stays until the other copies have been rewritten and flushed, or unmapped.
 */
#pragma once

#include "write/writer.h"

/*
 * Recovers all intents by reading their blocks, and locks out the writers of one file at a time. On a read-only volume
 * the result stays in memory. An intent is kept if its blocks or metadata cannot be read. So call this again when the
 * volume becomes writable, or a disk returns.
 */
void intents_recover(struct writer *writer);
void intents_recover_at_mount(struct writer *writer); /* quicker, while nobody else uses the volume */
/*
 * Call before writing these blocks, with `changing` held. Recovers the leftover intents that start in the range, since
 * a new intent with the same first block would replace one that may be longer. One that has to stay is split.
 */
void intents_recover_range(struct writer *writer, struct file *file, uint64_t first, uint64_t end);
