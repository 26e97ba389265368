#include "pool/members.h"

#include "pool/bad.h"
#include "pool/describe.h"
#include "pool/failure.h"
#include "pool/labels.h"
#include "pool/mirrors.h"
#include "pool/roles.h"
#include "pool/slots.h"

void pool_load(struct pool *pool, const struct checkpoint *checkpoint)
{
	pool->lineage = checkpoint->lineage;
	pool->device_count = checkpoint->member_count;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		pool->members[device].record = checkpoint->members[device];
	pool->mirror_count = checkpoint->mirror_count;
	pool_want_mirrors(pool, checkpoint->mirrors_wanted);
	for (unsigned mirror = 0; mirror < MIRRORS_MAX; mirror++)
		pool->mirrors[mirror] = checkpoint->mirrors[mirror];
	for (uint32_t index = 0; index < checkpoint->bad_count; index++)
		pool_remember_bad(pool, checkpoint->bad[index].start, checkpoint->bad[index].length);
}

void pool_save(const struct pool *pool, struct checkpoint *checkpoint)
{
	checkpoint->member_count = (uint16_t)pool->device_count;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		checkpoint->members[device] = pool->members[device].record;
	checkpoint->mirror_count = (uint8_t)pool->mirror_count;
	checkpoint->mirrors_wanted = (uint8_t)pool->mirrors_wanted;
	for (unsigned mirror = 0; mirror < MIRRORS_MAX; mirror++)
		checkpoint->mirrors[mirror] = (uint16_t)pool->mirrors[mirror];
	free(checkpoint->bad);
	checkpoint->bad = memory_copy(pool->bad, pool->bad_count * sizeof *pool->bad);
	checkpoint->bad_count = pool->bad_count;
}

void draw_uuid(struct runtime *runtime, uint8_t uuid[UUID_BYTES])
{
	uint64_t halves[2] = {runtime->random(runtime), runtime->random(runtime)};
	memcpy(uuid, halves, UUID_BYTES);
}

struct label pool_new_label(const struct pool *pool, unsigned device, uint64_t blocks)
{
	struct label label = pool->label;
	label.device = (uint16_t)device;
	label.blocks = blocks;
	draw_uuid(pool->runtime, label.member);
	return label;
}

bool member_has_label(const struct member_record *record, const struct label *label)
{
	return record->state != MEMBER_UNUSED && !memcmp(record->member, label->member, UUID_BYTES);
}

void pool_attach(struct pool *pool, struct queue *queue, const struct label *label)
{
	struct member *member = &pool->members[label->device];
	*member = (struct member){.record = member->record,
				  .queue = queue,
				  .label = *label,
				  .stamped = UINT64_MAX,
				  .came_back = member->came_back,
				  .leaving = member->leaving};
	member->was_given_up = member->record.state == MEMBER_LOST;
	member->record.state = MEMBER_ACTIVE;
	memcpy(member->record.path, queue->disk->path, sizeof member->record.path);
	memcpy(member->record.serial, queue->disk->serial, sizeof member->record.serial);
	queue->device = label->device;
	queue->ledger = &pool->ledger;
	queue->errors = &member->record.errors;
	pool_update_model(pool, label->device);
	pool_watch_queue(pool, queue);
	if (member->record.flags & MEMBER_FAILING)
		pool_condemn(pool, label->device);
}

void pool_add_member(struct pool *pool, struct queue *queue, const struct label *label, struct calibration calibration)
{
	struct member_record *record = &pool->members[label->device].record;
	*record = (struct member_record){.state = MEMBER_ACTIVE, .blocks = label->blocks, .calibration = calibration};
	record->class = queue->disk->solid_state ? MEMBER_SSD : MEMBER_HARD_DISK;
	memcpy(record->member, label->member, UUID_BYTES);
	pool->device_count = MAX(pool->device_count, label->device + 1U);
	pool_forget_bad(pool, label->device);
	pool_attach(pool, queue, label);
}

struct queue *pool_detach(struct pool *pool, unsigned device)
{
	struct queue *queue = pool->members[device].queue;
	pool->members[device].queue = NULL;
	if (queue) {
		queue->errors = NULL;
		queue->watcher = NULL;
	}
	return queue;
}

struct member pool_remove_member(struct pool *pool, unsigned device)
{
	ASSERT(!pool_is_mirror(pool, device));
	struct member member = pool->members[device];
	pool_detach(pool, device);
	pool->members[device] = (struct member){0};
	pool_forget_bad(pool, device);
	return member;
}

void member_close(const struct member *member, bool erase)
{
	if (erase && (slots_erase(member->queue, &member->label) || labels_erase(member->queue, &member->label)))
		log_line("%s is removed, but its labels cannot be erased", member->queue->disk->name);
	queue_close(member->queue);
}

void pool_close_member(struct pool *pool, unsigned device)
{
	struct queue *queue = pool_detach(pool, device);
	if (queue)
		queue_close(queue);
}

void pool_give_up(struct pool *pool, unsigned device)
{
	ASSERT(!pool_is_mirror(pool, device));
	pool_close_member(pool, device);
	pool->members[device].record.state = MEMBER_LOST;
	pool->members[device].leaving = false;
}

void pool_mark_member(struct pool *pool, unsigned device, unsigned flag, bool set)
{
	uint8_t *flags = &pool->members[device].record.flags;
	*flags = (uint8_t)(set ? *flags | flag : *flags & ~flag);
}

void pool_set_draining(struct pool *pool, unsigned device, bool draining)
{
	pool_mark_member(pool, device, MEMBER_TAKES_NO_DATA, draining);
	if (!draining) {
		pool_mark_member(pool, device, MEMBER_FAILING, false);
		pool_queue(pool, device)->condition = (struct condition){0};
	}
	pool_update_roles(pool);
}

void pool_condemn(struct pool *pool, unsigned device)
{
	pool_mark_member(pool, device, MEMBER_FAILING, true);
	pool_queue(pool, device)->condition.condemned = true;
	waitq_wake(pool->runtime, &pool->sickness);
}

void pool_take_offline(struct pool *pool, unsigned device)
{
	pool_mark_member(pool, device, MEMBER_OFFLINE, true);
	log_line("%s is taken offline", pool_describe(pool, device).text);
	if (pool_member_works(pool, device))
		pool_leave_out(pool, device);
}

int pool_upgrade_labels(struct pool *pool)
{
	for (struct member *member = pool->members; member < pool->members + pool->device_count; member++) {
		struct label label = member->label;
		bool misnamed = member->record.flags & MEMBER_LEFT_OUT && strcmp(label.name, pool->label.name) != 0;
		misnamed |= memcmp(label.new_uuid, pool->label.new_uuid, UUID_BYTES) != 0;
		if (!member->queue || member->queue->dead ||
		    (label.version == FORMAT_VERSION && !member->label_damaged && !misnamed))
			continue;
		if (misnamed)
			label_copy_names(&label, &pool->label);
		label.version = FORMAT_VERSION;
		if (!pool_rewrite_labels(pool, &label)) {
			member->label = label;
			member->label_damaged = false;
		} else if (pool_fail_member(pool, label.device, -EIO, "cannot write its labels")) {
			return -EIO;
		}
	}
	pool->label.version = FORMAT_VERSION;
	return 0;
}

int pool_rename(struct pool *pool, const struct label *names)
{
	EACH_DEVICE (device, pool_select(pool, pool_member_works)) {
		struct member *member = &pool->members[device];
		label_copy_names(&member->label, names);
		int result = pool_rewrite_labels(pool, &member->label);
		if (result)
			return result;
	}
	label_copy_names(&pool->label, names);
	return 0;
}

void pool_update_model(struct pool *pool, unsigned device)
{
	struct member *member = &pool->members[device];
	model_init(&member->queue->sched.model, &member->record.calibration, member->record.blocks);
	member->queue->sched.model.solid_state = pool_is_ssd(pool, device);
}

void pool_want_mirrors(struct pool *pool, unsigned count)
{
	ASSERT(count <= MIRRORS_MAX);
	pool->mirrors_wanted = MAX(count, MIRRORS_DEFAULT);
}

void pool_set_mirror(struct pool *pool, unsigned mirror, unsigned device)
{
	ASSERT(mirror <= pool->mirror_count && mirror < MIRRORS_MAX);
	pool->mirrors[mirror] = device;
	pool->mirror_count = MAX(pool->mirror_count, mirror + 1);
	pool->mirror_changes++;
}

void pool_drop_mirror(struct pool *pool, unsigned mirror)
{
	ASSERT(mirror < pool->mirror_count && pool->mirror_count > 1);
	pool->mirror_count--;
	pool->mirror_changes++;
	memmove(&pool->mirrors[mirror], &pool->mirrors[mirror + 1],
		(pool->mirror_count - mirror) * sizeof *pool->mirrors);
	pool->mirrors[pool->mirror_count] = 0;
}

void pool_choose_mirrors(struct pool *pool, unsigned wanted)
{
	pool_want_mirrors(pool, wanted);
	while (pool->mirror_count < MIN(pool->mirrors_wanted, pool->device_count)) {
		uint64_t chosen = pool_mirror_set(pool);
		unsigned best = (unsigned)__builtin_ctzll(~chosen);
		for (unsigned device = best + 1; device < pool->device_count; device++)
			if (!(chosen >> device & 1) &&
			    pool_mirror_rank(pool, device, chosen) > pool_mirror_rank(pool, best, chosen))
				best = device;
		pool_set_mirror(pool, pool->mirror_count, best);
	}
}
