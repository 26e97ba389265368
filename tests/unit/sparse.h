/*
 * Blocks in memory, for the simulated disk: a radix tree whose copies share all that they have in common.
 * Blocks of zeros take no room, and neither does a block that repeats the one before. Zero is empty.
 */
#pragma once

#include "format/format.h"

#define SPARSE_BLOCKS_MAX (UINT64_C(1) << 42)

/* The bytes of one block, which never change. NULL stands for zeros. */
struct content;

struct content *content_make(const void *bytes, struct content *like); /* `like` itself if it has those bytes */
struct content *content_hold(struct content *content);
void content_drop(struct content *content);
void content_read(const struct content *content, void *bytes);

struct sparse {
	struct branch *root;
};

struct content *sparse_get(const struct sparse *sparse, uint64_t block);	 /* lends it */
void sparse_set(struct sparse *sparse, uint64_t block, struct content *content); /* holds it */
void sparse_clear(struct sparse *sparse, uint64_t first, uint64_t end);
struct sparse sparse_copy(const struct sparse *sparse);
void sparse_free(struct sparse *sparse);
