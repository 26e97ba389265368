/* Whether the store can be written, how much of it is durable, and what damage it has met. */
#include "pool/absence.h"
#include "store/store.h"

int store_refusal(const struct store *store)
{
	return store->failure ? store->failure : store->writable ? 0 : -EROFS;
}

void store_note_durable(struct store *store, uint64_t transaction)
{
	if (!pool_has_unrecorded_changes(store->pool) || !runtime_keeps(store->runtime, SAFEGUARD_FAILURE_RECORD))
		store->durable = MAX(store->durable, transaction);
}

int store_fail(struct store *store, int error, const char *what)
{
	if (!store->failure)
		log_line("%s (%s); nothing more will be written", what, strerror(-error));
	store->failure = -EIO;
	waitq_wake(store->runtime, &store->progress);
	return store->failure;
}

int store_damaged(struct store *store, struct key key)
{
	if (!store->damaged)
		log_line("metadata item %#x of %" PRIu64 " at %" PRIu64 " is damaged; platterfs status says what to do",
			 key_type(key), key_id(key), key.low);
	store->damaged = true;
	return -EUCLEAN;
}

void store_log_damage(struct store *store, const char *what, uint64_t address, bool healed)
{
	log_line("%s: the %s at block %" PRIu64 " %s", pool_device_name(store->pool, address_device(address)), what,
		 address_block(address), healed ? "was damaged, and is healed" : "is damaged");
	store->damaged |= !healed;
}
