#include "write/submitter.h"

#include "write/dirty.h"
#include "write/policy.h"

static int by_directory(const void *left, const void *right)
{
	const struct inode *a = ((const struct choice *)left)->file->inode;
	const struct inode *b = ((const struct choice *)right)->file->inode;
	return key_before((struct key){a->record.parent, a->number}, (struct key){b->record.parent, b->number}) ? -1
														: 1;
}

/*
 * Files with little to write share one stream. The scheduler serves that in disk order, and gives it one turn among the
 * other streams instead of one for each file. A file that is still being written in its own stream stays there.
 */
static int start_file(struct writer *writer, const struct choice *choice, struct list *plug)
{
	struct file *file = choice->file;
	const struct batch *last = HOLDER(file->writes->batches.last, struct batch, in_file);
	bool swept = !file->inode->record.group && file->dirty < pool_costs(writer->store->pool).seek_blocks &&
		     !(last && last->pending && last->stream != STREAM_SMALL_FILES);
	struct list own = {0};
	int result = gather_file(writer, file, choice->mode, &own);
	for (struct link *link; (link = list_pop(&own));) {
		if (swept)
			CONTAINER_OF(link, struct batch, in_plug)->stream = STREAM_SMALL_FILES;
		list_append(plug, link);
	}
	return result;
}

/* Directory by directory, so that each one's small files lie together. */
static int start_files(struct writer *writer, struct choice *choices, size_t count)
{
	qsort(choices, count, sizeof *choices, by_directory);
	for (size_t index = 0; index < count; index++)
		file_get(writer->cache, choices[index].file->inode);
	struct list plug = {0};
	int result = 0;
	for (size_t index = 0; index < count; index++) {
		result = result ? result : start_file(writer, &choices[index], &plug);
		file_put(writer->cache, choices[index].file);
		if (plug.count >= 256 || index == count - 1)
			batches_submit(writer, &plug);
	}
	return result;
}

int submitter_pass(struct writer *writer, enum pass pass)
{
	bool everything = pass != PASS_CHOSEN;
	struct choice *choices = allocate(writer->dirty_files.count * sizeof *choices);
	size_t count = 0;
	LIST_EACH (struct file_writes, writes, &writer->dirty_files, dirty_link)
		if (pass != PASS_UNPOSTPONED || !writes->postponed)
			choices[count++] = (struct choice){writes->file, GATHER_ALL};
	writer->overwrites_wait = false;
	if (!everything)
		count = policy_choose_files(writer, choices, count,
					    writer->all_wanted || writer->cache->settings->power_save);
	writer->newly_dirty_pages = 0;
	writer->pass_wanted = writer->all_wanted = false;
	uint64_t draining = 0;
	for (unsigned device = 0; device < writer->store->pool->device_count; device++) {
		struct disk_writes *disk = &writer->disks[device];
		if ((everything || disk->start_all) && policy_takes_turns(writer, device)) {
			draining |= UINT64_C(1) << device;
			disk->draining = UINT32_MAX;
		}
		disk->start_all = false;
	}
	int result = start_files(writer, choices, count);
	EACH_DEVICE (device, draining)
		writer->disks[device].draining = writer->disks[device].writing;
	free(choices);
	return result;
}

void submitter_write_behind(struct writer *writer, struct file *file)
{
	struct choice choice = {file};
	start_files(writer, &choice, policy_choose_files(writer, &choice, 1, true));
}

nanos submitter_step(struct service *service)
{
	struct writer *writer = CONTAINER_OF(service, struct writer, submitter);
	struct file_writes *ready = HOLDER(writer->write_behind_files.first, struct file_writes, write_behind_link);
	if (store_refusal(writer->store) || (!dirty_pass_due(writer) && !ready))
		return NEVER;
	if (dirty_pass_due(writer))
		submitter_pass(writer, PASS_CHOSEN);
	else
		submitter_write_behind(writer, ready->file);
	return AGAIN;
}
