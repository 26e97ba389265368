/* write(2): copies the bytes into dirty pages, and reserves what their writeback will need. */
#pragma once

#include "read/requester.h"
#include "write/writer.h"

/* All or nothing, of up to TRANSFER_BYTES_MAX. Sets mtime and ctime. */
MUST_USE int writer_write(struct writer *writer, struct inode *inode, const struct requester *requester,
			  uint64_t offset, uint64_t bytes, const void *source);
/* The same for a caller that holds `changing`, and without the times. */
MUST_USE int write_held(struct writer *writer, struct file *file, uint64_t offset, uint64_t bytes, const void *source);
