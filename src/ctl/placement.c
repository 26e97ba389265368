/* Requests that change where data lies. */
#include "ctl/request.h"

#include "fs/layout.h"
#include "maint/compact.h"
#include "maint/stripe.h"

int request_get_layout(struct ctl_call *call)
{
	struct policy policy;
	int result = layout_get(call->fs, call->inode, &policy);
	if (result)
		return result;
	for (const struct layout_setting *setting = layout_settings; setting->name; setting++)
		ctl_reply(call, "{s:s}", setting->name, setting->show(&policy).text);
	return 0;
}

int request_set_layout(struct ctl_call *call)
{
	const char **settings;
	int result = ctl_settings(call, &settings);
	if (result >= 0)
		result = layout_set(call->fs, call->inode, settings, (size_t)result, &call->error);
	free(settings);
	return result ? result : store_sync(&call->fs->store, call->inode->transaction);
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

static int form_group(struct ctl_call *call, const uint64_t *numbers, unsigned count, uint32_t unit_blocks)
{
	struct inode **inodes = allocate(count * sizeof(struct inode *));
	int result = 0;
	unsigned held = 0;
	while (held < count && (result = inode_get(&call->fs->meta, numbers[held], &inodes[held])) == 0)
		held++;
	if (result == 0)
		result = check_members(call, inodes, count);
	if (result == 0)
		result = stripe_form(call->fs, inodes, count, unit_blocks);
	while (held)
		inode_put(&call->fs->meta, inodes[--held]);
	free(inodes);
	return result;
}

int request_stripe(struct ctl_call *call)
{
	uint64_t *numbers, unit_bytes = 0;
	int count = ctl_inodes(call, &numbers);
	int result = count < 0 ? count : ctl_number(call, "unit", STRIPE_UNIT_BLOCKS_MAX * BLOCK_BYTES, &unit_bytes);
	if (result == 0 && (count < 2 || !unit_bytes))
		result = error_set(&call->error, -EINVAL, "a group needs a unit and two files or more");
	if (result == 0)
		result = form_group(call, numbers, (unsigned)count, (uint32_t)divide_up(unit_bytes, BLOCK_BYTES));
	free(numbers);
	return result;
}

int ctl_reply_with_progress(struct ctl_call *call, int result, struct defrag_progress progress,
			    const struct number_set *damaged)
{
	json_t *numbers = json_array();
	for (const struct map_node *node = map_ceiling(&damaged->map, KEY_FIRST); node;
	     node = map_ceiling(&damaged->map, key_after(node->key)))
		json_array_append_new(numbers, json_integer((json_int_t)node->key.low));
	ctl_reply(call, "{s:I, s:I, s:o, s:b}", "moved", bytes_of(progress.moved_blocks), "done",
		  bytes_of(progress.swept_blocks), "damaged", numbers, "more", result == 1);
	if (result != 1)
		ctl_job_set(call, NULL, NULL);
	return MIN(result, 0);
}

static void close_defrag(void *state)
{
	defrag_close(state);
}

int request_defrag_start(struct ctl_call *call)
{
	uint64_t *numbers;
	int thorough = false;
	if (ctl_unpack(call, "{s?b}", "thorough", &thorough))
		return -EINVAL;
	int count = ctl_reached_inodes(call, &numbers);
	if (count >= 0)
		ctl_job_set(call, defrag_start(call->fs, numbers, (size_t)count, ctl_owner_filter(call), thorough),
			    close_defrag);
	free(numbers);
	return MIN(count, 0);
}

int request_defrag_step(struct ctl_call *call)
{
	struct defrag *job = ctl_job_get(call, close_defrag);
	if (!job)
		return -ESRCH;
	int result = defrag_step(job);
	return ctl_reply_with_progress(call, result, defrag_progress(job), defrag_damaged(job));
}

static void close_compaction(void *state)
{
	compact_close(state);
}

int request_compact_start(struct ctl_call *call)
{
	unsigned device;
	int result = ctl_device(call, &device);
	if (result == 0)
		ctl_job_set(call, compact_start(call->fs, device), close_compaction);
	return result;
}

int request_compact_step(struct ctl_call *call)
{
	struct compaction *job = ctl_job_get(call, close_compaction);
	if (!job)
		return -ESRCH;
	int result = compact_step(job);
	return ctl_reply_with_progress(call, result, compact_progress(job), compact_damaged(job));
}
