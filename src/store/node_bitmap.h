/*
 * The bitmap of the nodes in use. The checkpoint holds only its first part, which is all that a tree of up to 8 GB has.
 * Each further part is a node of its own, and is written only when it has changed.
 */
#pragma once

#include "store/node_writer.h"

/* A part that cannot be read leaves the volume damaged, and all its nodes count as in use until fsck has run. */
void node_bitmap_load(struct store *store);
/* The last step of a merge. It may leave writes for node_writer_finish. */
MUST_USE int node_bitmap_write(struct node_writer *writer);
