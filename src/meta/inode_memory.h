/*
 * Memory for inodes, taken many at a time. An inode lasts, and the changes that are allocated along with it do not. On
 * the common heap each would be left beside a hole that is too small for the next, which doubles its cost.
 */
#pragma once

#include "meta/meta.h"

struct inode *inode_allocate(struct meta *meta); /* zeroed */
void inode_free(struct meta *meta, struct inode *inode);
