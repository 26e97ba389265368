/*
 * Bytes of a catalogue's anchor, head, first index or one of its leaves are edited, under valid checksums. The disk is
 * then read alone, and adopted. Either may be refused, but an adopted volume must be clean.
 */
#include "fuzz.h"

#include "../unit/alone.h"
#include "../unit/tamper.h"
#include "format/catalogue.h"

/* Which record, where in it, and a byte. */
enum { EDIT_BYTES = 4, EDITS_MAX = 8, DEVICE = 2, HEAD_BLOCKS = 4, FIRST_INDEX_POINTER_AT = 8 + BLOCK_BYTES + 24 };
enum { ANCHOR, HEAD, INDEX, LEAF, RECORDS };

static struct machine *original;
static struct label label;

static void prepare(void)
{
	uint8_t block[BLOCK_BYTES];
	struct machine *pool = sample_create((struct plan){.disks = 3}, &(struct sample){0});
	machine_mount(pool);
	file_make(pool, "late", 1, 100);
	machine_unmount(pool);
	original = copy_with(pool, 1 << DEVICE);
	machine_stop(pool);
	medium_peek(original->media[DEVICE], 0, block);
	EXPECT_OK(label_decode(&label, block));
	EXPECT_EQUAL(label.node_bytes, BLOCK_BYTES);
}

static void edit(uint8_t *bytes, size_t size, unsigned record, const uint8_t *data, size_t length)
{
	for (size_t at = 0; at + EDIT_BYTES <= MIN(length, (size_t)EDITS_MAX * EDIT_BYTES); at += EDIT_BYTES)
		if (data[at] % RECORDS == record)
			bytes[load_u16(data, at + 1) % size] = data[at + 3];
}

static uint64_t seal(uint8_t *block)
{
	store_u64(block, 0, checksum_of(block + sizeof(uint64_t), BLOCK_BYTES - sizeof(uint64_t), 0));
	return load_u64(block, 0);
}

/* Edits the node that the pointer names, and the nodes below it, and updates the pointer. */
static void edit_node(struct medium *medium, uint8_t *pointer, unsigned record, const uint8_t *data, size_t length)
{
	uint8_t node[BLOCK_BYTES];
	uint32_t cell = node_pointer_decode(pointer).number;
	struct node_header header;
	if (!cell)
		return;
	medium_peek(medium, cell, node);
	EXPECT_OK(node_decode(&header, node, BLOCK_BYTES));
	if (record == INDEX)
		edit_node(medium, (uint8_t *)node_item(node, data[0] / RECORDS % header.count).value, LEAF, data,
			  length);
	edit(node, record == INDEX ? NODE_HEADER_BYTES + header.count * item_bytes(NODE_POINTER_BYTES) : BLOCK_BYTES,
	     record, data, length);
	node_pointer_encode((struct node_pointer){cell, seal(node)}, pointer);
	medium_poke(medium, cell, node);
}

static void spoil(struct medium *medium, const uint8_t *data, size_t length)
{
	uint8_t block[BLOCK_BYTES], head[HEAD_BLOCKS * BLOCK_BYTES];
	struct anchor anchor;
	medium_peek(medium, ANCHOR_BLOCK, block);
	EXPECT(!anchor_decode(&anchor, &label, block) && anchor.count <= HEAD_BLOCKS);
	for (unsigned piece = 0; piece < anchor.count; piece++)
		medium_peek(medium, anchor.pieces[piece].number, head + piece * BLOCK_BYTES);
	edit_node(medium, head + FIRST_INDEX_POINTER_AT, INDEX, data, length);
	edit(head + BLOCK_BYTES, anchor.head_bytes - BLOCK_BYTES, HEAD, data, length);
	for (unsigned piece = 0; piece < anchor.count; piece++) {
		anchor.pieces[piece].checksum = checksum_of(head + piece * BLOCK_BYTES, BLOCK_BYTES, 0);
		medium_poke(medium, anchor.pieces[piece].number, head + piece * BLOCK_BYTES);
	}
	anchor_encode(&anchor, &label, block);
	edit(block, 128, ANCHOR, data, length);
	seal(block);
	for (unsigned number = 0; number < ANCHORS; number++)
		medium_poke(medium, ANCHOR_BLOCK + number, block);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	if (!original)
		prepare();
	if (length < EDIT_BYTES)
		return 0;
	struct machine *machine = machine_copy(original);
	spoil(machine->media[DEVICE], data, length);
	machine->options.read_only = machine->options.degraded = true;
	machine_exercise(machine);
	machine->options.read_only = machine->options.degraded = false;
	EXPECT_EQUAL(machine_counters(machine).writes, 0);
	if (!try_adopt(machine, &(struct adoption){0}))
		machine_expect_clean(machine);
	machine_stop(machine);
	return 0;
}
