/*
 * Cached copies of small files, on an SSD that is set aside for that. A file is offered when it has been written or
 * read. A service copies its clean pages to the SSD, flushes, and maps those that have not changed meanwhile. From then
 * on the cached copy is overwritten in place like any other. The service also evicts as the room shrinks.
 *
 * Nobody waits for the service. It reads no file data, writes only to SSDs and commits lazily, so it wakes no hard
 * disk. It skips whatever it cannot do at once: the next read offers the file again.
 */
#pragma once

#include "write/writer.h"

/* The service runs while the volume is writable. Stopping first serves the pending offers. */
void ssd_cache_start(struct writer *writer);
void ssd_cache_stop(struct writer *writer);

/* The file's pages or size have changed, so it may gain or lose its cached copy. */
void ssd_cache_offer(struct writer *writer, struct inode *inode);
void ssd_cache_check_room(struct writer *writer); /* call when the metadata may have grown; never sleeps */
void ssd_cache_finish(struct writer *writer);	  /* serves what was offered so far */
