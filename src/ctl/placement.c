/* Requests that change where data lies. */
#include "ctl/request.h"

#include "fs/copies.h"
#include "fs/layout.h"
#include "learn/price.h"
#include "maint/compact.h"
#include "maint/defrag.h"
#include "maint/stripe.h"

int request_get_layout(struct ctl_call *call)
{
	struct policy policy;
	int result = layout_get(call->fs, call->inode, &policy);
	for (const struct layout_setting *setting = layout_settings; !result && setting->name; setting++)
		ctl_reply(call, "{s:s}", setting->name, layout_show(setting, &policy).text);
	return result;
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

/*
 * The change is durable after the next "commit", which many changes can share. With "from_above" it is part of a
 * recursive change.
 */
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

typedef int group_handler(struct ctl_call *call, struct inode **inodes, uint32_t unit_blocks);

static int with_members(struct ctl_call *call, size_t least, group_handler *handle)
{
	uint64_t unit_bytes = 0;
	if (ctl_number(call, "unit", STRIPE_UNIT_BLOCKS_MAX * BLOCK_BYTES, &unit_bytes))
		return -EINVAL;
	if (call->count < least || !unit_bytes)
		return error_set(&call->error, -EINVAL, "a group needs a unit and two files or more");
	struct inode **inodes = allocate((call->count + 1) * sizeof(struct inode *));
	int result = 0;
	unsigned held = 0;
	while (held < call->count && (result = inode_get(&call->fs->meta, call->inodes[held], &inodes[held])) == 0)
		held++;
	if (result == 0)
		result = check_members(call, inodes, held);
	if (result == 0)
		result = handle(call, inodes, (uint32_t)divide_up(unit_bytes, BLOCK_BYTES));
	while (held)
		inode_put(&call->fs->meta, inodes[--held]);
	free(inodes);
	return result;
}

/* "lacking" is how many bytes the client is about to preallocate, in all files together. */
static int form_group(struct ctl_call *call, struct inode **inodes, uint32_t unit_blocks)
{
	uint64_t lacking = 0;
	if (ctl_number(call, "lacking", INT64_MAX, &lacking))
		return -EINVAL;
	int result = stripe_form(call->fs, inodes, (unsigned)call->count, unit_blocks, false);
	if (result == 0 && lacking)
		fs_expect_preallocation(call->fs, inodes[0], BLOCKS_IN(lacking));
	return result;
}

int request_stripe(struct ctl_call *call)
{
	return with_members(call, 2, form_group);
}

static int price_group(struct ctl_call *call, struct inode **inodes, uint32_t unit_blocks)
{
	/* Data that is still on its way would be moved too, so it must have its blocks. */
	int result = 0;
	for (size_t index = 0; result == 0 && index < call->count; index++)
		result =
			writeback_delayed_blocks(inodes[index]) ? writeback_flush(&call->fs->writer, inodes[index]) : 0;
	if (result == 0 && call->count)
		result = stripe_is_formed(call->fs, inodes, (unsigned)call->count, unit_blocks,
					  inodes[0]->record.flags & INODE_LEARNED);
	if (result < 0)
		return result;
	struct price price = price_stripe(call->fs, call->inodes, call->count, unit_blocks, result);
	ctl_reply(call, "{s:I, s:I, s:f, s:b}", "stripe_unit", bytes_of(unit_blocks), "move_bytes",
		  bytes_of(price.blocks), "move_seconds", to_seconds(price.time), "fits", price.fits);
	ctl_add_times(call->reply, &price.times);
	return 0;
}

/* The "inodes" are those members that exist already. */
int request_stripe_price(struct ctl_call *call)
{
	return with_members(call, 0, price_group);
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
