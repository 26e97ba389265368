#include "meta/inode_memory.h"

#include <sanitizer/asan_interface.h>

enum { SHELF_INODES = 64 };

struct shelved {
	struct shelf *shelf;
	struct inode inode;
};

/* It is in the list while it has room, and is freed when it is empty. */
struct shelf {
	struct link link;
	uint64_t taken;
	struct shelved places[SHELF_INODES];
};

struct inode *inode_allocate(struct meta *meta)
{
	if (!meta->shelves.first) {
		struct shelf *fresh = reallocate(NULL, sizeof *fresh);
		fresh->taken = 0;
		list_append(&meta->shelves, &fresh->link);
	}
	struct shelf *shelf = CONTAINER_OF(meta->shelves.first, struct shelf, link);
	int index = __builtin_ctzll(~shelf->taken);
	shelf->taken |= UINT64_C(1) << index;
	if (shelf->taken == UINT64_MAX)
		list_remove(&meta->shelves, &shelf->link);
	struct shelved *place = &shelf->places[index];
	ASAN_UNPOISON_MEMORY_REGION(place, sizeof *place);
	*place = (struct shelved){shelf};
	return &place->inode;
}

void inode_free(struct meta *meta, struct inode *inode)
{
	struct shelved *place = CONTAINER_OF(inode, struct shelved, inode);
	struct shelf *shelf = place->shelf;
	if (shelf->taken == UINT64_MAX)
		list_append(&meta->shelves, &shelf->link);
	shelf->taken &= ~(UINT64_C(1) << (place - shelf->places));
	ASAN_POISON_MEMORY_REGION(place, sizeof *place);
	if (shelf->taken)
		return;
	list_remove(&meta->shelves, &shelf->link);
	free(shelf);
}
