/*
 * What the kernel makes of a program's buffered reads. A read at a new place arrives as it is. Once reads go on in
 * order, requests double up to 128 KiB, or the size of the reads, and stay one request ahead. Unlike the kernel, this
 * waits for that request too.
 */
#pragma once

#include "machine.h"

/* One place in an open file that a thread reads from. Zero but for the first four fields is a cold start. */
struct read_place {
	struct machine *machine;
	struct inode *inode;
	uint32_t thread;
	uint64_t limit_bytes; /* if not 0, the kernel has what follows, since another place has read it */
	uint64_t first, end;  /* the blocks that the kernel has */
	uint64_t latest;      /* where its latest request began */
	uint64_t requested_bytes;
};

void kernel_read(struct read_place *place, uint64_t offset, uint64_t bytes);
/* Reads `bytes` from `offset`, through a buffer of `buffer_bytes`. */
void kernel_read_run(struct read_place *place, uint64_t offset, uint64_t bytes, uint64_t buffer_bytes);

/* A mapped file. A fault reads the 128 KiB around it, and faults that go on in order stay one such request ahead. */
struct mapping {
	struct read_place place;
	uint8_t *pages; /* the state of each; NULL at first, and the caller frees it */
};

/* Touches the bytes as glibc's memcpy does: the first, the last, and then all in one direction. */
void kernel_copy_mapped(struct mapping *mapping, uint64_t offset, uint64_t bytes, bool backward);
