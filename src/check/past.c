/* The records for undo, their queues, the counts of them in inodes, and the totals of what is kept. */
#include "check/checker.h"

/* A record, as the inode that it leads to sees it. */
struct lead {
	struct key record, queued;
	bool to_contents;
};

/*
 * `queued` gets the keys that the queues should have, with the holders. `leading` gets the keys of the records, by the
 * inode that they lead to.
 */
static void gather_records(struct checker *checker, const struct checked_inode *holder, struct table *queued,
			   struct table *leading)
{
	ITEM_EACH (checker, item, items_of(ITEM_PAST, holder->number)) {
		struct past_record past;
		RECORD_OF(past, &past, &item);
		struct key key = item_key(ITEM_EXPIRY, past.keep_seconds, past.until);
		if ((past.kind == PAST_TRUNCATED ? !S_ISREG(holder->record.mode) : !S_ISDIR(holder->record.mode)) ||
		    past.inode == ROOT_INODE) {
			found(checker, PROBLEM_PAST, holder->number, "a record that it cannot have");
			item_remove(checker, item.key);
			continue;
		}
		struct lead lead = {item.key, key, past.kind == PAST_TRUNCATED};
		table_put(queued, key, &holder->number, sizeof holder->number);
		table_put(leading, (struct key){past.inode, leading->changes}, &lead, sizeof lead);
	}
}

static void drop_dangling(struct checker *checker, struct table *queued, struct table *leading)
{
	struct lead lead;
	struct inode_record record;
	TABLE_EACH (leading, at, &lead) {
		if (inode_find(checker, at.high, &record) && (!lead.to_contents || S_ISREG(record.mode)))
			continue;
		found(checker, PROBLEM_PAST, key_id(lead.record), "inode %" PRIu64 " is gone", at.high);
		item_remove(checker, lead.record);
		table_remove(queued, lead.queued);
		table_remove(leading, at);
	}
}

/* An inode that only lost records led to is then found unreachable. */
static void check_past_links(struct checker *checker, struct checked_inode *inode, struct table *leading)
{
	uint64_t count = 0;
	TABLE_EACH_IN (leading, ((struct key_range){{inode->number, 0}, {inode->number, UINT64_MAX}}), at, NULL, 0)
		count++;
	if (count && inode_is_orphan(checker, inode->number)) {
		found(checker, PROBLEM_ORPHAN, inode->number, "it is kept for undo");
		item_remove(checker, item_key(ITEM_ORPHAN, 0, inode->number));
	}
	if (count == inode->record.past_links)
		return;
	if (!inode_was_recreated(checker, inode->number))
		found(checker, PROBLEM_PAST, inode->number, "%" PRIu64 " lead to it, and not %" PRIu64, count,
		      inode->record.past_links);
	inode->record.past_links = count;
	inode_replace(checker, inode->number, &inode->record);
}

static void check_queues(struct checker *checker, struct table *queued)
{
	struct expiry_record expiry;
	uint64_t holder, wrong = 0;
	ITEM_EACH (checker, item, items_in_area(ITEM_EXPIRY)) {
		RECORD_OF(expiry, &expiry, &item);
		if (table_get(queued, item.key, &holder, sizeof holder) && holder == expiry.holder) {
			table_remove(queued, item.key);
		} else {
			item_remove(checker, item.key);
			wrong++;
		}
	}
	TABLE_EACH (queued, at, &holder) {
		RECORD_PUT(checker, at, expiry, &(struct expiry_record){holder});
		wrong++;
	}
	if (wrong)
		found(checker, PROBLEM_PAST, 0, "%" PRIu64 " places in the order of expiry", wrong);
}

void check_past(struct checker *checker)
{
	struct table queued, leading;
	table_open(&queued, &checker->spill);
	table_open(&leading, &checker->spill);
	if (checker->uses_keep) {
		INODE_EACH (checker, inode)
			gather_records(checker, &inode, &queued, &leading);
		drop_dangling(checker, &queued, &leading);
		INODE_EACH (checker, inode)
			check_past_links(checker, &inode, &leading);
	}
	check_queues(checker, &queued);
	table_close(&queued);
	table_close(&leading);
}

void check_kept_totals(struct checker *checker)
{
	const struct key key = item_key(ITEM_KEPT, 0, 0);
	struct kept_record recorded = {0}, counted = {0};
	bool exists = RECORD_FIND(checker, key, kept, &recorded);
	if (!exists && !checker->uses_keep)
		return;
	INODE_EACH (checker, inode) {
		bool kept = inode_is_kept(&inode.record);
		counted.inodes += kept;
		counted.blocks += kept ? inode_durable_blocks(&inode.record) : 0;
	}
	if (exists && recorded.inodes == counted.inodes && recorded.blocks == counted.blocks)
		return;
	found(checker, PROBLEM_PAST, 0, "%" PRIu64 " files with %" PRIu64 " blocks, and not %" PRIu64 " with %" PRIu64,
	      counted.inodes, counted.blocks, recorded.inodes, recorded.blocks);
	counted.review = true;
	RECORD_PUT(checker, key, kept, &counted);
}
