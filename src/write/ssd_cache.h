/*
 * The spare copy of small files, on an SSD that is set aside. Files are offered when they were written or read. A task
 * copies their clean pages, flushes the SSD, and maps what has not changed meanwhile. From then on a spare is written
 * in place like any copy. The task also drops spares as their room shrinks.
 *
 * Nobody waits for that task. It reads no file data, writes only to SSDs and commits lazily, so it wakes no hard disk.
 * Whatever it cannot do at once it leaves out: the next read offers the file again.
 */
#pragma once

#include "write/writer.h"

/* For the time that the volume is writable. Stopping first serves what was offered. */
void ssd_cache_start(struct writer *writer);
void ssd_cache_stop(struct writer *writer);

/* The file's pages or size have changed, so that it may gain or lose its spare. Never sleeps. */
void ssd_cache_offer(struct writer *writer, struct inode *inode);
void ssd_cache_check_room(struct writer *writer); /* the metadata may have grown; never sleeps */
void ssd_cache_finish(struct writer *writer);	  /* serves what was offered so far */
