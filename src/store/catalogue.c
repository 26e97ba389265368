#include "store/catalogue.h"

#include "pool/blame.h"

/* The cache knows these nodes by their checksums alone, under a number that no node of the tree has. */
#define CACHED_NUMBER (UINT32_C(1) << 31)

static struct transfers catalogue_transfers(struct runtime *runtime)
{
	return (struct transfers){
		.runtime = runtime, .class = QUEUE_SHORT, .stream = STREAM_CATALOGUE, .patient = true};
}

int anchors_read(struct queue *queue, const struct label *label, struct anchor *anchor, unsigned *stale)
{
	uint8_t *blocks = memset(allocate_aligned(ANCHORS * BLOCK_BYTES), 0, ANCHORS * BLOCK_BYTES);
	struct transfers reads = catalogue_transfers(queue->runtime);
	transfers_add(&reads, queue, DISK_READ, ANCHOR_BLOCK, ANCHORS, blocks);
	int result = transfers_wait(&reads) ? -EIO : -ENOENT;
	for (unsigned number = 0; number < ANCHORS; number++) {
		struct anchor found;
		if (anchor_decode(&found, label, blocks + number * BLOCK_BYTES) ||
		    (!result && !store_time_before(anchor->time, found.time)))
			continue;
		*anchor = found;
		result = 0;
		if (stale)
			*stale = !number;
	}
	free(blocks);
	return result;
}

int anchor_write(struct store *store, unsigned device, unsigned number, const struct anchor *anchor)
{
	struct pool *pool = store->pool;
	/* Once all their earlier places have gone bad, the stamps lie here. */
	if (!pool_member_works(pool, device) || pool_good_blocks(pool, device, ANCHOR_BLOCK - 2, 2) < 2)
		return -EIO;
	uint8_t *block = memset(allocate_aligned(BLOCK_BYTES), 0, BLOCK_BYTES);
	if (anchor)
		anchor_encode(anchor, pool_device_label(pool, device), block);
	struct transfers write = catalogue_transfers(store->runtime);
	write.class = QUEUE_LONG;
	bool good = pool_good_blocks(pool, device, ANCHOR_BLOCK + number, 1);
	if (good)
		transfers_add_durable(&write, pool_queue(pool, device), ANCHOR_BLOCK + number, 1, block);
	int result = good ? transfers_wait(&write) : -EIO;
	if (result && good && pool_member_works(pool, device))
		pool_blame_blocks(pool, device, ANCHOR_BLOCK + number, 1, "a catalogue's anchor");
	free(block);
	return result;
}

int anchors_erase(struct store *store, unsigned device)
{
	struct pool *pool = store->pool;
	struct anchor anchor;
	unsigned stale = 0;
	if (anchors_read(pool_queue(pool, device), pool_device_label(pool, device), &anchor, &stale) == -ENOENT)
		return 0;
	int result = anchor_write(store, device, stale, NULL);
	if (!anchor_write(store, device, !stale, NULL) && !result)
		return 0;
	/* A block that can be neither written nor read misleads nobody. */
	bool gone = pool_member_works(pool, device) &&
		    anchors_read(pool_queue(pool, device), pool_device_label(pool, device), &anchor, NULL);
	return gone ? 0 : -EIO;
}

/* Replaces `data`, a list of pointers, by the first `length` bytes of the pieces that it names. */
static int read_pieces(struct queue *queue, const struct label *label, struct bytes *data, size_t length,
		       struct bytes *cells)
{
	size_t count = divide_up(length, label->node_bytes);
	uint32_t blocks = BLOCKS_IN(label->node_bytes);
	if (data->length != count * NODE_POINTER_BYTES)
		return -EUCLEAN;
	uint8_t *pieces = allocate_aligned(count * label->node_bytes);
	struct transfers reads = catalogue_transfers(queue->runtime);
	for (size_t index = 0; index < count; index++) {
		uint32_t cell = node_pointer_decode(data->data + index * NODE_POINTER_BYTES).number;
		transfers_add(&reads, queue, DISK_READ, (uint64_t)cell * blocks, blocks,
			      pieces + index * label->node_bytes);
		if (cells)
			bytes_append(cells, &cell, sizeof cell);
	}
	int result = transfers_wait(&reads);
	for (size_t index = 0; index < count && !result; index++)
		if (checksum_of(pieces + index * label->node_bytes, label->node_bytes, 0) !=
		    node_pointer_decode(data->data + index * NODE_POINTER_BYTES).checksum)
			result = -EUCLEAN;
	data->length = 0;
	bytes_append(data, pieces, result ? 0 : length);
	free(pieces);
	return result;
}

/* Reads the pieces that hold so many bytes, after those that hold their list. */
static int read_level(struct queue *queue, const struct label *label, struct bytes *data, size_t length,
		      struct bytes *cells)
{
	size_t count = divide_up(length, label->node_bytes);
	int result = count > ANCHOR_PIECES ? read_level(queue, label, data, count * NODE_POINTER_BYTES, cells) : 0;
	return result ? result : read_pieces(queue, label, data, length, cells);
}

int catalogue_head_read(struct queue *queue, const struct label *label, const struct anchor *anchor,
			struct catalogue_head *head, struct bytes *cells)
{
	struct bytes data = {0};
	for (unsigned index = 0; index < anchor->count; index++)
		node_pointer_encode(anchor->pieces[index], bytes_extend(&data, NODE_POINTER_BYTES));
	int result = read_level(queue, label, &data, anchor->head_bytes, cells);
	result = result ? result : head_decode(head, label, data.data, data.length);
	bytes_free(&data);
	return result;
}

static struct node *find_cached(const struct store *store, uint64_t checksum)
{
	return node_find(store, (struct node_pointer){CACHED_NUMBER, checksum});
}

bool catalogue_node_is_cached(const struct store *store, struct node_pointer pointer)
{
	return find_cached(store, pointer.checksum) != NULL;
}

struct node *catalogue_node_adopt(struct store *store, const struct node_header *header, uint8_t *bytes)
{
	struct node *node = find_cached(store, header->checksum);
	struct node_header renumbered = *header;
	renumbered.number = CACHED_NUMBER;
	if (!node)
		return node_adopt(store, &renumbered, bytes);
	free(bytes);
	node->pins++;
	return node;
}

unsigned catalogue_read_nodes(struct store *store, unsigned device, struct node_pointer *pointers, unsigned count,
			      enum queue_class class)
{
	struct transfers reads = {
		.runtime = store->runtime, .class = class, .stream = STREAM_CATALOGUE, .patient = true, .whole = true};
	uint8_t **buffers = allocate(count * sizeof *buffers);
	for (unsigned at = 0; at < count; at++) {
		buffers[at] = memset(allocate_aligned(store_node_bytes(store)), 0, NODE_HEADER_BYTES);
		transfers_add(&reads, pool_queue(store->pool, device), DISK_READ,
			      (uint64_t)pointers[at].number * store_node_blocks(store), store_node_blocks(store),
			      buffers[at]);
	}
	(void)!transfers_wait(&reads); /* the checksums tell */
	unsigned damaged = 0;
	for (unsigned at = 0; at < count; at++) {
		struct node_header header;
		bool sound = node_is_intact(store, buffers[at], &header) && header.checksum == pointers[at].checksum;
		if (sound && class != QUEUE_IDLE)
			node_put(store, catalogue_node_adopt(store, &header, buffers[at]));
		else
			free(buffers[at]);
		if (!sound)
			pointers[damaged++] = pointers[at];
	}
	free(buffers);
	return damaged;
}

int catalogue_node_get(struct store *store, unsigned device, struct node_pointer pointer, unsigned level,
		       struct node **result)
{
	/* Nothing sleeps after the node has entered the cache, so it is still there. */
	if (!catalogue_node_is_cached(store, pointer))
		catalogue_read_nodes(store, device, &pointer, 1, QUEUE_SHORT);
	struct node *node = *result = find_cached(store, pointer.checksum);
	if (!node || node->header.level != level)
		return -EIO;
	node->pins++;
	node_note_use(store, node);
	return 0;
}
