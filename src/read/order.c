#include "read/order.h"

struct order_piece {
	struct link link;
	uint16_t length;
	uint8_t value[];
};

static void drop_oldest(struct read_order *order)
{
	struct order_piece *piece = HOLDER(list_pop(&order->pieces), struct order_piece, link);
	order->bytes -= sizeof *piece + piece->length;
	free(piece);
}

void order_note(struct read_order *order, uint64_t inode, uint64_t cache_bytes)
{
	if (!order->unwanted || *order->unwanted)
		return;
	order->latest.inodes[order->latest.count++] = inode;
	if (order->latest.count < ORDER_PER_ITEM)
		return;
	struct item item;
	order_encode(&order->latest, &item);
	order->latest.count = 0;
	struct order_piece *piece = allocate(sizeof *piece + item.length);
	piece->length = item.length;
	memcpy(piece->value, item.value, item.length);
	list_append(&order->pieces, &piece->link);
	order->bytes += sizeof *piece + piece->length;
	while (order->bytes > MIN(cache_bytes / 4, ORDER_BYTES_MAX))
		drop_oldest(order);
}

uint64_t order_count(const struct read_order *order)
{
	return order->pieces.count * ORDER_PER_ITEM + order->latest.count;
}

bool order_take(struct read_order *order, struct order_record *oldest)
{
	const struct order_piece *piece = HOLDER(order->pieces.first, struct order_piece, link);
	if (!piece) {
		*oldest = order->latest;
		order->latest.count = 0;
		return oldest->count;
	}
	struct item item = {.key = item_key(ITEM_ORDER, 0, ORDER_PER_ITEM), .length = piece->length};
	memcpy(item.value, piece->value, piece->length);
	drop_oldest(order);
	return !order_decode(oldest, &item);
}

void order_free(struct read_order *order)
{
	while (order->pieces.count)
		drop_oldest(order);
	order->latest.count = 0;
}
