#include "maint/resume.h"

#include "maint/migrate.h"
#include "pool/members.h"

/* The power may have failed after a disk had left and before its job was deleted. Its number may be another's now. */
static bool has_its_device(const struct fs *fs, const struct job_record *record)
{
	return record->device == DEVICES_MAX ||
	       (pool_device_state(fs->pool, record->device) == MEMBER_ACTIVE &&
		!memcmp(pool_member_record(fs->pool, record->device)->member, record->member, UUID_BYTES));
}

static int resume(struct fs *fs, const struct item *item)
{
	struct job_record record;
	if (job_decode(&record, item))
		return store_damaged(&fs->store, item->key);
	if (!has_its_device(fs, &record))
		return job_forget(fs, item->key);
	unsigned successor = (unsigned)MIN(record.argument, DEVICES_MAX);
	job_resume(record.kind == JOB_REMOVE ? removal_start(fs, record.device, successor) : balance_start(fs),
		   &record);
	return 0;
}

void jobs_resume(struct fs *fs)
{
	struct item item;
	int result = 0;
	for (uint64_t next = 0; !result && !(result = store_seek(&fs->store, ITEM_JOB, 0, next, &item));
	     next = item.key.low + 1)
		result = resume(fs, &item);
	if (result != -ENOENT)
		log_line("an unfinished removal or balance may not go on; if so, repeat its command: %s",
			 strerror(-result));
}
