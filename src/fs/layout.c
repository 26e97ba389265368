#include "fs/layout.h"

#include "fs/copies.h"
#include "fs/keep.h"
#include "fs/protection.h"
#include "meta/sections.h"
#include "place/groups.h"
#include "write/ssd_evict.h"

#include <stdio.h>

int layout_get(struct fs *fs, const struct inode *inode, struct policy *policy)
{
	*policy = inode->record.policy;
	int result = keep_setting(fs, inode, NULL, &policy->keep_seconds);
	if (result || !S_ISREG(inode->record.mode))
		return result;
	struct group_record group = {0};
	result = inode->record.group ? group_get(&fs->meta, inode->record.group, &group) : -ENOENT;
	const struct sections *sections = sections_load(&fs->meta, inode);
	if (sections) {
		group = (struct group_record){sections->unit_blocks, (uint16_t)sections->count};
		result = 0;
	}
	if (result == 0 || policy->layout == LAYOUT_STRIPED)
		policy->layout = result == 0 ? LAYOUT_STRIPED : LAYOUT_CONTIGUOUS;
	policy->stripe_unit_blocks = result == 0 ? group.unit_blocks : 0;
	policy->stripe_width = result == 0 ? group.width : 0;
	return result == -ENOENT ? 0 : result;
}

static bool same_stripes(const struct policy *old, const struct policy *wanted)
{
	return (old->layout == LAYOUT_STRIPED) == (wanted->layout == LAYOUT_STRIPED) &&
	       old->stripe_unit_blocks == wanted->stripe_unit_blocks && old->stripe_width == wanted->stripe_width;
}

static int check_change(struct fs *fs, const struct inode *inode, const struct policy *old, const struct policy *wanted,
			struct error *error)
{
	bool newly_pinned = wanted->has_device && (!old->has_device || old->device != wanted->device);
	if (newly_pinned && !space_device_takes_pinned(&fs->space, wanted->device))
		return error_set(error, -ENODEV, "the volume has no device %u in use; platterfs device list shows them",
				 wanted->device);
	if (!S_ISREG(inode->record.mode))
		return 0;
	bool leaves = old->layout == LAYOUT_STRIPED && wanted->layout != LAYOUT_STRIPED;
	if (!leaves && !same_stripes(old, wanted))
		return error_set(error, -EINVAL, "a file is striped together with others; use platterfs stripe");
	if (newly_pinned && wanted->layout == LAYOUT_STRIPED)
		return error_set(error, -EINVAL,
				 "its stripe group chooses the disk; add layout=contiguous to leave it");
	return 0;
}

static void note_origin(struct inode_record *record, const struct layout_setting *setting, const struct policy *old,
			enum layout_origin origin)
{
	uint32_t given = (uint32_t)INODE_GIVEN_FIRST << (setting - layout_settings);
	uint32_t inherited = given == INODE_COPIES_GIVEN ? INODE_COPIES_INHERITED : 0;
	bool changed = strcmp(layout_show(setting, old).text, layout_show(setting, &record->policy).text) != 0;
	if (origin == LAYOUT_GIVEN)
		record->flags = (record->flags & ~inherited) | given;
	else if (origin == LAYOUT_WITHDRAWN || changed)
		record->flags = (record->flags & ~given) | inherited;
}

static bool assigns_keep(const char *const *assignments, size_t count)
{
	for (size_t index = 0; index < count; index++)
		if (layout_setting_of(assignments[index])->kind == SETTING_TIME)
			return true;
	return false;
}

/* A recursive change has reached the directory first, so the inode need only follow that again. */
static void settle_keep(struct fs *fs, struct txn *txn, struct inode *inode, enum layout_origin origin)
{
	if (origin != LAYOUT_GIVEN) {
		inode->record.policy.keep_seconds = 0;
		inode->record.flags &= ~(uint32_t)INODE_KEEP_GIVEN;
	}
	if (fs->meta.past.in_use || inode->record.policy.keep_seconds)
		keep_changed(fs, txn);
}

static int change_policy(struct fs *fs, struct inode *inode, const char *const *assignments, size_t count,
			 enum layout_origin origin, struct error *error)
{
	struct policy old;
	int result = layout_get(fs, inode, &old);
	struct policy wanted = old;
	if (result == 0)
		result = layout_assign(&wanted, assignments, count, error);
	/* Pinning a file to a disk takes it out of a stripe group that the learner made. */
	if (wanted.has_device && wanted.layout == LAYOUT_STRIPED && inode->record.flags & INODE_LEARNED)
		wanted.layout = LAYOUT_CONTIGUOUS;
	if (result == 0)
		result = check_change(fs, inode, &old, &wanted, error);
	bool regular = S_ISREG(inode->record.mode);
	if (result == 0 && regular && wanted.layout != LAYOUT_STRIPED)
		result = group_leave(&fs->placer, inode);
	if (result)
		return result;
	if (regular && old.layout == LAYOUT_STRIPED && wanted.layout != LAYOUT_STRIPED)
		inode->record.flags =
			(inode->record.flags & ~(uint32_t)(INODE_LEARNED | INODE_INTERLEAVED)) | INODE_UNSTRIPED;
	if (wanted.layout == LAYOUT_TOGETHER)
		inode->record.flags &= ~(uint32_t)INODE_LEARNED;
	/* A directory's next file starts a group of the new shape. */
	if (!regular && !same_stripes(&old, &wanted))
		inode->record.group = 0;
	/* The room that was preallocated for it may now lie in the wrong place. */
	place_forget(&fs->placer, inode->number);
	struct txn txn = {0};
	copies_set(inode, policy_copies(&wanted));
	bool sets_keep = assigns_keep(assignments, count);
	wanted.keep_seconds = sets_keep ? wanted.keep_seconds : inode->record.policy.keep_seconds;
	inode->record.policy = wanted;
	for (size_t index = 0; index < count; index++)
		note_origin(&inode->record, layout_setting_of(assignments[index]), &old, origin);
	if (sets_keep)
		settle_keep(fs, &txn, inode, origin);
	inode->record.ctime = fs->runtime->wall_time(fs->runtime);
	inode_commit(&fs->meta, &txn, inode);
	/* With the new policy, copies that could not be made before may be possible. */
	if (inode->backlog)
		meta_raise_backlog(&fs->meta);
	return 0;
}

static int admit_copies(struct fs *fs, const struct inode *inode, const char *const *assignments, size_t count,
			struct error *error)
{
	struct policy wanted = inode->record.policy;
	int result = layout_assign(&wanted, assignments, count, error);
	bool more = wanted.more_copies > inode->record.policy.more_copies;
	return result || !more ? result : copies_admit(fs, policy_copies(&wanted), error);
}

int layout_change(struct fs *fs, struct inode *inode, const char *const *assignments, size_t count,
		  enum layout_origin origin, struct error *error)
{
	if (!S_ISREG(inode->record.mode) && !S_ISDIR(inode->record.mode))
		return -EPERM;
	if (protection_check_change(inode))
		return error_set(error, -EPERM, "it is immutable or append-only; see chattr");
	int result = fs_admit(fs, 0, ADMIT_CHANGE);
	result = result ? result : admit_copies(fs, inode, assignments, count, error);
	if (result)
		return result;
	mutex_lock(fs->runtime, &inode->changing);
	result = change_policy(fs, inode, assignments, count, origin, error);
	mutex_unlock(fs->runtime, &inode->changing);
	if (!result)
		ssd_evict_for_pinned(&fs->writer, inode, inode->record.blocks);
	return result;
}

static const struct layout_setting *setting_of_xattr(const char *name)
{
	name += strlen(LAYOUT_XATTR_PREFIX);
	return layout_setting_named(name, strlen(name));
}

int layout_getxattr(struct fs *fs, struct inode *inode, const char *name, void *value, size_t size)
{
	const struct layout_setting *setting = setting_of_xattr(name);
	struct policy policy;
	int result = setting ? layout_get(fs, inode, &policy) : -ENODATA;
	if (result)
		return result;
	struct setting_text shown = layout_show(setting, &policy);
	size_t length = strlen(shown.text);
	if (size && size < length)
		return -ERANGE;
	if (size)
		memcpy(value, shown.text, length);
	return (int)length;
}

int layout_setxattr(struct fs *fs, const struct caller *caller, struct inode *inode, const char *name,
		    const void *value, size_t size)
{
	const struct layout_setting *setting = setting_of_xattr(name);
	if (!setting)
		return value ? -EINVAL : -ENODATA;
	/* The kernel asks only for write permission. */
	if (!caller_is_root(caller) && caller->uid != inode->record.uid)
		return -EPERM;
	char word[LAYOUT_WORD_BYTES], assignment[2 * LAYOUT_WORD_BYTES];
	if (value && !layout_copy_word(word, value, size))
		return -EINVAL;
	snprintf(assignment, sizeof(assignment), "%s=%s", setting->name,
		 value ? word : choice_show(setting->values, 0).text);
	struct error error;
	unsigned before = policy_copies(&inode->record.policy);
	int result = layout_change(fs, inode, (const char *const[]){assignment}, 1,
				   value ? LAYOUT_GIVEN : LAYOUT_WITHDRAWN, &error);
	/* The command names the directories that this reaches. A system call has no way to. */
	if (S_ISDIR(inode->record.mode) && inode->record.size && policy_copies(&inode->record.policy) < before)
		log_line("directory %" PRIu64 " now has %s, and so will all below it that inherited %u copies",
			 inode->number, assignment, before);
	return result;
}
