/* The directory entries again, sorted by the inode that they name. An inode's links are in the order of the entries. */
#include "check/checker.h"

static struct key_range links_of(uint64_t inode)
{
	return (struct key_range){{inode, 0}, {inode, UINT64_MAX}};
}

void link_add(struct checker *checker, uint64_t inode, struct hard_link link)
{
	table_put(&checker->links, (struct key){inode, checker->links.changes}, &link, sizeof(link));
}

void link_remove(struct checker *checker, uint64_t inode, uint64_t directory, uint64_t cookie)
{
	struct hard_link link;
	TABLE_EACH_IN (&checker->links, links_of(inode), at, &link, sizeof(link)) {
		if (link.directory == directory && link.cookie == cookie) {
			table_remove(&checker->links, at);
			return;
		}
	}
}

bool link_first(struct checker *checker, uint64_t inode, struct hard_link *link)
{
	struct key key;
	*link = (struct hard_link){inode == ROOT_INODE ? ROOT_INODE : 0};
	return table_next(&checker->links, links_of(inode), &key, link, sizeof(*link));
}

uint32_t link_count(struct checker *checker, uint64_t inode)
{
	uint32_t count = 0;
	TABLE_EACH_IN (&checker->links, links_of(inode), at, NULL, 0)
		count++;
	return count;
}

void links_gather(struct checker *checker, struct table *doubts)
{
	struct entry_record entry;
	INODE_EACH (checker, inode) {
		if (!S_ISDIR(inode.record.mode))
			continue;
		ITEM_EACH (checker, item, items_of(ITEM_ENTRY, inode.number)) {
			RECORD_OF(entry, &entry, &item);
			link_add(checker, entry.inode, (struct hard_link){inode.number, item.key.low, entry.type});
		}
	}
	struct hard_link link;
	struct checked_inode child = {0};
	bool contested = false;
	TABLE_EACH (&checker->links, at, &link) {
		if (child.number != at.high) {
			child.number = at.high;
			contested = inode_find(checker, child.number, &child.record) && S_ISDIR(child.record.mode) &&
				    (child.number == ROOT_INODE || link_count(checker, child.number) > 1);
		}
		uint8_t type = (uint8_t)(child.record.mode >> 12);
		if (type && type == link.type && !contested)
			continue;
		table_put(doubts, item_key(ITEM_ENTRY, link.directory, link.cookie), &type, sizeof(type));
		link.type = type;
		if (type)
			table_put(&checker->links, at, &link, sizeof(link));
		else
			table_remove(&checker->links, at);
	}
}

struct entry_counts count_entries(struct checker *checker, uint64_t directory)
{
	struct entry_counts counts = {0};
	struct entry_record entry;
	ITEM_EACH (checker, item, items_of(ITEM_ENTRY, directory)) {
		RECORD_OF(entry, &entry, &item);
		counts.entries++;
		counts.subdirectories += entry.type == S_IFDIR >> 12;
	}
	return counts;
}
