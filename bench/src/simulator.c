#include "simulator.h"

#include "base/map.h"

enum { CACHED_BYTES = 4096, MERGED_BLOCKS_MAX = 32 * 512 / CACHED_BYTES };

static const double timeout_seconds = 0.5;

struct block {
	struct map_node node;
	struct evict_entry entry;
	bool arrived; /* else it is on its way, and cannot be evicted */
};

struct queued {
	uint64_t first, count;
	double since;
	bool write;
};

struct machine {
	const struct simulation *simulation;
	struct simulated result;
	struct map blocks;
	struct evictor evictor;
	struct queued queue[SIMULATED_DEPTH_MAX]; /* oldest first */
	unsigned queued;
	double now;
	uint64_t head;
};

static struct block *block_at(const struct machine *machine, uint64_t number)
{
	return HOLDER(map_find(&machine->blocks, (struct key){0, number}), struct block, node);
}

static void evict_one(struct machine *machine)
{
	struct block *block = CONTAINER_OF(evict_choose(&machine->evictor), struct block, entry);
	evict_remove(&machine->evictor, &block->entry);
	map_remove(&machine->blocks, &block->node);
	free(block);
}

static void admit(struct machine *machine, const struct queued *command, double access_seconds)
{
	for (uint64_t number = command->first; number < command->first + command->count; number++) {
		struct block *block = block_at(machine, number);
		if (!block || block->arrived)
			continue;
		if (machine->evictor.ranking.count == machine->evictor.capacity) {
			evict_one(machine);
			machine->result.evictions++;
		}
		block->arrived = true;
		evict_set_cost(&block->entry, (nanos)(access_seconds * (double)SECOND), command->count);
		evict_insert(&machine->evictor, &block->entry);
	}
}

static double positioning_seconds(const struct machine *machine, const struct queued *command)
{
	return drive_positioning_time(machine->simulation->drive, machine->head, command->first * CACHED_BYTES,
				      machine->now);
}

static unsigned choose(const struct machine *machine)
{
	if (machine->now - machine->queue[0].since > timeout_seconds)
		return 0;
	unsigned best = 0;
	double least = positioning_seconds(machine, &machine->queue[0]);
	for (unsigned i = 1; i < machine->queued; i++) {
		double its = positioning_seconds(machine, &machine->queue[i]);
		if (its < least) {
			least = its;
			best = i;
		}
	}
	return best;
}

static void serve_one(struct machine *machine)
{
	const struct drive_spec *drive = machine->simulation->drive;
	unsigned chosen = choose(machine);
	struct queued command = machine->queue[chosen];
	machine->queued--;
	memmove(&machine->queue[chosen], &machine->queue[chosen + 1], (machine->queued - chosen) * sizeof command);

	uint64_t start = command.first * CACHED_BYTES, end = start + command.count * CACHED_BYTES;
	double seconds = positioning_seconds(machine, &command) + drive_stream_time(drive, start, end);
	/* The daemon cannot see the platter's angle, so the policy gets the expected time here too. */
	admit(machine, &command, drive_access_time(drive, machine->head, start));
	machine->head = end;
	machine->now += seconds;
	machine->result.service_seconds += seconds;
	machine->result.commands++;
}

static bool merge(struct machine *machine, const struct queued *added)
{
	for (struct queued *command = machine->queue; command < machine->queue + machine->queued; command++) {
		if (command->write == added->write && command->first + command->count == added->first &&
		    command->count + added->count <= MERGED_BLOCKS_MAX) {
			command->count += added->count;
			return true;
		}
	}
	return false;
}

static void enqueue(struct machine *machine, uint64_t first, uint64_t end, bool write)
{
	struct queued command = {first, end - first, machine->now, write};
	if (first == end || merge(machine, &command))
		return;
	machine->queue[machine->queued++] = command;
	if (machine->queued == machine->simulation->depth)
		serve_one(machine);
}

/* Returns whether the block was cached or on its way. From now on it is. */
static bool touch(struct machine *machine, uint64_t number)
{
	struct block *block = block_at(machine, number);
	if (!block) {
		block = allocate(sizeof *block);
		map_insert(&machine->blocks, &block->node, (struct key){0, number});
		return false;
	}
	if (block->arrived) {
		evict_remove(&machine->evictor, &block->entry);
		evict_insert(&machine->evictor, &block->entry);
	}
	return true;
}

static void issue(struct machine *machine, const struct trace_request *request)
{
	while (machine->queued && machine->now < request->arrival_seconds)
		serve_one(machine);
	machine->now = MAX(machine->now, request->arrival_seconds);

	uint64_t first = request->offset / CACHED_BYTES,
		 end = divide_up(request->offset + request->bytes, CACHED_BYTES);
	machine->result.blocks_read += request->write ? 0 : end - first;
	for (uint64_t number = first; number < end; number++) {
		evict_note_use(&machine->evictor, 0, number, request->write);
		if (touch(machine, number) && !request->write) {
			machine->result.hits++;
			enqueue(machine, first, number, false);
			first = number + 1;
		}
	}
	enqueue(machine, first, end, request->write);
}

struct simulated simulate(const struct simulation *simulation, const struct trace *trace)
{
	struct machine machine = {
		.simulation = simulation,
		.evictor = {simulation->policy, divide_up(simulation->cache_bytes, CACHED_BYTES)},
	};
	for (size_t i = 0; i < trace->count; i++)
		issue(&machine, &trace->requests[i]);
	while (machine.queued)
		serve_one(&machine);
	while (machine.evictor.ranking.count)
		evict_one(&machine);
	evict_forget(&machine.evictor);
	return machine.result;
}
