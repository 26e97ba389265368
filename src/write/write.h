/* write(2): copies the bytes into dirty pages, and reserves what their writeback will need. */
#pragma once

#include "read/requester.h"
#include "write/writer.h"

/*
 * All or nothing, of up to TRANSFER_BYTES_MAX. Sets mtime and ctime. `admission` is for blocks that the file has:
 * ADMIT_OWNED, or as a last resort ADMIT_BARE.
 */
MUST_USE int writer_write(struct writer *writer, struct inode *inode, const struct requester *requester,
			  uint64_t offset, uint64_t bytes, const void *source, enum admission admission);
/* The same for a caller that holds `changing`. */
MUST_USE int write_held(struct writer *writer, struct file *file, uint64_t offset, uint64_t bytes, const void *source,
			enum admission admission);

/*
 * A write to these blocks was refused, and the program cannot be told. They become a lost range (meta/lost.h), and the
 * next syncfs fails.
 */
MUST_USE int writer_note_lost(struct writer *writer, struct inode *inode, uint64_t first, uint64_t end);
