/* Requests that change where data lies. */
#include "ctl/request.h"

#include "fs/copies.h"
#include "fs/layout.h"
#include "maint/compact.h"
#include "maint/defrag.h"
#include "maint/stripe.h"

int request_get_layout(struct ctl_call *call)
{
	struct policy policy;
	int result = layout_get(call->fs, call->inode, &policy);
	if (result)
		return result;
	for (const struct layout_setting *setting = layout_settings; setting->name; setting++)
		ctl_reply(call, "{s:s}", setting->name, layout_show(setting, &policy).text);
	return 0;
}

/* Whether lowering the copies of the parent directory would reach this one. */
int request_follows_parent(struct ctl_call *call)
{
	struct inode *parent;
	int result = inode_get(&call->fs->meta, call->inode->record.parent, &parent);
	if (result)
		return result;
	ctl_reply(call, "{s:b, s:b}", "follows", copies_would_follow(call->inode, parent), "may_be_given",
		  copies_may_be_given(call->inode));
	inode_put(&call->fs->meta, parent);
	return 0;
}

/* The change is durable after the next "commit", which many changes can share. "from_above": it is part of a recursive
 * change. */
int request_set_layout(struct ctl_call *call)
{
	int from_above = false;
	if (ctl_unpack(call, "{s?b}", "from_above", &from_above))
		return -EINVAL;
	return layout_change(call->fs, call->inode, call->settings, call->count,
			     from_above ? LAYOUT_FROM_ABOVE : LAYOUT_GIVEN, &call->error);
}

/* Unlike "sync" it writes no file data. */
int request_commit(struct ctl_call *call)
{
	return call->fs->dormant ? 0 : store_sync(&call->fs->store, call->fs->store.committed);
}

static int check_members(struct ctl_call *call, struct inode **inodes, unsigned count)
{
	struct number_set seen = {0};
	int result = 0;
	for (unsigned index = 0; result == 0 && index < count; index++) {
		const struct inode *inode = inodes[index];
		if (!ctl_owns(call, inode))
			result = error_set(&call->error, -EPERM,
					   "only the owner of all the files, or root, may stripe them");
		else if (!S_ISREG(inode->record.mode) || !inode->record.links || number_set_holds(&seen, inode->number))
			result = error_set(&call->error, -EINVAL, "the members of a group are different regular files");
		else if (inode->record.policy.never_defragment &&
			 (inode->record.blocks || writeback_delayed_blocks(inode)))
			result = error_set(&call->error, -EPERM,
					   "member %u must not move; clear never_defragment with platterfs layout",
					   index + 1);
		number_set_add(&seen, inode->number);
	}
	number_set_free(&seen);
	return result;
}

/* "lacking" is how many bytes the client is about to preallocate, in all files together. */
int request_stripe(struct ctl_call *call)
{
	uint64_t unit_bytes = 0, lacking = 0;
	if (ctl_number(call, "unit", STRIPE_UNIT_BLOCKS_MAX * BLOCK_BYTES, &unit_bytes) ||
	    ctl_number(call, "lacking", INT64_MAX, &lacking))
		return -EINVAL;
	if (call->count < 2 || !unit_bytes)
		return error_set(&call->error, -EINVAL, "a group needs a unit and two files or more");
	struct inode **inodes = allocate(call->count * sizeof(struct inode *));
	int result = 0;
	unsigned held = 0;
	while (held < call->count && (result = inode_get(&call->fs->meta, call->inodes[held], &inodes[held])) == 0)
		held++;
	if (result == 0)
		result = check_members(call, inodes, held);
	if (result == 0)
		result = stripe_form(call->fs, inodes, held, (uint32_t)divide_up(unit_bytes, BLOCK_BYTES), false);
	if (result == 0 && lacking)
		fs_expect_preallocation(call->fs, inodes[0], BLOCKS_IN(lacking));
	while (held)
		inode_put(&call->fs->meta, inodes[--held]);
	free(inodes);
	return result;
}

/* "total" is the client's estimate of the bytes in the "inodes". */
int request_defrag_start(struct ctl_call *call)
{
	uint64_t total = 0;
	int thorough = false;
	if (ctl_unpack(call, "{s?b}", "thorough", &thorough) || ctl_number(call, "total", INT64_MAX, &total))
		return -EINVAL;
	ctl_drop_unreached(call);
	struct job *job = defrag_start(call->fs, call->inodes, call->count, ctl_owner_filter(call), thorough);
	job->subject = call->inode->number;
	job->total_blocks = BLOCKS_IN(total);
	return ctl_submit(call, job, NULL);
}

int request_compact_start(struct ctl_call *call)
{
	unsigned device;
	int result = ctl_device(call, &device);
	return result ? result : ctl_submit(call, compact_start(call->fs, device), NULL);
}
