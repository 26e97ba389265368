/* Stripe groups and their members name each other. A group owns no blocks, so dropping one loses only a hint. */
#include "check/checker.h"

static struct group_record group_of(struct checker *checker, uint64_t id)
{
	struct group_record group;
	RECORD_LOAD(checker, item_key(ITEM_GROUP, id, 0), group, &group);
	return group;
}

/* Adds the keys of each column and each inode that name each other. */
static void find_agreed(struct checker *checker, struct table *agreed)
{
	struct table columns; /* their keys, by the inode that they name */
	struct column_record column;
	table_open(&columns, &checker->spill);
	ITEM_EACH (checker, item, items_in_area(ITEM_GROUP)) {
		if (key_type(item.key) != ITEM_COLUMN || item.key.low >= group_of(checker, key_id(item.key)).width)
			continue;
		RECORD_OF(column, &column, &item);
		table_put(&columns, (struct key){column.inode, columns.changes}, &item.key, sizeof(item.key));
	}
	struct key key;
	struct inode_record record;
	TABLE_EACH (&columns, at, &key) {
		if (inode_find(checker, at.high, &record) && S_ISREG(record.mode) && record.group == key_id(key) &&
		    record.column == key.low) {
			table_add(agreed, key);
			table_add(agreed, item_key(ITEM_INODE, at.high, 0));
		}
	}
	table_close(&columns);
}

static void check_group(struct checker *checker, uint64_t id, struct table *agreed)
{
	struct key key = item_key(ITEM_GROUP, id, 0);
	struct group_record group = group_of(checker, id);
	uint16_t members = 0;
	bool wrong = false;
	ITEM_EACH (checker, item, items_of(ITEM_COLUMN, id)) {
		if (table_has(agreed, item.key)) {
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

void check_groups(struct checker *checker)
{
	struct table agreed;
	table_open(&agreed, &checker->spill);
	find_agreed(checker, &agreed);
	ITEM_EACH (checker, item, items_in_area(ITEM_GROUP)) {
		check_group(checker, key_id(item.key), &agreed);
		item.key = items_of(ITEM_BAND, key_id(item.key)).last;
	}
	INODE_EACH (checker, inode) {
		struct inode_record *record = &inode.record;
		if (!S_ISREG(record->mode) || !record->group ||
		    table_has(&agreed, item_key(ITEM_INODE, inode.number, 0)))
			continue;
		found(checker, PROBLEM_GROUP, inode.number, "group %" PRIu64 " has no place for it", record->group);
		record->group = record->column = 0;
		inode_replace(checker, inode.number, record);
	}
	table_close(&agreed);
}
