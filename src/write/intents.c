#include "write/intents.h"

void intents_put(struct txn *txn, uint64_t inode, uint64_t first, uint32_t count, const uint32_t *sums)
{
	for (uint32_t done = 0; done < count; done += INTENT_BLOCKS) {
		struct intent_record intent = {.count = MIN(count - done, INTENT_BLOCKS)};
		memcpy(intent.sums, sums + done, intent.count * sizeof *sums);
		TXN_PUT(txn, item_key(ITEM_INTENT, inode, first + done), intent, &intent);
	}
}

void intents_delete(struct txn *txn, uint64_t inode, uint64_t first, uint32_t count)
{
	for (uint32_t done = 0; done < count; done += INTENT_BLOCKS)
		txn_delete(txn, item_key(ITEM_INTENT, inode, first + done));
}
