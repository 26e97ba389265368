/*
 * The intents that a crash left. A block that matches its checksum or its intent is good. One that matches neither in
 * any copy was torn: it stays readable, since databases repair torn pages themselves, and its file is named in the log.
 *
 * The copies of a block may differ then, and the newer counts. The checksum says so at once, so all reads agree. The
 * intent stays until the others are durably the same, or unmapped.
 */
#pragma once

#include "write/writer.h"

/*
 * Settles them by reading their blocks. On a read-only volume that stays in memory, and an intent stays if its blocks
 * or metadata cannot be read. So call it again when the volume has become writable, or a disk has returned. It shuts
 * out the writers of one file at a time.
 */
void intents_recover(struct writer *writer);
void intents_recover_at_mount(struct writer *writer); /* quicker, while nobody else uses the volume */
/*
 * Before these blocks are written, with `changing` held. A new intent replaces one that begins at the same block, which
 * may be longer, and whose disk may have only just returned.
 */
void intents_recover_range(struct writer *writer, struct file *file, uint64_t first, uint64_t end);
