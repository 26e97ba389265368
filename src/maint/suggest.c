#include "maint/suggest.h"

#include "maint/survey.h"
#include "meta/group.h"

/* The readahead of one of several streams grows to about this, if the cache has room. */
#define TURN_BYTES_MAX (32 * MIB)
/* Reading this much of a member, and several units, with no other file between, is reading it alone. */
#define ALONE_BYTES_MIN (8 * MIB)

enum { TURNS_MIN = 3, PACE_FACTOR_MAX = 3, ALONE_UNITS_MIN = 4 };

/* What the record says of one file. */
struct reading {
	struct map_node node;
	uint64_t inode;
	struct reading *leader; /* of the files that it is read with; NULL: itself */
	struct visit first, last;
	size_t first_index;
	uint64_t turns, turn_bytes; /* visits that its reader came back to continue, and their sum */
	uint64_t longest_bytes;
	/* Filled for those that are worth a look. */
	bool usable, advised;
	uint64_t bytes, group, address;
	uint64_t order;
};

struct thread {
	struct map_node node;
	struct reading *continued; /* the file of its last visit, if that went on from an earlier one */
};

struct study {
	struct fs *fs;
	struct map readings, threads;
	struct list *suggestions;
};

static struct reading *leader_of(struct reading *reading)
{
	struct reading *leader = reading;
	while (leader->leader)
		leader = leader->leader;
	if (leader != reading)
		reading->leader = leader;
	return leader;
}

static void unite(struct reading *one, struct reading *other)
{
	if (leader_of(one) != leader_of(other))
		leader_of(one)->leader = leader_of(other);
}

/* Both kinds of entry start with their node. */
static void *entry_of(struct map *map, uint64_t number, size_t bytes)
{
	struct map_node *node = map_find(map, (struct key){0, number});
	if (!node)
		map_insert(map, node = allocate(bytes), (struct key){0, number});
	return node;
}

static void free_entries(struct map *map)
{
	for (struct map_node *node; (node = map->root); free(node))
		map_remove(map, node);
}

static void note_visit(struct study *study, const struct visit *visit, size_t index)
{
	struct reading *reading = entry_of(&study->readings, visit->inode, sizeof(*reading));
	struct thread *thread = entry_of(&study->threads, visit->thread, sizeof(*thread));
	/* The kernel's readahead blurs the edges of a visit. */
	bool continues = reading->inode && visit->offset >= reading->last.offset &&
			 visit->offset <= reading->last.offset + reading->last.bytes + MIN(visit->bytes, 256 * KIB);
	if (!reading->inode) {
		reading->inode = visit->inode;
		reading->first = *visit;
		reading->first_index = index;
	}
	if (continues) {
		reading->turns++;
		reading->turn_bytes += visit->offset - reading->last.offset;
		if (thread->continued)
			unite(reading, thread->continued);
	}
	thread->continued = continues ? reading : NULL;
	reading->longest_bytes = MAX(reading->longest_bytes, visit->bytes);
	reading->last = *visit;
}

static uint64_t pace_of(const struct reading *reading)
{
	return reading->turns >= TURNS_MIN ? reading->turn_bytes / reading->turns : 0;
}

static int describe(struct study *study, struct reading *reading, uint32_t owner)
{
	struct inode *inode;
	struct extent extent;
	int result = inode_get(&study->fs->meta, reading->inode, &inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	reading->bytes = MIN(inode->size, inode->record.blocks * BLOCK_BYTES);
	reading->group = inode->record.group;
	bool movable = inode->record.links && !inode->record.policy.never_defragment &&
		       !inode->record.policy.has_device && (owner == ANY_OWNER || inode->record.uid == owner);
	inode_put(&study->fs->meta, inode);
	result = extents_find(&study->fs->meta, reading->inode, 0, &extent);
	reading->usable = movable && result == 0 && reading->bytes;
	reading->address = result ? 0 : extent.start;
	return result == -ENOENT ? 0 : result;
}

static nanos transfer_time(const struct fs *fs, const struct reading *file)
{
	return model_transfer(device_model(fs, address_device(file->address)), address_block(file->address),
			      divide_up(file->bytes, BLOCK_BYTES));
}

/* Reading contiguous files together: each disk works through its own, and seeks after every window. */
static nanos time_apart(const struct fs *fs, struct reading **files, unsigned count, uint64_t unit_bytes)
{
	uint64_t window = fs->options.readahead.window_bytes;
	if (window == READAHEAD_AUTO)
		window = MIN(TURN_BYTES_MAX, fs->options.cache.bytes / 2 / count);
	nanos times[DEVICES_MAX] = {0}, longest = 0;
	unsigned sharers[DEVICES_MAX] = {0};
	for (unsigned index = 0; index < count; index++)
		sharers[address_device(files[index]->address)]++;
	for (unsigned index = 0; index < count; index++) {
		unsigned device = address_device(files[index]->address);
		uint64_t before = files[(index + count - 1) % count]->address;
		nanos access = address_device(before) == device && !files[index]->group
				       ? model_access(device_model(fs, device), address_block(before),
						      address_block(files[index]->address))
				       : typical_access(fs, device);
		uint64_t seeks = sharers[device] > 1
					 ? divide_up(files[index]->bytes, MAX(MAX(window, unit_bytes), BLOCK_BYTES))
					 : 0;
		times[device] += transfer_time(fs, files[index]) + (nanos)seeks * access;
		longest = MAX(longest, times[device]);
	}
	return longest;
}

/* Reading one member of a lane: the others' units pass under the head, or are sought over. */
static nanos time_alone_striped(const struct fs *fs, const struct reading *file, uint64_t unit_blocks, uint64_t width)
{
	uint64_t block = address_block(file->address);
	nanos skip =
		model_access(device_model(fs, address_device(file->address)), block, block + (width - 1) * unit_blocks);
	return transfer_time(fs, file) + (nanos)(BLOCKS_IN(file->bytes) / unit_blocks) * skip;
}

static unsigned open_devices(const struct fs *fs)
{
	unsigned count = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		count += space_device_is_open(&fs->space, device);
	return count;
}

/* The times as they would be striped, in the "after" fields, and contiguous, in the "now" fields. */
static struct suggestion compare(const struct fs *fs, struct reading **files, unsigned count, uint32_t unit_blocks)
{
	struct suggestion suggestion = {.count = count, .unit_blocks = unit_blocks};
	const struct reading *largest = files[0];
	unsigned devices = open_devices(fs), lanes = MAX(MIN(count, devices), 1);
	for (unsigned index = 0; index < count; index++) {
		suggestion.together_after += transfer_time(fs, files[index]) / lanes;
		largest = files[index]->bytes > largest->bytes ? files[index] : largest;
	}
	suggestion.together_after = MAX(suggestion.together_after, transfer_time(fs, largest));
	suggestion.together_now = time_apart(fs, files, count, unit_blocks * BLOCK_BYTES);
	suggestion.alone_now = transfer_time(fs, largest);
	suggestion.alone_after = time_alone_striped(fs, largest, unit_blocks, divide_up(count, lanes));
	return suggestion;
}

static void keep(struct study *study, struct suggestion suggestion, struct reading **files)
{
	struct suggestion *kept = allocate(sizeof(*kept));
	*kept = suggestion;
	kept->inodes = allocate(kept->count * sizeof(*kept->inodes));
	for (unsigned index = 0; index < kept->count; index++) {
		kept->inodes[index] = files[index]->inode;
		files[index]->advised = true;
	}
	list_append(study->suggestions, &kept->link);
}

static int by_order(const void *one, const void *other)
{
	uint64_t a = (*(struct reading *const *)one)->order, b = (*(struct reading *const *)other)->order;
	return (a > b) - (a < b);
}

/* Keeps the files that go at about the median pace, in the order of their turns. Returns how many. */
static unsigned line_up(struct reading **files, unsigned count, uint64_t *pace)
{
	for (unsigned index = 0; index < count; index++)
		files[index]->order = pace_of(files[index]);
	qsort(files, count, sizeof(struct reading *), by_order);
	*pace = pace_of(files[count / 2]);
	unsigned kept = 0;
	for (unsigned index = 0; index < count && kept < GROUP_WIDTH_MAX; index++) {
		struct reading *file = files[index];
		if (pace_of(file) * PACE_FACTOR_MAX < *pace || pace_of(file) > *pace * PACE_FACTOR_MAX)
			continue;
		/* The record may begin in the middle of a round. */
		uint64_t round = (file->first.offset + *pace / 2) / *pace;
		file->order = file->first_index + (UINT64_MAX / 2 - MIN(round, UINT32_MAX) * count);
		files[kept++] = file;
	}
	qsort(files, kept, sizeof(struct reading *), by_order);
	return kept;
}

static void advise_together(struct study *study, struct reading **files, unsigned count, uint64_t unit_bytes)
{
	bool one_group = files[0]->group;
	for (unsigned index = 0; index < count; index++)
		one_group &= files[index]->group == files[0]->group;
	uint32_t unit = (uint32_t)CLAMP(divide_up(unit_bytes, BLOCK_BYTES), 1, STRIPE_UNIT_BLOCKS_MAX);
	struct suggestion suggestion = compare(study->fs, files, count, unit);
	suggestion.advice = count <= open_devices(study->fs) ? ADVICE_SEPARATE : ADVICE_STRIPE;
	if (!one_group && suggestion.together_after < suggestion.together_now)
		keep(study, suggestion, files);
}

static int by_leader(const void *one, const void *other)
{
	uint64_t a = leader_of(*(struct reading *const *)one)->inode;
	uint64_t b = leader_of(*(struct reading *const *)other)->inode;
	return (a > b) - (a < b);
}

static void advise_alternation(struct study *study, struct reading **files)
{
	unsigned count = 0;
	MAP_EACH (struct reading, reading, &study->readings, node)
		if (reading->usable && pace_of(reading))
			files[count++] = reading;
	qsort(files, count, sizeof(struct reading *), by_leader);
	for (unsigned first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && leader_of(files[end]) == leader_of(files[first]);)
			end++;
		uint64_t pace;
		unsigned kept = line_up(files + first, end - first, &pace);
		if (kept > 1)
			advise_together(study, files + first, kept, pace);
	}
}

static bool is_read_alone(const struct reading *reading, uint32_t unit_blocks)
{
	return reading->longest_bytes >= MAX(ALONE_BYTES_MIN, ALONE_UNITS_MIN * BLOCK_BYTES * unit_blocks) &&
	       (!pace_of(reading) || pace_of(reading) >= ALONE_UNITS_MIN * BLOCK_BYTES * unit_blocks);
}

/* Returns how many members are usable and not read in turn: all, or else 0. Or an error. */
static int gather_members(struct study *study, uint64_t group, uint32_t unit, uint32_t owner, struct reading **files)
{
	int count = 0, result;
	uint64_t number;
	for (unsigned column = 0; count < GROUP_WIDTH_MAX; column++) {
		result = group_next_member(&study->fs->meta, group, &column, &number);
		if (result)
			return result == -ENOENT ? count : result;
		struct reading *member = entry_of(&study->readings, number, sizeof(*member));
		member->inode = number;
		result = describe(study, member, owner);
		if (result || member->advised || (pace_of(member) && !is_read_alone(member, unit)))
			return result;
		if (member->usable)
			files[count++] = member;
	}
	return count;
}

static int advise_contiguous(struct study *study, struct reading *reading, uint32_t owner, struct reading **files)
{
	struct group_record group;
	int result = group_get(&study->fs->meta, reading->group, &group);
	if (result || group.width <= group.lanes || !is_read_alone(reading, group.unit_blocks))
		return result == -ENOENT ? 0 : result;
	int count = gather_members(study, reading->group, group.unit_blocks, owner, files);
	if (count <= 0)
		return count;
	struct suggestion striped = compare(study->fs, files, (unsigned)count, group.unit_blocks), advice = striped;
	advice.advice = ADVICE_CONTIGUOUS;
	advice.together_now = striped.together_after;
	advice.together_after = striped.together_now;
	advice.alone_now = striped.alone_after;
	advice.alone_after = striped.alone_now;
	if (advice.alone_after < advice.alone_now)
		keep(study, advice, files);
	return 0;
}

int suggest(struct fs *fs, uint32_t owner, struct list *suggestions)
{
	struct study study = {.fs = fs, .suggestions = suggestions};
	uint64_t first = fs->reader.history.visit_count - MIN(fs->reader.history.visit_count, VISITS_KEPT);
	for (uint64_t number = first; number < fs->reader.history.visit_count; number++)
		note_visit(&study, &fs->reader.history.visits[number % VISITS_KEPT], number - first);
	int result = 0;
	MAP_EACH (struct reading, reading, &study.readings, node)
		if (result == 0 && (pace_of(reading) || reading->longest_bytes >= ALONE_BYTES_MIN))
			result = describe(&study, reading, owner);
	struct reading **files = allocate(MAX((size_t)VISITS_KEPT, (size_t)GROUP_WIDTH_MAX) * sizeof(struct reading *));
	if (result == 0)
		advise_alternation(&study, files);
	MAP_EACH (struct reading, reading, &study.readings, node)
		if (result == 0 && reading->usable && reading->group && !reading->advised)
			result = advise_contiguous(&study, reading, owner, files);
	free(files);
	free_entries(&study.readings);
	free_entries(&study.threads);
	return result;
}

void suggestions_free(struct list *suggestions)
{
	for (struct suggestion *first; (first = HOLDER(list_pop(suggestions), struct suggestion, link)); free(first))
		free(first->inodes);
}
