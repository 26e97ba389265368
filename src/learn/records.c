#include "learn/records.h"

/* The saved visits take at most one part in so many of the volume, and so does the order. */
enum { VOLUME_PARTS = 4096, ORDER_ENTRY_BYTES = 4 };
/* Fewer reads of small files than this stay in memory: the visits describe them. */
enum { ORDER_SAVED_MIN = 1024 };

uint64_t records_wall_seconds(const struct fs *fs)
{
	return (uint64_t)fs->runtime->wall_time(fs->runtime).tv_sec;
}

uint64_t records_moved_today(const struct fs *fs, const struct learning_record *state)
{
	return state->day == records_wall_seconds(fs) / SECONDS_PER_DAY ? state->day_blocks : 0;
}

int records_load_state(struct fs *fs, struct learning_record *state)
{
	struct item item;
	*state = (struct learning_record){0};
	int result = store_get(&fs->store, item_key(ITEM_LEARNING, 0, 0), &item);
	if (result)
		return result == -ENOENT ? 0 : result;
	return learning_decode(state, &item) ? store_damaged(&fs->store, item.key) : 0;
}

/* Unlike fs_admit, this never grows the metadata zones: learning must not take room from files. */
static int admit(struct fs *fs, uint64_t bytes)
{
	bytes += 2 * ITEM_OVERHEAD + sizeof(struct learning_record);
	return budget_admit(&fs->store, bytes, ADMIT_GROWTH);
}

int records_update(struct fs *fs, const struct learning_record *state)
{
	int result = budget_admit(&fs->store, item_bytes(sizeof(*state)), ADMIT_CHANGE);
	if (result)
		return result;
	struct txn txn = {0};
	TXN_PUT(&txn, item_key(ITEM_LEARNING, 0, 0), learning, state);
	store_commit_lazily(&fs->store, &txn);
	return 0;
}

static void commit_piece(struct fs *fs, struct txn *txn)
{
	store_commit_lazily(&fs->store, txn);
	runtime_count_work(fs->runtime, 1);
	runtime_may_sleep(fs->runtime);
}

/* Those of the type whose offsets lie from `first` to `last`. */
static int delete_items(struct fs *fs, enum item_type type, uint64_t first, uint64_t last)
{
	struct item item;
	int result;
	while (!(result = store_seek(&fs->store, type, 0, first, &item)) && item.key.low <= last &&
	       !(result = budget_admit(&fs->store, 0, ADMIT_DELETION))) {
		struct txn txn = {0};
		txn_delete(&txn, item.key);
		commit_piece(fs, &txn);
		first = item.key.low + 1;
	}
	return result == -ENOENT ? 0 : result;
}

/* The history */

static uint64_t bytes_allowed(const struct fs *fs)
{
	uint64_t blocks = 0;
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		blocks += fs->space.devices[device].usable;
	return blocks * BLOCK_BYTES / VOLUME_PARTS;
}

static uint64_t visits_kept(const struct fs *fs)
{
	return MIN(bytes_allowed(fs) / VISIT_BYTES, VISITS_KEPT);
}

/* Commits one item of visits, and deletes the oldest items that no longer fit. */
static int append(struct fs *fs, struct learning_record *state, const struct visit *visits, uint32_t count)
{
	struct visits_record record = {.count = count};
	struct txn txn = {0};
	struct item item;
	memcpy(record.visits, visits, count * sizeof(*visits));
	state->visits += count;
	int result;
	for (uint64_t next = 0; !(result = store_seek(&fs->store, ITEM_VISITS, 0, next, &item)) &&
				item.key.low + visits_kept(fs) < state->visits;
	     next = item.key.low + 1)
		txn_delete(&txn, item.key);
	if (result == 0 || result == -ENOENT)
		result = admit(fs, ITEM_OVERHEAD + VALUE_MAX);
	if (result) {
		txn_abandon(&txn);
		return result;
	}
	TXN_PUT(&txn, item_key(ITEM_VISITS, 0, state->visits - 1), visits, &record);
	TXN_PUT(&txn, item_key(ITEM_LEARNING, 0, 0), learning, state);
	store_commit_lazily(&fs->store, &txn);
	return 0;
}

static int drop_old_order(struct fs *fs, const struct learning_record *state)
{
	uint64_t kept = MIN(bytes_allowed(fs) / ORDER_ENTRY_BYTES, ORDER_KEPT);
	return state->ordered > kept ? delete_items(fs, ITEM_ORDER, 0, state->ordered - kept - 1) : 0;
}

/* Readers add to the order meanwhile, so this stops at what was there when it began. */
static int save_order(struct fs *fs)
{
	struct read_order *order = &fs->reader.history.order;
	if (order_count(order) < ORDER_SAVED_MIN)
		return 0;
	struct learning_record state;
	struct order_record record;
	int result = records_load_state(fs, &state);
	for (uint64_t end = state.ordered + order_count(order); !result && state.ordered < end &&
								!(result = admit(fs, item_bytes(VALUE_MAX))) &&
								order_take(order, &record);) {
		struct txn txn = {0};
		state.ordered += record.count;
		TXN_PUT(&txn, item_key(ITEM_ORDER, 0, state.ordered - 1), order, &record);
		TXN_PUT(&txn, item_key(ITEM_LEARNING, 0, 0), learning, &state);
		commit_piece(fs, &txn);
	}
	if (result == -ENOSPC)
		order_free(order);
	return result && result != -ENOSPC ? result : drop_old_order(fs, &state);
}

int records_load_order(struct fs *fs, uint64_t entry, struct order_record *record, uint64_t *first)
{
	struct item item;
	int result = store_seek(&fs->store, ITEM_ORDER, 0, entry, &item);
	if (result)
		return result;
	if (order_decode(record, &item))
		return store_damaged(&fs->store, item.key);
	*first = item.key.low + 1 - record->count;
	return 0;
}

int records_save_visits(struct fs *fs)
{
	struct bytes taken = {0};
	history_copy_visits(&fs->reader.history, &taken);
	history_forget_visits(&fs->reader.history);
	const struct visit *visits = (const void *)taken.data;
	size_t count = ARRAY_COUNT(struct visit, &taken);
	struct learning_record state;
	int result = count ? records_load_state(fs, &state) : 0;
	for (size_t done = count - MIN(count, visits_kept(fs)); result == 0 && done < count; done += VISITS_PER_ITEM)
		result = append(fs, &state, visits + done, (uint32_t)MIN(count - done, VISITS_PER_ITEM));
	bytes_free(&taken);
	return result ? result : save_order(fs);
}

int records_load_visits(struct fs *fs, struct bytes *visits)
{
	struct item item;
	for (uint64_t next = 0; ARRAY_COUNT(struct visit, visits) < VISITS_KEPT + VISITS_PER_ITEM;
	     next = item.key.low + 1) {
		struct visits_record record;
		int result = store_seek(&fs->store, ITEM_VISITS, 0, next, &item);
		if (result)
			return result == -ENOENT ? 0 : result;
		if (visits_decode(&record, &item))
			return store_damaged(&fs->store, item.key);
		bytes_append(visits, record.visits, record.count * sizeof(*record.visits));
	}
	return 0;
}

/* Moves */

int records_load_moves(struct fs *fs, struct moves *moves)
{
	struct item item;
	moves->count = 0;
	for (uint64_t next = 0; moves->count < MOVES_KEPT; next = item.key.low + 1) {
		int result = store_seek(&fs->store, ITEM_MOVE, 0, next, &item);
		if (result)
			return result == -ENOENT ? 0 : result;
		if (move_decode(&moves->list[moves->count], &item))
			return store_damaged(&fs->store, item.key);
		moves->count++;
	}
	return 0;
}

static int delete_files(struct fs *fs, uint64_t serial)
{
	return delete_items(fs, ITEM_PLAN, plan_offset(serial, 0), plan_offset(serial, UINT32_MAX));
}

static int save_files(struct fs *fs, uint64_t serial, const uint64_t *inodes, size_t count)
{
	for (size_t done = 0; done < count; done += PLAN_INODES) {
		struct plan_record record = {(uint32_t)MIN(count - done, PLAN_INODES)};
		struct txn txn = {0};
		int result = fs_admit(fs, item_bytes(VALUE_MAX), ADMIT_GROWTH);
		if (result)
			return result;
		memcpy(record.inodes, inodes + done, record.count * sizeof(*inodes));
		TXN_PUT(&txn, item_key(ITEM_PLAN, 0, plan_offset(serial, (uint32_t)(done / PLAN_INODES))), plan,
			&record);
		commit_piece(fs, &txn);
	}
	return 0;
}

int records_load_files(struct fs *fs, const struct move_record *move, uint32_t first, uint32_t count,
		       struct bytes *inodes)
{
	for (uint32_t end = first + count; first < end;) {
		struct plan_record record;
		struct item item;
		int result = store_get(&fs->store,
				       item_key(ITEM_PLAN, 0, plan_offset(move->serial, first / PLAN_INODES)), &item);
		if (result)
			return result;
		if (plan_decode(&record, &item))
			return store_damaged(&fs->store, item.key);
		uint32_t skipped = first % PLAN_INODES;
		if (skipped >= record.count)
			return -ENOENT;
		uint32_t taken = MIN(record.count - skipped, end - first);
		bytes_append(inodes, record.inodes + skipped, taken * sizeof(*record.inodes));
		first += taken;
	}
	return 0;
}

/* A move that did harm is remembered so that it is not made again. Up to half of those that are kept may be such. */
static int evict_move(struct fs *fs, struct txn *txn)
{
	struct moves *moves = allocate(sizeof(*moves));
	int result = records_load_moves(fs, moves);
	if (result == 0 && moves->count == MOVES_KEPT) {
		unsigned oldest = 0;
		while (oldest <= MOVES_KEPT / 2 && move_did_harm(&moves->list[oldest]))
			oldest++;
		uint64_t serial = moves->list[oldest > MOVES_KEPT / 2 ? 0 : oldest].serial;
		txn_delete(txn, item_key(ITEM_MOVE, 0, serial));
		result = delete_files(fs, serial);
	}
	free(moves);
	return result;
}

int records_add_move(struct fs *fs, struct move_record *move, const uint64_t *inodes, size_t count)
{
	struct learning_record state;
	struct txn txn = {0};
	int result = records_load_state(fs, &state);
	if (result || state.moves > MOVE_SERIAL_MAX)
		return result ? result : -EOVERFLOW;
	move->serial = state.moves++;
	move->inode = inodes[0];
	move->files = (uint32_t)count;
	move->time = records_wall_seconds(fs);
	move->visits = state.visits;
	/* A crash may have left a list without its move. */
	result = delete_files(fs, move->serial);
	result = result ? result : save_files(fs, move->serial, inodes, count);
	result = result ? result : evict_move(fs, &txn);
	result = result ? result : admit(fs, item_bytes(sizeof(*move)));
	if (result) {
		txn_abandon(&txn);
		(void)!delete_files(fs, move->serial); /* or else the next move does */
		return result;
	}
	TXN_PUT(&txn, item_key(ITEM_LEARNING, 0, 0), learning, &state);
	TXN_PUT(&txn, item_key(ITEM_MOVE, 0, move->serial), move, move);
	store_commit_lazily(&fs->store, &txn);
	return 0;
}

int records_update_move(struct fs *fs, const struct move_record *move)
{
	struct txn txn = {0};
	int result = budget_admit(&fs->store, 0, ADMIT_CHANGE);
	if (result)
		return result;
	TXN_PUT(&txn, item_key(ITEM_MOVE, 0, move->serial), move, move);
	store_commit_lazily(&fs->store, &txn);
	bool needs_files = move->state == MOVE_UNDER_WAY || move->state == MOVE_ON_TRIAL || move->state == MOVE_TO_UNDO;
	return needs_files ? 0 : delete_files(fs, move->serial);
}
