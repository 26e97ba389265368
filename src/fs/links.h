/* The names of many inodes at once, for reports. */
#pragma once

#include "fs/fs.h"

typedef void link_visitor(void *context, uint64_t inode, const char *path);

/*
 * Visits a path of each inode that has one, or with `all` each of its hard links. The directories that the inodes name
 * as their parents are read first, and the others only while links are left to find. So it may be slow.
 */
void fs_links(struct fs *fs, const uint64_t *numbers, size_t count, bool all, link_visitor *visit, void *context);
