/*
 * The sections of an interleaved file: ranges that are read in turn, like the members of a stripe group, and so should
 * lie row by row. They cover the file. Row r holds one stripe unit of each section: the rth of the file's aligned units
 * that the section touches. Like a group, sections are a placement hint, and own no blocks.
 */
#pragma once

#include "meta/extents.h"

struct sections {
	uint32_t unit_blocks, count;
	uint64_t firsts[]; /* ascending, from 0 */
};

static inline size_t sections_bytes(size_t count)
{
	return sizeof(struct sections) + count * sizeof(uint64_t);
}

static inline uint64_t section_end(const struct sections *sections, unsigned index)
{
	return index + 1 < sections->count ? sections->firsts[index + 1] : END_OF_FILE;
}

/* The block from which the section's rows are counted. */
static inline uint64_t section_base(const struct sections *sections, unsigned index)
{
	return round_down(sections->firsts[index], sections->unit_blocks);
}

unsigned section_of(const struct sections *sections, uint64_t block);
struct sections *sections_copy(const struct sections *sections); /* accepts NULL */

/*
 * Both give NULL unless the file is interleaved, and what they give is valid until the caller sleeps. sections_load may
 * sleep, and takes items that are missing or make no sense for none. sections_cached knows only what has been loaded.
 */
const struct sections *sections_load(struct meta *meta, const struct inode *inode);
const struct sections *sections_cached(const struct meta *meta, const struct inode *inode);

/*
 * Makes the file interleaved; no data moves. The caller has admitted sections_cost. -ESTALE if the file is deleted, is
 * in a group, or was unstriped by a user.
 */
MUST_USE int sections_set(struct meta *meta, struct inode *inode, const struct sections *sections);
uint64_t sections_cost(const struct sections *sections);
/* Deletes the items, which mean nothing once the inode has lost INODE_INTERLEAVED. */
MUST_USE int sections_delete(struct meta *meta, const struct inode *inode);
