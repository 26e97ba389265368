/* Stripe groups and their members name each other. A group owns no blocks, so dropping one loses only a hint. */
#include "check/checker.h"

static bool column_is_agreed(struct checker *checker, const struct group_record *group, const struct item *item)
{
	struct inode_record record;
	struct column_record column;
	RECORD_OF(column, &column, item);
	return item->key.low < group->width && tally_find(checker, column.inode) &&
	       inode_find(checker, column.inode, &record) && S_ISREG(record.mode) &&
	       record.group == key_id(item->key) && record.column == item->key.low;
}

static void check_group(struct checker *checker, uint64_t id)
{
	struct key key = item_key(ITEM_GROUP, id, 0);
	struct group_record group = {0};
	if (item_find(checker, key, &checker->scratch))
		RECORD_OF(group, &group, &checker->scratch);
	uint16_t members = 0;
	bool wrong = false;
	ITEM_EACH (checker, item, items_of(ITEM_COLUMN, id)) {
		if (column_is_agreed(checker, &group, &item)) {
			members++;
		} else {
			item_remove(checker, item.key);
			wrong = true;
		}
	}
	if (!wrong && members && members == group.members)
		return;
	found(checker, PROBLEM_GROUP, 0, "group %" PRIu64 " counts %u members and has %u", id, group.members, members);
	group.members = members;
	if (members) {
		RECORD_PUT(checker, key, group, &group);
	} else {
		item_remove(checker, key);
		item_remove_all(checker, items_of(ITEM_BAND, id));
	}
}

static void check_membership(struct checker *checker, uint64_t number)
{
	struct inode_record record;
	struct column_record column;
	if (!inode_find(checker, number, &record) || !record.group)
		return;
	if (record.group < ID_LIMIT &&
	    RECORD_FIND(checker, item_key(ITEM_COLUMN, record.group, record.column), column, &column) &&
	    column.inode == number)
		return;
	found(checker, PROBLEM_GROUP, number, "group %" PRIu64 " has no place for it", record.group);
	record.group = record.column = 0;
	inode_replace(checker, number, &record);
}

void check_groups(struct checker *checker)
{
	ITEM_EACH (checker, item, items_in_area(ITEM_GROUP)) {
		check_group(checker, key_id(item.key));
		item.key = items_of(ITEM_BAND, key_id(item.key)).last;
	}
	ARRAY_EACH (struct tally, inode, &checker->inodes)
		if (inode->type == S_IFREG)
			check_membership(checker, inode->number);
}
