#include "meta/inode_memory.h"

#include <sanitizer/asan_interface.h>

enum { SLAB_INODES = 64 };

struct slab_entry {
	struct inode_slab *slab;
	struct inode inode;
};

/* A slab is in the list while it has room, and is freed when it is empty. */
struct inode_slab {
	struct link link;
	uint64_t taken;
	struct slab_entry places[SLAB_INODES];
};

struct inode *inode_allocate(struct meta *meta)
{
	if (!meta->inode_slabs.first) {
		struct inode_slab *fresh = reallocate(NULL, sizeof *fresh);
		fresh->taken = 0;
		list_append(&meta->inode_slabs, &fresh->link);
	}
	struct inode_slab *slab = CONTAINER_OF(meta->inode_slabs.first, struct inode_slab, link);
	int index = __builtin_ctzll(~slab->taken);
	slab->taken |= UINT64_C(1) << index;
	if (slab->taken == UINT64_MAX)
		list_remove(&meta->inode_slabs, &slab->link);
	struct slab_entry *place = &slab->places[index];
	ASAN_UNPOISON_MEMORY_REGION(place, sizeof *place);
	*place = (struct slab_entry){slab};
	return &place->inode;
}

void inode_free(struct meta *meta, struct inode *inode)
{
	struct slab_entry *place = CONTAINER_OF(inode, struct slab_entry, inode);
	struct inode_slab *slab = place->slab;
	struct map_node *sections = map_find(&meta->sections, (struct key){0, inode->number});
	if (sections)
		map_remove(&meta->sections, sections);
	free(sections);
	if (slab->taken == UINT64_MAX)
		list_append(&meta->inode_slabs, &slab->link);
	slab->taken &= ~(UINT64_C(1) << (place - slab->places));
	ASAN_POISON_MEMORY_REGION(place, sizeof *place);
	if (slab->taken)
		return;
	list_remove(&meta->inode_slabs, &slab->link);
	free(slab);
}
