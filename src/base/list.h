/* An intrusive doubly linked list. A zeroed list is empty, and a zeroed link is in no list. */
#pragma once

#include "base/base.h"

struct link {
	struct link *next, *previous;
};

struct list {
	struct link *first, *last;
	size_t count;
};

/* Before `next`, or at the end if that is NULL. */
static inline void list_insert(struct list *list, struct link *link, struct link *next)
{
	link->next = next;
	link->previous = next ? next->previous : list->last;
	*(link->previous ? &link->previous->next : &list->first) = link;
	*(next ? &next->previous : &list->last) = link;
	list->count++;
}

static inline void list_append(struct list *list, struct link *link)
{
	list_insert(list, link, NULL);
}

static inline void list_remove(struct list *list, struct link *link)
{
	*(link->previous ? &link->previous->next : &list->first) = link->next;
	*(link->next ? &link->next->previous : &list->last) = link->previous;
	*link = (struct link){0};
	list->count--;
}

/* The link must be in this list or in no list. */
static inline bool list_holds(const struct list *list, const struct link *link)
{
	return link->previous || list->first == link;
}

static inline struct link *list_pop(struct list *list)
{
	struct link *link = list->first;
	if (link)
		list_remove(list, link);
	return link;
}

static inline void *holder_of(const void *member, size_t offset)
{
	return member ? (char *)member - offset : NULL;
}

/* The structure around a link or map node; NULL for NULL. */
#define HOLDER(pointer, type, member) ((type *)holder_of(pointer, offsetof(type, member)))

#define LIST_EACH(type, item, list, member) \
	for (type *item = HOLDER((list)->first, type, member); item; item = HOLDER(item->member.next, type, member))

/* The body may remove `item`, and nothing else. */
#define LIST_EACH_SAFE(type, item, list, member)                             \
	for (type *item = HOLDER((list)->first, type, member), *item##_next; \
	     item && (item##_next = HOLDER(item->member.next, type, member), true); item = item##_next)
