/* Each row of the problem table: it is found, it is repaired with the least loss, and a second run is clean. */
#include "check/problems.h"
#include "copies.h"
#include "tamper.h"

#include <stdio.h>

static struct sample sample;

static struct inode_record get_inode(struct tamper *tamper, uint64_t number)
{
	struct item item = tamper_get(tamper, ITEM_INODE, number, 0);
	struct inode_record record;
	EXPECT_OK(inode_decode(&record, &item));
	return record;
}

#define SET_INODE(tamper, number, field, value)                                       \
	do {                                                                          \
		struct inode_record record_ = get_inode(tamper, number);              \
		record_.field = value;                                                \
		TAMPER_PUT(tamper, item_key(ITEM_INODE, number, 0), inode, &record_); \
	} while (0)

static struct extent get_extent(struct tamper *tamper, uint64_t inode)
{
	struct item item = tamper_get(tamper, ITEM_EXTENT, inode, 0);
	struct extent extent;
	EXPECT_OK(extent_decode(&extent, &item));
	return extent;
}

static void put_extent(struct tamper *tamper, uint64_t inode, struct extent extent)
{
	TAMPER_PUT(tamper, item_key(ITEM_EXTENT, inode, extent_end(&extent) - 1), extent, &extent);
}

static void put_owner(struct tamper *tamper, uint64_t inode, struct extent extent)
{
	TAMPER_PUT(tamper, item_key(ITEM_RMAP, 0, extent.start), rmap, (&(struct rmap_record){inode, extent}));
}

static struct key entry_key(struct tamper *tamper, uint64_t directory, const char *name)
{
	struct entry_record entry;
	for (uint64_t cookie = 0;;) {
		struct item item = tamper_get(tamper, ITEM_ENTRY, directory, cookie);
		EXPECT_OK(entry_decode(&entry, &item));
		if (!strcmp(entry.name, name))
			return item.key;
		cookie = item.key.low + 1;
	}
}

static void put_entry(struct tamper *tamper, uint64_t directory, struct entry_record entry)
{
	TAMPER_PUT(tamper, item_key(ITEM_ENTRY, directory, 1000), entry, &entry);
}

static void delete_first(struct tamper *tamper, enum item_type type, uint64_t id)
{
	tamper_delete(tamper, tamper_get(tamper, type, id, 0).key);
}

/* Damage to blocks. */

static void lose_label(struct machine *machine)
{
	destroy_block(machine->media[0], 0);
}

static void lose_label_copy(struct machine *machine)
{
	struct medium *last = machine->media[machine->disk_count - 1];
	medium_add_fault(last, last->blocks - 1, 1, FAULT_UNREADABLE);
}

static void wipe(struct machine *machine)
{
	wipe_signature(machine->media[0]);
}

static void overwrite_start(struct machine *machine)
{
	for (uint64_t block = 0; block <= SLOTS_BLOCK; block++)
		destroy_block(machine->media[0], block);
}

/* The lost label makes fsck read the data. */
static void overwrite_end_and_data(struct machine *machine)
{
	machine_mount(machine);
	uint64_t address = copy_address(machine, "a", 0, 0);
	machine_unmount(machine);
	struct medium *medium = machine->media[address_device(address)];
	medium_poke(medium, address_block(address), (uint8_t[BLOCK_BYTES]){0});
	destroy_block(medium, medium->blocks - 1);
}

static void overwrite_end_and_unchecked_data(struct machine *machine)
{
	struct tamper *tamper = tamper_open(machine);
	delete_first(tamper, ITEM_SUMS, sample.a);
	delete_first(tamper, ITEM_SUMMARY, sample.a);
	tamper_close(tamper);
	overwrite_end_and_data(machine);
}

static void expect_first_block(struct machine *machine, int64_t result)
{
	uint8_t block[BLOCK_BYTES];
	struct inode *inode = file_open(machine, "a");
	EXPECT_EQUAL(file_read(machine, inode, 0, BLOCK_BYTES, block), result);
	pattern_write(machine, inode, TAG_A, 0, BLOCK_BYTES);
	file_close(machine, inode);
	sample_expect(machine);
}

static void expect_first_block_lost(struct machine *machine)
{
	expect_first_block(machine, -EIO);
}

static void expect_first_block_readable(struct machine *machine)
{
	expect_first_block(machine, BLOCK_BYTES);
}

static void lose_stamps(struct machine *machine)
{
	destroy_block(machine->media[machine->disk_count - 1], STAMP_BLOCK);
	destroy_block(machine->media[machine->disk_count - 1], STAMP_BLOCK + 1);
}

static void lose_one_stamp(struct machine *machine)
{
	destroy_block(machine->media[0], STAMP_BLOCK + 1);
}

static void lose_first_slot(struct machine *machine)
{
	destroy_block(machine->media[0], SLOTS_BLOCK);
}

static void lose_second_slot(struct machine *machine)
{
	struct label label = peek_label(machine);
	destroy_block(machine->media[0], label_slot_block(&label, 1));
}

static void lose_both_slots_of_a_mirror(struct machine *machine)
{
	lose_first_slot(machine);
	lose_second_slot(machine);
}

static void break_log(struct machine *machine)
{
	machine_mount(machine);
	machine_crash(machine);
	struct label label = peek_label(machine);
	medium_add_fault(machine->media[0], label_log_block(&label), label.log_blocks, FAULT_UNREADABLE);
}

static void lose_leaf(struct machine *machine)
{
	destroy_block(machine->media[0], peek_node_block(machine, item_key(ITEM_RMAP, 0, 1 << 20), 0));
}

static void lose_root(struct machine *machine)
{
	medium_add_fault(machine->media[0], peek_node_block(machine, KEY_FIRST, 1), 1, FAULT_UNREADABLE);
}

static void destroy_leaf(struct machine *machine)
{
	destroy_node(machine, peek_node_block(machine, item_key(ITEM_RMAP, 0, 1 << 20), 0));
}

static void destroy_root(struct machine *machine)
{
	destroy_node(machine, peek_node_block(machine, KEY_FIRST, 1));
}

static void swap_children(struct machine *machine)
{
	uint8_t old[NODE_BYTES_MIN], new[NODE_BYTES_MIN];
	struct item_view items[NODE_BYTES_MIN / ITEM_OVERHEAD];
	struct checkpoint checkpoint = peek_checkpoint(machine);
	struct node_header header;
	uint64_t block = peek_node_block(machine, KEY_FIRST, checkpoint.levels - 1U);
	medium_peek(machine->media[0], block, old);
	EXPECT_OK(node_decode(&header, old, sizeof(old)));
	for (unsigned index = 0; index < header.count; index++)
		items[index] = node_item(old, index);
	items[0].value = node_item(old, 1).value;
	items[1].value = node_item(old, 0).value;
	node_encode(&header, items, new, sizeof(new));
	for (unsigned copy = 0; copy < 2; copy++)
		medium_poke(machine->media[0], checkpoint.zones[0].block[copy] + header.number, new);
	checkpoint.root.checksum = header.checksum;
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
}

static void clear_bitmap(struct machine *machine)
{
	struct checkpoint checkpoint = peek_checkpoint(machine);
	checkpoint.nodes_used[0] = 0;
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
}

static void fill_bitmap(struct machine *machine)
{
	struct checkpoint checkpoint = peek_checkpoint(machine);
	memset(checkpoint.nodes_used, 0xff, checkpoint_node_count(&checkpoint) / 8);
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
}

static void zero_tree_bytes(struct machine *machine)
{
	struct checkpoint checkpoint = peek_checkpoint(machine);
	checkpoint.tree_bytes = 0;
	poke_checkpoint(machine, &checkpoint);
	checkpoint_free(&checkpoint);
}

/* Damage to items. */

static void cut_extent_short(struct tamper *tamper)
{
	struct item item = tamper_get(tamper, ITEM_EXTENT, sample.a, 0);
	item.length = 3;
	tamper_put(tamper, &item);
}

static void add_unknown_item(struct tamper *tamper)
{
	tamper_put(tamper, &(struct item){item_key((enum item_type)0x77, 5, 5)});
}

static void add_stray_item(struct tamper *tamper)
{
	tamper_put(tamper, &(struct item){item_key(ITEM_SYMLINK, sample.dir, 0), 1, "x"});
}

static void lose_volume(struct tamper *tamper)
{
	delete_first(tamper, ITEM_VOLUME, 0);
}

static void miscount_volume(struct tamper *tamper)
{
	struct item item = tamper_get(tamper, ITEM_VOLUME, 0, 0);
	struct volume_record volume;
	EXPECT_OK(volume_decode(&volume, &item));
	volume.next_id = volume.inodes = 2;
	TAMPER_PUT(tamper, item.key, volume, &volume);
}

static void lose_inodes(struct tamper *tamper)
{
	const uint64_t numbers[] = {ROOT_INODE, sample.a, sample.dir, sample.link, sample.deep};
	for (size_t index = 0; index < COUNT_OF(numbers); index++)
		delete_first(tamper, ITEM_INODE, numbers[index]);
}

static void miscount_links(struct tamper *tamper)
{
	SET_INODE(tamper, sample.b, links, 1);
}

static void miscount_directory_links(struct tamper *tamper)
{
	SET_INODE(tamper, sample.dir, links, 2);
}

static void miscount_entries(struct tamper *tamper)
{
	SET_INODE(tamper, sample.dir, size, 0);
}

static void miscount_blocks(struct tamper *tamper)
{
	SET_INODE(tamper, sample.a, blocks, 1);
}

static void misname_parent(struct tamper *tamper)
{
	SET_INODE(tamper, sample.sub, parent, ROOT_INODE);
}

static void rewind_cookies(struct tamper *tamper)
{
	SET_INODE(tamper, sample.dir, next_cookie, FIRST_COOKIE);
}

static void rewind_numbers(struct tamper *tamper)
{
	SET_INODE(tamper, ROOT_INODE, next_child, sample.a);
}

static void shrink_size(struct tamper *tamper)
{
	SET_INODE(tamper, sample.b, size, 10);
}

static void miscount_past_links(struct tamper *tamper)
{
	SET_INODE(tamper, sample.a, past_links, 3);
}

static void doom_live_file(struct tamper *tamper)
{
	tamper_put(tamper, &(struct item){item_key(ITEM_ORPHAN, 0, sample.a)});
	SET_INODE(tamper, sample.a, links, 0);
}

static void lose_extent(struct tamper *tamper)
{
	delete_first(tamper, ITEM_EXTENT, sample.left);
}

static void lose_extent_and_owner(struct tamper *tamper)
{
	tamper_delete(tamper, item_key(ITEM_RMAP, 0, get_extent(tamper, sample.b).start));
	delete_first(tamper, ITEM_EXTENT, sample.b);
}

static void lose_checksums_too(struct tamper *tamper)
{
	lose_extent_and_owner(tamper);
	delete_first(tamper, ITEM_SUMS, sample.b);
}

static void lose_block_count_too(struct tamper *tamper)
{
	lose_extent_and_owner(tamper);
	SET_INODE(tamper, sample.b, blocks, 0);
}

static void lose_inode_too(struct tamper *tamper)
{
	lose_extent_and_owner(tamper);
	delete_first(tamper, ITEM_INODE, sample.b);
	TAMPER_PUT(tamper, item_key(ITEM_LOST, sample.b, 0), lost, &(struct lost_record){0});
}

static void move_extent_outside(struct tamper *tamper)
{
	struct extent extent = get_extent(tamper, sample.b);
	extent.start = address_of(9, 5000);
	put_extent(tamper, sample.b, extent);
}

static struct extent free_blocks(uint64_t logical, uint32_t length)
{
	return (struct extent){.logical = logical, .start = BLOCKS_IN(DEVICE_BYTES_MIN) / 2, .length = length};
}

static void overlap_extents(struct tamper *tamper)
{
	struct extent extent = free_blocks(40, 4);
	extent.unwritten = 1;
	put_extent(tamper, sample.a, extent);
}

static void add_extent_outside(struct tamper *tamper)
{
	put_extent(tamper, sample.a, (struct extent){100, address_of(9, 5000), 4});
	put_extent(tamper, sample.a, (struct extent){200, BLOCKS_IN(DEVICE_BYTES_MIN) - 2, 4});
}

static void add_extent_over_metadata(struct tamper *tamper)
{
	put_extent(tamper, sample.a, (struct extent){100, tamper->store.state.zones[0].block[0] - 2, 4});
}

/* As if b had been given the blocks of a, and had not written them. The reverse map believes b. */
static void share_blocks(struct tamper *tamper)
{
	struct extent extent = get_extent(tamper, sample.a);
	tamper_delete(tamper, item_key(ITEM_RMAP, 0, get_extent(tamper, sample.b).start));
	put_extent(tamper, sample.b, extent);
	put_owner(tamper, sample.b, extent);
}

static void share_blocks_without_proof(struct tamper *tamper)
{
	struct extent extent = get_extent(tamper, sample.a);
	tamper_delete(tamper, item_key(ITEM_RMAP, 0, get_extent(tamper, sample.b).start));
	delete_first(tamper, ITEM_EXTENT, sample.b);
	delete_first(tamper, ITEM_SUMS, sample.a);
	delete_first(tamper, ITEM_SUMS, sample.b);
	extent = (struct extent){0, extent.start + 10, 5};
	put_extent(tamper, sample.b, extent);
	put_owner(tamper, sample.b, extent);
}

static void leak_blocks(struct tamper *tamper)
{
	put_owner(tamper, 999999, free_blocks(0, 100));
	put_owner(tamper, sample.a, (struct extent){1000, free_blocks(0, 1).start + 200, 100});
}

static void lose_owner(struct tamper *tamper)
{
	delete_first(tamper, ITEM_RMAP, 0);
}

static void miscount_regions(struct tamper *tamper)
{
	delete_first(tamper, ITEM_REGION, 0);
	TAMPER_PUT(tamper, item_key(ITEM_REGION, 0, 7 * REGION_BLOCKS), region, &(struct region_record){5});
}

static void add_need(struct tamper *tamper)
{
	TAMPER_PUT(tamper, item_key(ITEM_BACKLOG, 0, sample.a), backlog, &(struct backlog_record){5});
	TAMPER_PUT(tamper, item_key(ITEM_BACKLOG, 0, 999999), backlog, &(struct backlog_record){5});
}

static void unwrite_first_copy(struct tamper *tamper)
{
	struct extent extent = get_extent(tamper, sample.a);
	extent.unwritten = true;
	extent.tail = 0;
	put_extent(tamper, sample.a, extent);
}

static void miswrite_summary(struct tamper *tamper)
{
	TAMPER_PUT(tamper, item_key(ITEM_SUMMARY, sample.a, 0), sums, &(struct sums_record){{77}});
}

static void add_sums(struct tamper *tamper)
{
	TAMPER_PUT(tamper, item_key(ITEM_SUMS, sample.reserved, 0), sums, &(struct sums_record){{77}});
}

static void lose_target_piece(struct tamper *tamper)
{
	delete_first(tamper, ITEM_SYMLINK, sample.link);
}

static void lose_xattr_piece(struct tamper *tamper)
{
	struct key head = tamper_get(tamper, ITEM_XATTR, sample.a, 0).key;
	tamper_delete(tamper, key_after(head));
}

static void hide_xattrs(struct tamper *tamper)
{
	SET_INODE(tamper, sample.a, flags, 0);
}

static void add_dangling_entry(struct tamper *tamper)
{
	put_entry(tamper, sample.dir, (struct entry_record){999999, S_IFREG >> 12, "ghost"});
}

static void mistype_entry(struct tamper *tamper)
{
	TAMPER_PUT(tamper, entry_key(tamper, ROOT_INODE, "a"), entry,
		   (&(struct entry_record){sample.a, S_IFDIR >> 12, "a"}));
}

static void repeat_name(struct tamper *tamper)
{
	put_entry(tamper, ROOT_INODE, (struct entry_record){sample.b, S_IFREG >> 12, "a"});
}

static void lose_name(struct tamper *tamper)
{
	delete_first(tamper, ITEM_NAME, sample.many);
}

static void add_name(struct tamper *tamper)
{
	TAMPER_PUT(tamper, item_key(ITEM_NAME, sample.many, 12345), name, &(struct name_record){FIRST_COOKIE});
}

static void link_directory_twice(struct tamper *tamper)
{
	put_entry(tamper, ROOT_INODE, (struct entry_record){sample.sub, S_IFDIR >> 12, "second"});
}

static void lose_directory_entry(struct tamper *tamper)
{
	tamper_delete(tamper, entry_key(tamper, ROOT_INODE, "dir"));
}

static void make_loop(struct tamper *tamper)
{
	lose_directory_entry(tamper);
	put_entry(tamper, sample.sub, (struct entry_record){sample.dir, S_IFDIR >> 12, "up"});
}

static void lose_group(struct tamper *tamper)
{
	delete_first(tamper, ITEM_GROUP, sample.group);
}

static void lose_group_slot(struct tamper *tamper)
{
	delete_first(tamper, ITEM_COLUMN, sample.group);
}

static void retain_blocks_in_use(struct tamper *tamper)
{
	struct item item = tamper_get(tamper, ITEM_EXTENT, sample.a, 0);
	struct retained_record retained = {0};
	EXPECT_OK(extent_decode(&retained.extent, &item));
	TAMPER_PUT(tamper, item_key(ITEM_RETAINED, 0, retained.extent.start), retained, &retained);
}

static void add_area_over_metadata(struct tamper *tamper)
{
	TAMPER_PUT(tamper, item_key(ITEM_AREA, 0, tamper->store.state.zones[0].block[0]), area,
		   &(struct area_record){8});
}

/* What is left, where that is not everything. */

/* Until it is written again. */
static void expect_lost(struct machine *machine, const char *path, uint64_t first, uint64_t end)
{
	struct inode *inode = file_open(machine, path);
	uint8_t byte;
	for (uint64_t block = first; block < end; block++)
		EXPECT_EQUAL(file_read(machine, inode, block * BLOCK_BYTES, 1, &byte), -EIO);
	pattern_write(machine, inode, 99, first * BLOCK_BYTES, (end - first) * BLOCK_BYTES);
	pattern_expect(machine, inode, 99, first * BLOCK_BYTES, (end - first) * BLOCK_BYTES);
	file_close(machine, inode);
}

static void expect_b_is_lost(struct machine *machine)
{
	file_expect(machine, "a", TAG_A, SAMPLE_FILE_BYTES);
	expect_lost(machine, "b", 0, divide_up(SAMPLE_FILE_BYTES, BLOCK_BYTES));
}

static void expect_both_lost_the_shared(struct machine *machine)
{
	struct inode *a = file_open(machine, "a");
	pattern_expect(machine, a, TAG_A, 0, 10 * BLOCK_BYTES);
	pattern_expect(machine, a, TAG_A, 15 * BLOCK_BYTES, SAMPLE_FILE_BYTES - 15 * BLOCK_BYTES);
	file_close(machine, a);
	expect_lost(machine, "a", 10, 15);
	expect_lost(machine, "b", 0, divide_up(SAMPLE_FILE_BYTES, BLOCK_BYTES));
}

static void expect_link_is_a_file(struct machine *machine)
{
	file_expect(machine, "link", 0, 0);
}

static void expect_all_protected(struct machine *machine)
{
	sample_expect(machine);
	expect_protected(machine);
}

static void expect_no_xattr(struct machine *machine)
{
	struct inode *a = file_open(machine, "a");
	EXPECT_EQUAL(fs_listxattr(machine->fs, &machine->caller, a, NULL, 0), 0);
	file_close(machine, a);
	file_expect(machine, "a", TAG_A, SAMPLE_FILE_BYTES);
}

static void expect_directory_found(struct machine *machine)
{
	char path[64];
	(void)snprintf(path, sizeof(path), "lost+found/#%" PRIu64 "/sub/deep", sample.dir);
	file_expect(machine, path, TAG_DEEP, 5000);
}

static const struct {
	enum problem problem;
	void (*spoil_items)(struct tamper *);
	void (*spoil_blocks)(struct machine *);
	void (*expect)(struct machine *); /* NULL: nothing is lost */
	unsigned disks, copies;
} cases[] = {
	{PROBLEM_LABEL, NULL, lose_label},
	{PROBLEM_LABEL, NULL, lose_label_copy, .disks = 3},
	{PROBLEM_WIPED, NULL, wipe},
	{PROBLEM_OVERWRITTEN, NULL, overwrite_start},
	{PROBLEM_DATA_COPY, NULL, overwrite_end_and_data, .disks = 2, .copies = 2},
	{PROBLEM_DATA_COPY, NULL, overwrite_end_and_unchecked_data, .disks = 2, .copies = 2},
	{PROBLEM_DATA_HIT, NULL, overwrite_end_and_data, expect_first_block_lost},
	{PROBLEM_DATA_UNCHECKED, NULL, overwrite_end_and_unchecked_data, expect_first_block_readable},
	{PROBLEM_STAMP, NULL, lose_stamps, .disks = 3},
	{PROBLEM_STAMP, NULL, lose_one_stamp},
	{PROBLEM_SLOT, NULL, lose_first_slot},
	{PROBLEM_SLOT, NULL, lose_second_slot},
	{PROBLEM_SLOT, NULL, lose_both_slots_of_a_mirror, .disks = 2},
	{PROBLEM_LOG, NULL, break_log},
	{PROBLEM_LOG_COPY, NULL, break_log, .disks = 2},
	{PROBLEM_NODE_COPY, NULL, lose_leaf, .disks = 2},
	{PROBLEM_NODE_COPY, NULL, lose_root, .disks = 2},
	{PROBLEM_NODE_COPY, NULL, lose_leaf},
	{PROBLEM_NODE_COPY, NULL, lose_root},
	{PROBLEM_NODE_LOST, NULL, destroy_leaf},
	{PROBLEM_NODE_LOST, NULL, destroy_root},
	{PROBLEM_TREE_ORDER, NULL, swap_children},
	{PROBLEM_NODE_BITMAP, NULL, clear_bitmap},
	{PROBLEM_NODE_BITMAP, NULL, fill_bitmap},
	{PROBLEM_TREE_BYTES, NULL, zero_tree_bytes},
	{PROBLEM_ITEM, cut_extent_short},
	{PROBLEM_ITEM, add_unknown_item},
	{PROBLEM_ITEM_STRAY, add_stray_item},
	{PROBLEM_VOLUME_LOST, lose_volume},
	{PROBLEM_VOLUME_COUNTS, miscount_volume},
	{PROBLEM_INODE_LOST, lose_inodes},
	{PROBLEM_INODE_COUNTS, miscount_links},
	{PROBLEM_INODE_COUNTS, miscount_directory_links},
	{PROBLEM_INODE_COUNTS, miscount_entries},
	{PROBLEM_INODE_COUNTS, miscount_blocks},
	{PROBLEM_INODE_COUNTS, misname_parent},
	{PROBLEM_INODE_COUNTS, rewind_cookies},
	{PROBLEM_INODE_NUMBERS, rewind_numbers},
	{PROBLEM_SIZE, shrink_size},
	{PROBLEM_ORPHAN, doom_live_file},
	{PROBLEM_PAST, miscount_past_links},
	{PROBLEM_EXTENT_LOST, lose_extent},
	{PROBLEM_EXTENT_LOST, lose_extent, .disks = 3},
	{PROBLEM_EXTENT_OVERLAP, overlap_extents},
	{PROBLEM_EXTENT_OUTSIDE, add_extent_outside},
	{PROBLEM_SPACE_SHARED, add_extent_over_metadata},
	{PROBLEM_SPACE_SHARED, share_blocks, .expect = expect_b_is_lost},
	{PROBLEM_SPACE_SHARED, share_blocks_without_proof, .expect = expect_both_lost_the_shared},
	{PROBLEM_SPACE_LEAKED, leak_blocks},
	{PROBLEM_RMAP, lose_owner},
	{PROBLEM_REGION, miscount_regions},
	{PROBLEM_CATALOGUE, retain_blocks_in_use},
	{PROBLEM_CATALOGUE, add_area_over_metadata, .disks = 3},
	{PROBLEM_DATA_LOST, lose_extent_and_owner, .expect = expect_b_is_lost},
	{PROBLEM_DATA_LOST, lose_checksums_too, .expect = expect_b_is_lost},
	{PROBLEM_DATA_LOST, lose_block_count_too, .expect = expect_b_is_lost},
	{PROBLEM_DATA_LOST, lose_inode_too, .expect = expect_b_is_lost},
	{PROBLEM_DATA_LOST, move_extent_outside, .expect = expect_b_is_lost},
	{PROBLEM_SUMS, add_sums},
	{PROBLEM_SUMMARY, miswrite_summary},
	{PROBLEM_SYMLINK, lose_target_piece, .expect = expect_link_is_a_file},
	{PROBLEM_XATTR, lose_xattr_piece, .expect = expect_no_xattr},
	{PROBLEM_XATTR_INDEX, hide_xattrs},
	{PROBLEM_ENTRY_DANGLING, add_dangling_entry},
	{PROBLEM_ENTRY_TYPE, mistype_entry},
	{PROBLEM_ENTRY_REPEATED, repeat_name},
	{PROBLEM_NAME_INDEX, lose_name},
	{PROBLEM_NAME_INDEX, add_name},
	{PROBLEM_DIRECTORY_LINK, link_directory_twice},
	{PROBLEM_DIRECTORY_LINK, make_loop, .expect = expect_directory_found},
	{PROBLEM_UNREACHABLE, lose_directory_entry, .expect = expect_directory_found},
	{PROBLEM_GROUP, lose_group},
	{PROBLEM_GROUP, lose_group_slot},
	{PROBLEM_EXTENT_LOST, lose_extent, .expect = expect_all_protected, .disks = 2, .copies = 2},
	{PROBLEM_BACKLOG, lose_extent_and_owner, .expect = expect_all_protected, .disks = 2, .copies = 2},
	{PROBLEM_BACKLOG, add_need},
	{PROBLEM_EXTENT_OUTSIDE, move_extent_outside, .expect = expect_all_protected, .disks = 2, .copies = 2},
	{PROBLEM_COPIES, unwrite_first_copy, .expect = expect_all_protected, .disks = 2, .copies = 2},
};

TEST(every_problem_has_a_case)
{
	/* These need --degraded: see test_catalogue.c. */
	uint64_t covered = UINT64_C(1) << PROBLEM_MIRRORS_LOST | UINT64_C(1) << PROBLEM_DATA_UNVERIFIED;
	for (size_t index = 0; index < COUNT_OF(cases); index++)
		covered |= UINT64_C(1) << cases[index].problem;
	EXPECT_EQUAL(covered, (UINT64_C(1) << PROBLEM_COUNT) - 1);
}

static struct machine *spoiled_machine(unsigned row)
{
	struct machine *machine = sample_create(
		(struct plan){.seed = row, .disks = cases[row].disks, .copies = cases[row].copies}, &sample);
	if (cases[row].spoil_blocks) {
		cases[row].spoil_blocks(machine);
	} else {
		struct tamper *tamper = tamper_open(machine);
		cases[row].spoil_items(tamper);
		tamper_close(tamper);
	}
	return machine;
}

static void expect_repaired(struct machine *machine, unsigned row)
{
	struct verdict repair = machine_check(machine, (struct check_settings){.repair = true});
	if (repair.status || repair.result.left)
		FAIL("not repaired: %s", repair.error.text);
	machine_expect_clean(machine);
	machine_mount(machine);
	(cases[row].expect ? cases[row].expect : sample_expect)(machine);
	sample_expect_many(machine);
	machine_unmount(machine);
}

TEST_EACH(damage_is_found_and_repaired, COUNT_OF(cases))
{
	const struct problem_row *problem = &problem_rows[cases[row].problem];
	struct machine *machine = spoiled_machine(row);
	uint64_t writes = machine_counters(machine).writes;
	struct verdict look = machine_check(machine, (struct check_settings){0});
	if (look.status || !verdict_names(&look, problem->name))
		FAIL("expected %s, found: %s%s", problem->name, look.names, look.error.text);
	EXPECT_EQUAL(look.result.left, look.result.found);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);

	machine_expect_same_repair(machine);

	struct verdict preen = machine_check(machine, (struct check_settings){.repair = true, .safe_only = true});
	EXPECT_EQUAL(preen.result.found, look.result.found);
	EXPECT_EQUAL(preen.result.left, problem->needs_consent ? look.result.found : 0);
	EXPECT_EQUAL(machine_counters(machine).writes == writes, problem->needs_consent);

	expect_repaired(machine, row);
	EXPECT_EQUAL(machine_exercise(machine), 0);
	machine_expect_clean(machine);
	machine_stop(machine);
}

struct cutter {
	struct machine *machine;
	unsigned row, cuts;
};

static void cut_a_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	struct cutter *cutter = context;
	if (command->op != DISK_FLUSH)
		return;
	struct machine *copy = machine_copy(cutter->machine);
	machine_cut_power(copy);
	expect_repaired(copy, cutter->row);
	machine_stop(copy);
	cutter->cuts++;
}

TEST_EACH(a_repair_that_loses_power_can_be_repeated, COUNT_OF(cases))
{
	if (!cases[row].spoil_blocks && cases[row].problem != PROBLEM_UNREACHABLE)
		return;
	struct cutter cutter = {spoiled_machine(row), row};
	struct medium *medium = cutter.machine->media[0];
	medium->observer = cut_a_copy;
	medium->observer_context = &cutter;
	EXPECT_OK(machine_check(cutter.machine, (struct check_settings){.repair = true}).status);
	EXPECT(cutter.cuts >= 2);
	machine_stop(cutter.machine);
}
