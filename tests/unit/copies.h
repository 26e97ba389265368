/* Looking at the copies of file data, on a mounted volume. */
#pragma once

#include "pool.h"

void set_copies(struct machine *machine, const char *path, unsigned copies);
/* Until the rebuilder can do no more, and that is durable. */
void await_rebuilder(struct machine *machine);
/* Of every file, read behind the daemon's back: the copies of a block are equal, and on different disks. */
void expect_equal_copies(struct machine *machine);
/* Both, and no file lacks a copy or has one too many. */
void expect_protected(struct machine *machine);
uint64_t copy_address(struct machine *machine, const char *path, unsigned copy, uint64_t logical);
unsigned copies_of(struct machine *machine, const char *path); /* its setting */
