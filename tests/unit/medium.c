#include "medium.h"

#include <limits.h>
#include <math.h>

enum { SECTOR_BYTES = 512, COMMAND_BLOCKS_MAX = 1024 };

#define REST_TIME (10 * SECOND)
#define SPIN_DOWN_TIME (500 * MILLISECOND)
#define INTERFACE_TIME (30 * MICROSECOND)

struct command_digest command_digest;

struct cached_write {
	uint64_t block;
	struct content *content;
};

struct faulty_range {
	uint64_t first, end;
	enum fault fault;
};

struct flight {
	struct link link;
	struct command timed;
	struct disk_command *command;
	struct simulated *disk;
	nanos due;	 /* NEVER while the drive has it */
	uint64_t covers; /* of a flush: the writes that had completed when it was submitted */
	bool read_early, delayed;
	uint64_t held_sum; /* of the data of a write that met a hang, or 0 */
};

struct simulated {
	struct disk disk;
	struct medium *medium;
	struct runtime *runtime;
	bool timed, interrupted;
	struct drive drive;
	nanos used;
	struct waitq change;
};

/* The write cache */

static struct cached_write *cached_writes(const struct medium *medium, size_t *count)
{
	*count = medium->cached.length / sizeof(struct cached_write);
	return (struct cached_write *)(void *)medium->cached.data;
}

static void cache_write(struct medium *medium, const struct disk_command *command)
{
	struct cached_write write = {command->block, NULL};
	for (const struct iovec *vector = command->vectors; vector < command->vectors + command->vector_count; vector++)
		for (size_t done = 0; done < vector->iov_len; done += BLOCK_BYTES, write.block++) {
			write.content = content_make((uint8_t *)vector->iov_base + done, write.content);
			sparse_set(&medium->visible, write.block, write.content);
			bytes_append(&medium->cached, &write, sizeof write);
		}
}

/* Takes the writes before number `end` out of the cache. */
static void retire_writes(struct medium *medium, uint64_t end, bool keep)
{
	if (end <= medium->destaged)
		return;
	size_t count;
	struct cached_write *writes = cached_writes(medium, &count);
	size_t retired = MIN(count, end - medium->destaged);
	for (size_t i = 0; i < retired; i++) {
		if (keep)
			sparse_set(&medium->durable, writes[i].block, writes[i].content);
		content_drop(writes[i].content);
	}
	medium->cached.length -= retired * sizeof *writes;
	if (medium->cached.length)
		memmove(writes, writes + retired, medium->cached.length);
	medium->destaged += retired;
}

static void land_torn(struct medium *medium, const struct cached_write *write)
{
	uint8_t old[BLOCK_BYTES];
	uint8_t new[BLOCK_BYTES];
	content_read(sparse_get(&medium->durable, write->block), old);
	content_read(write->content, new);
	for (size_t offset = 0; offset < BLOCK_BYTES; offset += SECTOR_BYTES)
		if (dice_one_in(&medium->dice, 2))
			memcpy(old + offset, new + offset, SECTOR_BYTES);
	struct content *torn = content_make(old, NULL);
	sparse_set(&medium->durable, write->block, torn);
	content_drop(torn);
}

void medium_lose_cache(struct medium *medium)
{
	retire_writes(medium, UINT64_MAX, false);
	sparse_free(&medium->visible);
	medium->visible = sparse_copy(&medium->durable);
}

void medium_tear_cache(struct medium *medium)
{
	size_t count;
	const struct cached_write *writes = cached_writes(medium, &count);
	for (size_t i = 0; i < count; i++)
		land_torn(medium, &writes[i]);
	medium_lose_cache(medium);
}

void medium_cut_power(struct medium *medium)
{
	/* Chances in 16. Adjacent blocks mostly share a fate, or no long write would ever survive its neighbours. */
	static const uint64_t survival_chances[] = {0, 2, 8, 8, 8, 14, 16};
	struct dice *dice = &medium->dice;
	uint64_t survival = survival_chances[dice_below(dice, COUNT_OF(survival_chances))];
	bool ragged = dice_one_in(dice, 2);
	bool survives = false;
	size_t count;
	const struct cached_write *writes = cached_writes(medium, &count);
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || writes[i].block != writes[i - 1].block + 1 || (ragged && dice_one_in(dice, 4)))
			survives = dice_below(dice, 16) < survival;
		if (survives && ragged && dice_one_in(dice, 6))
			land_torn(medium, &writes[i]);
		else if (survives)
			sparse_set(&medium->durable, writes[i].block, writes[i].content);
	}
	medium_lose_cache(medium);
}

/* Faults */

void medium_add_fault(struct medium *medium, uint64_t block, uint64_t blocks, enum fault fault)
{
	bytes_append(&medium->faults, &(struct faulty_range){block, block + blocks, fault},
		     sizeof(struct faulty_range));
}

void medium_clear_faults(struct medium *medium)
{
	bytes_free(&medium->faults);
}

static bool touches_fault(const struct medium *medium, const struct disk_command *command)
{
	ARRAY_EACH (const struct faulty_range, range, &medium->faults)
		if (MAX(range->first, command->block) < MIN(range->end, command->block + command->blocks) &&
		    (command->op == DISK_READ ? range->fault != FAULT_NO_ROOM : range->fault == FAULT_BROKEN))
			return true;
	return false;
}

/* Returns the error, or 0. */
static int meets_fault(struct medium *medium, const struct disk_command *command)
{
	uint64_t end = command->block + command->blocks;
	for (size_t at = 0; at < medium->faults.length; at += sizeof(struct faulty_range)) {
		struct faulty_range *range = (struct faulty_range *)(void *)(medium->faults.data + at);
		if (MAX(range->first, command->block) >= MIN(range->end, end) ||
		    (range->fault == FAULT_NO_ROOM && command->op == DISK_READ))
			continue;
		if (command->op == DISK_READ || range->fault != FAULT_UNREADABLE)
			return range->fault == FAULT_NO_ROOM ? -ENOSPC : -EIO;
		uint64_t range_end = range->end;
		range->end = command->block;
		if (end < range_end)
			medium_add_fault(medium, end, range_end - end, FAULT_UNREADABLE);
	}
	return 0;
}

/* The medium */

struct medium *medium_create(uint64_t bytes, const struct drive_spec *drive, uint64_t seed)
{
	struct medium *medium = allocate(sizeof *medium);
	*medium = (struct medium){.name = "simulated", .blocks = BLOCKS_IN(bytes), .drive = drive, .dice = {seed}};
	return medium;
}

void medium_free(struct medium *medium)
{
	ASSERT(!medium->open);
	retire_writes(medium, UINT64_MAX, false);
	sparse_free(&medium->visible);
	sparse_free(&medium->durable);
	bytes_free(&medium->cached);
	bytes_free(&medium->faults);
	free(medium);
}

struct medium *medium_copy(const struct medium *medium, uint64_t seed)
{
	struct medium *copy = medium_create(medium->blocks * BLOCK_BYTES, medium->drive, seed);
	memcpy(copy->name, medium->name, sizeof copy->name);
	copy->partition_start_bytes = medium->partition_start_bytes;
	copy->whole_disk = medium->whole_disk;
	copy->standby = medium->standby;
	copy->refuses_power_commands = medium->refuses_power_commands;
	copy->solid_state = medium->solid_state;
	copy->erratic = medium->erratic;
	copy->visible = sparse_copy(&medium->visible);
	copy->durable = sparse_copy(&medium->durable);
	bytes_append(&copy->faults, medium->faults.data, medium->faults.length);
	bytes_append(&copy->cached, medium->cached.data, medium->cached.length);
	size_t count;
	const struct cached_write *writes = cached_writes(copy, &count);
	for (size_t i = 0; i < count; i++)
		content_hold(writes[i].content);
	LIST_EACH (struct flight, flight, &medium->in_flight, link)
		if (flight->command->op == DISK_WRITE && !medium->dead && !dice_one_in(&copy->dice, 4) &&
		    !meets_fault(copy, flight->command))
			cache_write(copy, flight->command);
	return copy;
}

void medium_peek(const struct medium *medium, uint64_t block, void *bytes)
{
	content_read(sparse_get(&medium->visible, block), bytes);
}

void medium_poke(struct medium *medium, uint64_t block, const void *bytes)
{
	struct content *content = content_make(bytes, NULL);
	sparse_set(&medium->visible, block, content);
	sparse_set(&medium->durable, block, content);
	size_t count;
	struct cached_write *writes = cached_writes(medium, &count);
	for (size_t i = 0; i < count; i++)
		if (writes[i].block == block) {
			content_drop(writes[i].content);
			writes[i].content = content_hold(content);
		}
	content_drop(content);
}

void medium_flip_bit(struct medium *medium, uint64_t block, unsigned bit)
{
	uint8_t bytes[BLOCK_BYTES];
	medium_peek(medium, block, bytes);
	bytes[bit / 8 % BLOCK_BYTES] ^= (uint8_t)(1U << bit % 8);
	medium_poke(medium, block, bytes);
}

/* Commands */

static struct simulated *simulated_of(struct disk *disk)
{
	return CONTAINER_OF(disk, struct simulated, disk);
}

static double seconds_of(nanos time)
{
	return (double)time / (double)SECOND;
}

static void read_blocks(const struct medium *medium, const struct disk_command *command)
{
	uint64_t block = command->block;
	for (const struct iovec *vector = command->vectors; vector < command->vectors + command->vector_count; vector++)
		for (size_t done = 0; done < vector->iov_len; done += BLOCK_BYTES)
			medium_peek(medium, block++, (uint8_t *)vector->iov_base + done);
}

/* Holds the daemon to what disk.h allows. */
static void check_command(const struct simulated *self, const struct disk_command *command)
{
	ASSERT(self->medium->in_flight.count < DISK_DEPTH);
	ASSERT(command->op != DISK_WRITE || !self->disk.read_only);
	if (command->op == DISK_FLUSH)
		return;
	ASSERT(command->blocks && command->blocks <= COMMAND_BLOCKS_MAX && command->vector_count <= IOV_MAX);
	uint64_t bytes = 0;
	for (int i = 0; i < command->vector_count; i++) {
		ASSERT((uintptr_t)command->vectors[i].iov_base % BLOCK_BYTES == 0);
		ASSERT(command->vectors[i].iov_len % BLOCK_BYTES == 0);
		bytes += command->vectors[i].iov_len;
	}
	ASSERT(bytes == command->blocks * BLOCK_BYTES);
}

static void count_command(struct simulated *self, const struct disk_command *command)
{
	struct medium *medium = self->medium;
	struct medium_counters *counters = &medium->counters;
	counters->awake += MIN(runtime_now(self->runtime) - self->used, REST_TIME);
	counters->wakeups += runtime_now(self->runtime) - self->used >= REST_TIME;
	self->used = runtime_now(self->runtime);
	bool cut = false;
	if (command->op == DISK_READ) {
		counters->reads++;
		counters->blocks_read += command->blocks;
	} else if (command->op == DISK_WRITE) {
		cut = ++counters->writes == medium->cut_at_write;
		counters->blocks_written += command->blocks;
	} else {
		cut = ++counters->flushes == medium->cut_at_flush;
	}
	if (cut && !medium->dead) {
		if (command->op == DISK_WRITE)
			cache_write(medium, command);
		medium_cut_power(medium);
		medium->dead = true;
	}
}

static bool is_within(const struct medium *medium, const struct disk_command *command)
{
	return command->op == DISK_FLUSH || command->block + command->blocks <= medium->blocks;
}

static void drive_completed(struct command *command)
{
	struct flight *flight = CONTAINER_OF(command, struct flight, timed);
	flight->due = runtime_now(flight->disk->runtime) + INTERFACE_TIME;
}

/* Returns when the drive next has news. */
static nanos advance_drive(struct simulated *self)
{
	if (!self->timed)
		return NEVER;
	double next = drive_advance(&self->drive, seconds_of(runtime_now(self->runtime)));
	self->medium->counters.seeks += self->drive.stats.seeks;
	self->medium->counters.spin_ups += self->drive.stats.spin_ups;
	self->medium->counters.busy +=
		(nanos)((self->drive.stats.positioning + self->drive.stats.transfer) * (double)SECOND);
	self->medium->counters.positioning += (nanos)(self->drive.stats.positioning * (double)SECOND);
	self->medium->asleep += (nanos)(self->drive.stats.asleep * (double)SECOND);
	self->drive.stats = (struct drive_stats){0};
	return next > 0 ? (nanos)ceil(next * (double)SECOND) + 1 : NEVER;
}

static void start_timed(struct simulated *self, struct flight *flight)
{
	static const enum command_kind kinds[] = {
		[DISK_READ] = COMMAND_READ, [DISK_WRITE] = COMMAND_WRITE, [DISK_FLUSH] = COMMAND_FLUSH};
	const struct disk_command *command = flight->command;
	flight->timed.kind = kinds[command->op];
	if (command->op != DISK_FLUSH) {
		flight->timed.start = self->medium->partition_start_bytes + command->block * BLOCK_BYTES;
		flight->timed.end = flight->timed.start + command->blocks * BLOCK_BYTES;
	}
	flight->due = NEVER;
	drive_submit(&self->drive, &flight->timed, seconds_of(runtime_now(self->runtime)));
}

static void start_untimed(struct simulated *self, struct flight *flight)
{
	struct medium *medium = self->medium;
	uint64_t longest = medium->erratic && dice_one_in(&medium->dice, 6) ? 30 * MILLISECOND : 50 * MICROSECOND;
	flight->due = runtime_now(self->runtime) + INTERFACE_TIME + (nanos)dice_below(&medium->dice, longest);
	flight->read_early =
		flight->command->op == DISK_READ && is_within(medium, flight->command) && dice_one_in(&medium->dice, 2);
	if (flight->read_early)
		read_blocks(medium, flight->command);
}

/* Of a write it takes in the first block too, which for metadata holds a checksum of the rest. */
static void add_to_digest(struct simulated *self, const struct disk_command *command)
{
	uint64_t fields[] = {command->op, command->block, command->blocks, (uint64_t)runtime_now(self->runtime),
			     checksum_of(self->medium->name, strlen(self->medium->name), 0)};
	command_digest.commands++;
	command_digest.hash = checksum_of(fields, sizeof fields, command_digest.hash);
	if (command->op == DISK_WRITE)
		command_digest.hash = checksum_of(command->vectors[0].iov_base, BLOCK_BYTES, command_digest.hash);
}

static void simulated_submit(struct disk *disk, struct disk_command *command)
{
	struct simulated *self = simulated_of(disk);
	struct medium *medium = self->medium;
	check_command(self, command);
	count_command(self, command);
	add_to_digest(self, command);
	struct flight *flight = allocate(sizeof *flight);
	*flight = (struct flight){.command = command, .disk = self};
	flight->covers = medium->destaged + medium->cached.length / sizeof(struct cached_write);
	list_append(&medium->in_flight, &flight->link);
	if (self->timed && !medium->dead && is_within(medium, command))
		start_timed(self, flight);
	else
		start_untimed(self, flight);
}

static int take_effect(struct medium *medium, const struct flight *flight)
{
	const struct disk_command *command = flight->command;
	if (medium->dead || !is_within(medium, command) || (command->op == DISK_FLUSH && medium->flushes_fail))
		return -EIO;
	int error = command->op == DISK_FLUSH ? 0 : meets_fault(medium, command);
	if (error)
		return error;
	if (command->op == DISK_FLUSH)
		retire_writes(medium, flight->covers, true);
	else if (command->op == DISK_WRITE)
		cache_write(medium, command);
	else if (!flight->read_early)
		read_blocks(medium, command);
	return 0;
}

static uint64_t sum_of_data(const struct disk_command *command)
{
	uint64_t sum = 1;
	for (int i = 0; command->op == DISK_WRITE && i < command->vector_count; i++)
		sum = checksum_of(command->vectors[i].iov_base, command->vectors[i].iov_len, sum);
	return sum;
}

void medium_hang(struct medium *medium, bool hung)
{
	medium->hung = hung;
	if (medium->opened)
		waitq_wake(medium->opened->runtime, &medium->opened->change);
}

/* A command that is due may have to wait some more. */
static bool is_put_off(const struct medium *medium, struct flight *flight, nanos now)
{
	nanos delay = flight->command->op == DISK_READ ? medium->read_delay : 0;
	delay += medium->failure_delay && touches_fault(medium, flight->command) ? medium->failure_delay : 0;
	if (flight->delayed || !delay)
		return false;
	flight->delayed = true;
	flight->due = now + delay;
	return true;
}

static struct disk_command *complete(struct simulated *self, struct flight *flight)
{
	struct medium *medium = self->medium;
	struct disk_command *command = flight->command;
	ASSERT(!flight->held_sum || flight->held_sum == sum_of_data(command));
	if (medium->observer)
		medium->observer(medium->observer_context, medium, command);
	command->result = take_effect(medium, flight);
	medium->counters.errors += command->result != 0;
	list_remove(&medium->in_flight, &flight->link);
	free(flight);
	return command;
}

static struct disk_command *simulated_collect(struct disk *disk, nanos deadline)
{
	struct simulated *self = simulated_of(disk);
	for (;;) {
		nanos news = advance_drive(self);
		struct flight *first = NULL;
		bool hung = self->medium->hung && !self->medium->dead;
		LIST_EACH (struct flight, flight, &self->medium->in_flight, link) {
			if (hung) {
				flight->held_sum = flight->held_sum ? flight->held_sum : sum_of_data(flight->command);
				flight->read_early = false;
			} else if (!first || flight->due < first->due) {
				first = flight;
			}
		}
		nanos now = runtime_now(self->runtime);
		if (first && first->due <= now && is_put_off(self->medium, first, now))
			continue;
		if (first && first->due <= now)
			return complete(self, first);
		if (self->interrupted || deadline <= now) {
			self->interrupted = false;
			return NULL;
		}
		waitq_wait(self->runtime, &self->change, MIN(MIN(news, deadline), first ? first->due : NEVER));
	}
}

static void simulated_interrupt(struct disk *disk)
{
	struct simulated *self = simulated_of(disk);
	self->interrupted = true;
	waitq_wake(self->runtime, &self->change);
}

/* It takes its time, and is then durable at once: the worst for a write that comes too near it. */
static int simulated_discard(struct disk *disk, uint64_t block, uint64_t blocks)
{
	struct medium *medium = simulated_of(disk)->medium;
	ASSERT(!disk->read_only && blocks && block + blocks <= disk->blocks);
	runtime_pause(simulated_of(disk)->runtime, MILLISECOND + (nanos)dice_below(&medium->dice, 20 * MILLISECOND));
	if (medium->dead)
		return -EIO;
	sparse_clear(&medium->visible, block, block + blocks);
	sparse_clear(&medium->durable, block, block + blocks);
	size_t count;
	struct cached_write *writes = cached_writes(medium, &count);
	for (struct cached_write *write = writes; count--; write++) {
		if (write->block >= block && write->block < block + blocks) {
			content_drop(write->content);
			write->content = NULL;
		}
	}
	medium->counters.discards++;
	medium->counters.blocks_discarded += blocks;
	return 0;
}

/* Sleep */

void medium_set_standby(struct medium *medium, nanos idle)
{
	ASSERT(medium->drive);
	medium->standby = idle;
	if (medium->opened)
		drive_set_standby(&medium->opened->drive, seconds_of(idle),
				  seconds_of(runtime_now(medium->opened->runtime)));
}

void medium_spin_down(struct medium *medium)
{
	drive_spin_down(&medium->opened->drive, seconds_of(runtime_now(medium->opened->runtime)));
}

bool medium_is_asleep(struct medium *medium)
{
	medium_time_asleep(medium);
	return medium->opened && medium->opened->drive.asleep;
}

nanos medium_time_asleep(struct medium *medium)
{
	if (medium->opened && !medium->in_flight.count)
		advance_drive(medium->opened);
	return medium->asleep;
}

static bool takes_power_command(struct simulated *self)
{
	ASSERT(!self->medium->in_flight.count);
	self->medium->counters.power_commands++;
	return self->timed && !self->medium->refuses_power_commands && !self->medium->dead;
}

static struct disk_power simulated_ask_power(struct disk *disk)
{
	struct medium *medium = simulated_of(disk)->medium;
	struct disk_power power = {POWER_UNKNOWN, medium->counters.reads + medium->counters.writes};
	if (takes_power_command(simulated_of(disk)))
		power.mode = medium_is_asleep(medium) ? POWER_STANDBY : POWER_SPINNING;
	return power;
}

static int simulated_spin_down(struct disk *disk)
{
	struct simulated *self = simulated_of(disk);
	if (!takes_power_command(self))
		return -EOPNOTSUPP;
	medium_spin_down(self->medium);
	runtime_pause(self->runtime, SPIN_DOWN_TIME);
	return 0;
}

/* Opening */

static int simulated_measure(struct disk *disk)
{
	struct simulated *self = simulated_of(disk);
	disk->blocks = self->medium->blocks;
	self->drive.spec.capacity =
		MAX(self->drive.spec.capacity, self->medium->partition_start_bytes + disk->blocks * BLOCK_BYTES);
	return 0;
}

static void simulated_close(struct disk *disk)
{
	struct simulated *self = simulated_of(disk);
	ASSERT(self->medium->in_flight.count == 0);
	advance_drive(self);
	self->medium->open = false;
	self->medium->opened = NULL;
	free(self);
}

struct disk *medium_open(struct medium *medium, struct runtime *runtime)
{
	ASSERT(!medium->open);
	medium->open = true;
	struct simulated *self = allocate(sizeof *self);
	*self = (struct simulated){
		.disk = {.name = medium->name,
			 .command_blocks_max = COMMAND_BLOCKS_MAX,
			 .optimal_blocks = medium->optimal_blocks,
			 .drives = {medium->whole_disk != 0, {medium->whole_disk}},
			 .submit = simulated_submit,
			 .collect = simulated_collect,
			 .interrupt = simulated_interrupt,
			 .ask_power = simulated_ask_power,
			 .spin_down = simulated_spin_down,
			 .solid_state = medium->solid_state || (medium->drive && medium->drive->revolution == 0),
			 .discard = simulated_discard,
			 .measure = simulated_measure,
			 .close = simulated_close},
		.medium = medium,
		.runtime = runtime,
		.timed = medium->drive != NULL,
		.used = runtime_now(runtime),
	};
	medium->opened = self;
	if (self->timed) {
		drive_init(&self->drive, medium->drive, drive_completed);
		medium_set_standby(medium, medium->standby);
	}
	simulated_measure(&self->disk);
	return &self->disk;
}
