#include "learn/records.h"

/* The saved visits take at most one part in so many of the volume. */
enum { VOLUME_PARTS = 4096 };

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
	bytes += 2 * ITEM_OVERHEAD + sizeof(struct learning_record) + sizeof(struct move_record);
	return budget_admit(&fs->store, bytes, ADMIT_GROWTH);
}

int records_update(struct fs *fs, const struct learning_record *state, const struct move_record *move)
{
	int result = admit(fs, 0);
	if (result)
		return result;
	struct txn txn = {0};
	TXN_PUT(&txn, item_key(ITEM_LEARNING, 0, 0), learning, state);
	if (move)
		TXN_PUT(&txn, item_key(ITEM_MOVE, 0, state->moves - 1), move, move);
	if (move && state->moves > MOVES_KEPT)
		txn_delete(&txn, item_key(ITEM_MOVE, 0, state->moves - 1 - MOVES_KEPT));
	store_commit_lazily(&fs->store, &txn);
	return 0;
}

static uint64_t visits_kept(const struct fs *fs)
{
	uint64_t blocks = 0;
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		blocks += fs->space.devices[device].usable;
	return MIN(blocks * BLOCK_BYTES / VOLUME_PARTS / VISIT_BYTES, VISITS_KEPT);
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
	return result;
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

int records_load_moves(struct fs *fs, struct move_record moves[MOVES_KEPT])
{
	struct item item;
	int count = 0;
	for (uint64_t next = 0; count < MOVES_KEPT; next = item.key.low + 1) {
		int result = store_seek(&fs->store, ITEM_MOVE, 0, next, &item);
		if (result)
			return result == -ENOENT ? count : result;
		if (move_decode(&moves[count++], &item))
			return store_damaged(&fs->store, item.key);
	}
	return count;
}
