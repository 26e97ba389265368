/*
 * A slab allocator for inodes. An inode lives long, and the memtable entries that are allocated along with it do not.
 * With malloc each inode would be left beside a hole too small for the next, which doubles its cost.
 */
#pragma once

#include "meta/meta.h"

struct inode *inode_allocate(struct meta *meta); /* zeroed */
void inode_free(struct meta *meta, struct inode *inode);
