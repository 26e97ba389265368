#include "fs/keep.h"

/* For what an undo displaces where `keep` is off. */
enum { DISPLACED_KEEP_SECONDS = SECONDS_PER_DAY };

const struct restore_mark *keep_own_restore(const struct fs *fs)
{
	LIST_EACH (struct restore_mark, mark, &fs->restores, link)
		if (mark->task == this_task(fs->runtime))
			return mark;
	return NULL;
}

static bool is_given(const struct inode *inode)
{
	return inode->record.flags & INODE_KEEP_GIVEN || inode->number == ROOT_INODE;
}

/*
 * A file's `parent` is the directory of its newest link, which may be gone although older links are left. Then the
 * directory in which the file was last looked up stands in, or else the root.
 */
static uint64_t directory_of(struct fs *fs, const struct inode *inode)
{
	const uint64_t candidates[] = {inode->record.parent, inode->entry.directory};
	if (!inode->record.links || S_ISDIR(inode->record.mode))
		return inode->record.parent;
	for (size_t index = 0; index < COUNT_OF(candidates); index++) {
		struct inode *directory = NULL;
		int result = inode_get(&fs->meta, candidates[index], &directory);
		inode_put(&fs->meta, directory);
		if (result != -ESTALE)
			return candidates[index];
	}
	return ROOT_INODE;
}

/* The kernel holds the directories above whatever it uses, so this seldom reads. A kept inode's may be gone. */
int keep_setting(struct fs *fs, const struct inode *inode, const struct inode *directory, uint32_t *seconds)
{
	*seconds = inode->record.policy.keep_seconds;
	if (!fs->meta.past.in_use || is_given(inode))
		return 0;
	struct ascent ascent = {0};
	for (uint64_t number = directory ? directory->number : directory_of(fs, inode);
	     number && !ascent_loops(&ascent, number);) {
		struct inode *above;
		int result = inode_get(&fs->meta, number, &above);
		if (result)
			return result == -ESTALE ? 0 : result;
		*seconds = MAX(*seconds, above->record.policy.keep_seconds);
		number = is_given(above) ? 0 : above->record.parent;
		inode_put(&fs->meta, above);
	}
	return 0;
}

static uint32_t longest_queue(const struct fs *fs)
{
	uint32_t longest = 0;
	MAP_EACH (struct past_queue, queue, &fs->meta.past.queues, node)
		longest = (uint32_t)queue->node.key.low;
	return longest;
}

/* What lay in a directory can come back only with it, and a file's old contents only with the file. */
static int outlast_own_records(struct fs *fs, const struct inode *inode, struct past_record *record)
{
	struct past_record own = {0};
	int result = 0;
	for (uint32_t longest = longest_queue(fs);
	     record->keep_seconds < longest && !(result = past_next(&fs->meta, inode->number, own.until, &own));) {
		record->keep_seconds = MAX(record->keep_seconds, own.keep_seconds);
		record->brief &= own.brief;
	}
	return result == -ENOENT ? 0 : result;
}

static int decide(struct fs *fs, const struct inode *inode, uint32_t setting, struct past_record *record)
{
	record->keep_seconds = record->brief ? MIN(setting, BRIEF_KEEP_SECONDS) : setting;
	return record->kind == PAST_RENAMED || record->kind == PAST_TRUNCATED ? 0
									      : outlast_own_records(fs, inode, record);
}

int keep_decide(struct fs *fs, const struct inode *inode, const struct inode *holder, struct past_record *record)
{
	uint32_t setting;
	int result = record->kind == PAST_TRUNCATED ? keep_setting(fs, holder, NULL, &setting)
						    : keep_setting(fs, inode, holder, &setting);
	return result ? result : decide(fs, inode, setting, record);
}

static bool is_young(const struct fs *fs, const struct inode *inode)
{
	return inode->record.btime.tv_sec > fs->runtime->wall_time(fs->runtime).tv_sec - BRIEF_LIFE_SECONDS;
}

/* Whether the file was empty, or not there, in the last minute. Older records may need what follows them, though. */
static int has_brief_contents(struct fs *fs, const struct inode *inode, uint8_t *brief)
{
	struct past_record last;
	uint64_t now = past_now(&fs->meta);
	int result = past_next(&fs->meta, inode->number, now - MIN(now, BRIEF_LIFE_SECONDS * SECOND), &last);
	*brief = (is_young(fs, inode) || !result) && !(inode->record.flags & INODE_SHARES_PAST);
	return result == -ENOENT ? 0 : result;
}

int keep_prepare(struct fs *fs, const struct inode *directory, const struct inode *inode, enum past_kind kind,
		 struct keeping *keeping)
{
	struct past_record *record = &keeping->record;
	keeping->setting = record->keep_seconds = 0;
	if (!inode || !fs->meta.past.in_use)
		return 0;
	*record = (struct past_record){.uid = this_task(fs->runtime)->cause.uid, .kind = (uint8_t)kind};
	int result = keep_setting(fs, inode, directory, &keeping->setting);
	if (keep_own_restore(fs)) {
		record->kind = kind == PAST_REMOVED ? PAST_UNDONE : record->kind;
		keeping->setting = keeping->setting ? keeping->setting : DISPLACED_KEEP_SECONDS;
	} else if (kind == PAST_REMOVED) {
		/* A file that has been renamed may be the version that an editor has just saved. */
		record->brief = is_young(fs, inode) && !inode->record.past_links;
	} else if (!result && kind == PAST_TRUNCATED && keeping->setting) {
		result = has_brief_contents(fs, inode, &record->brief);
	}
	return result ? result : decide(fs, inode, keeping->setting, record);
}

void keep_name(struct fs *fs, struct txn *txn, const struct inode *directory, const struct directory_place *place,
	       struct inode *inode, struct keeping *keeping, uint64_t moment)
{
	struct past_record *record = &keeping->record;
	if (!record->keep_seconds)
		return;
	record->until = moment;
	record->since = place->entry.since;
	record->mtime = directory->record.mtime;
	memcpy(record->name, place->entry.name, sizeof record->name);
	past_add(&fs->meta, txn, directory->number, record, inode);
}

void keep_carry(struct inode *inode, uint32_t before, uint32_t after)
{
	if (after < before && !is_given(inode))
		inode->record.policy.keep_seconds = MAX(before, inode->record.policy.keep_seconds);
}

void keep_follow_move(const struct fs *fs, struct inode *inode, uint32_t before, uint32_t after)
{
	uint32_t uid = this_task(fs->runtime)->cause.uid;
	keep_carry(inode, before, uid == 0 || uid == inode->record.uid ? after : 0);
}

void keep_changed(struct fs *fs, struct txn *txn)
{
	fs->meta.past.totals.review = fs->meta.past.queues.count != 0;
	fs->meta.past.changes++;
	kept_totals_save(&fs->meta, txn);
	waitq_wake(fs->runtime, &fs->meta.past.changed);
}
