/* What the kernel keeps from reaching a mount, and what only a look at the items can show. */
#include "machine.h"
#include "meta/directory.h"
#include "meta/xattr.h"

#include <stdio.h>

static struct inode *found(struct machine *machine, const char *path)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	return inode;
}

static struct stat status_of(struct machine *machine, const char *path)
{
	struct stat status;
	struct inode *inode = found(machine, path);
	fs_stat(machine->fs, inode, &status);
	inode_put(&machine->fs->meta, inode);
	return status;
}

static void expect_path(struct machine *machine, uint64_t number, const char *expected)
{
	char *path = fs_path(machine->fs, number);
	ck_assert_pstr_eq(path, expected);
	free(path);
}

TEST(a_directory_cannot_move_below_itself)
{
	struct machine *machine = machine_start((struct plan){0});
	EXPECT_OK(path_create(machine, "a", S_IFDIR));
	EXPECT_OK(path_create(machine, "a/b", S_IFDIR));
	EXPECT_OK(path_create(machine, "a/b/c", S_IFDIR));
	EXPECT_EQUAL(path_rename(machine, "a", "a/x", 0), -EINVAL);
	EXPECT_EQUAL(path_rename(machine, "a", "a/b/c/x", 0), -EINVAL);
	EXPECT_EQUAL(path_rename(machine, "a/b/c", "a", RENAME_EXCHANGE), -EINVAL);
	EXPECT_EQUAL(path_rename(machine, "a/b/c", "a", 0), -ENOTEMPTY);
	EXPECT_OK(path_rename(machine, "a/b/c", "c", 0));
	EXPECT_OK(path_rename(machine, "a", "c/a", 0));
	expect_path(machine, status_of(machine, "c/a/b").st_ino, "/c/a/b");
	EXPECT_EQUAL(status_of(machine, "c/a/b").st_nlink, 2);
	EXPECT_EQUAL(status_of(machine, "c").st_nlink, 3);
	machine_stop(machine);
}

TEST(a_path_is_found_after_the_newest_link_has_gone)
{
	struct machine *machine = machine_start((struct plan){0});
	EXPECT_OK(path_create(machine, "one", S_IFDIR));
	EXPECT_OK(path_create(machine, "two", S_IFDIR));
	file_make(machine, "one/other", 1, 5000);
	file_make(machine, "two/file", 2, 5000);
	uint64_t number = status_of(machine, "two/file").st_ino;
	EXPECT_OK(path_link(machine, "two/file", "one/link"));
	expect_path(machine, number, "/one/link");
	EXPECT_OK(path_remove(machine, "one/link"));
	expect_path(machine, number, "/two/file");
	EXPECT_OK(path_remove(machine, "two/file"));
	expect_path(machine, number, NULL);
	expect_path(machine, ROOT_INODE, "/");
	machine_stop(machine);
}

TEST(a_walk_up_notices_any_circle)
{
	for (uint64_t tail = 0; tail < 20; tail++)
		for (uint64_t circle = 1; circle < 20; circle++) {
			struct ascent ascent = {0};
			uint64_t step = 0;
			while (!ascent_loops(&ascent, 2 + (step < tail ? step : tail + (step - tail) % circle)))
				EXPECT(++step < 4 * (tail + circle));
			EXPECT(step >= tail + circle);
		}
}

/* Hashes of 55 bits do not collide in a test, so an entry is moved to the hash of another name. */
TEST(names_with_one_hash_are_told_apart)
{
	struct machine *machine = machine_start((struct plan){0});
	struct meta *meta = &machine->fs->meta;
	struct directory_place squatter, wanted;
	EXPECT_OK(path_create(machine, "squatter", S_IFREG));
	EXPECT_OK(directory_find(meta, ROOT_INODE, "squatter", &squatter));
	uint64_t first = name_offset(meta->volume.name_seed, "wanted", 0);
	struct txn txn = {0};
	TXN_PUT(&txn, item_key(ITEM_NAME, ROOT_INODE, first), name, &(struct name_record){squatter.cookie});
	store_commit(meta->store, &txn);

	EXPECT_OK(path_create(machine, "wanted", S_IFREG));
	EXPECT_OK(directory_find(meta, ROOT_INODE, "wanted", &wanted));
	EXPECT_EQUAL(wanted.name_offset, first + 1);
	EXPECT(wanted.entry.inode != squatter.entry.inode);
	txn_delete(&txn, item_key(ITEM_NAME, ROOT_INODE, first));
	store_commit(meta->store, &txn);
	EXPECT_EQUAL(path_create(machine, "wanted", S_IFREG), -EEXIST);
	machine_stop(machine);
}

TEST(a_shorter_xattr_leaves_no_pieces_behind)
{
	struct machine *machine = machine_start((struct plan){0});
	struct fs *fs = machine->fs;
	struct inode *root = found(machine, "/");
	static char value[XATTR_BYTES_MAX];
	EXPECT_OK(fs_setxattr(fs, &machine->caller, root, "user.a", value, sizeof value, 0));
	EXPECT_OK(fs_setxattr(fs, &machine->caller, root, "user.a", value, VALUE_MAX + 1, 0));
	EXPECT_OK(fs_removexattr(fs, &machine->caller, root, "user.a"));
	struct item item;
	EXPECT_EQUAL(store_seek(&fs->store, ITEM_XATTR, ROOT_INODE, 0, &item), -ENOENT);
	inode_put(&fs->meta, root);
	machine_stop(machine);
}

TEST(a_replacement_has_its_contents_whenever_it_has_its_name)
{
	struct machine *machine = machine_start((struct plan){0});
	file_make(machine, "file", 1, 300000);
	EXPECT_OK(fs_sync(machine->fs));
	file_make(machine, "draft", 2, 200000);
	EXPECT_OK(path_rename(machine, "draft", "file", 0));
	EXPECT_OK(store_sync(&machine->fs->store, machine->fs->store.committed));
	machine_crash(machine);
	machine_mount(machine);
	file_expect(machine, "file", 2, 200000);
	machine_stop(machine);
}

TEST(dirsync_makes_each_change_durable)
{
	struct machine *machine = machine_start((struct plan){0});
	machine->options.directory_sync = true;
	machine_remount(machine);
	EXPECT_OK(path_create(machine, "old", S_IFDIR));
	machine_crash(machine);
	machine_mount(machine);
	EXPECT_OK(path_rename(machine, "old", "new", 0));
	machine_crash(machine);
	machine_mount(machine);
	EXPECT_OK(path_remove(machine, "new"));
	machine_crash(machine);
	machine_mount(machine);
	EXPECT_EQUAL(status_of(machine, "/").st_size, 0);
	machine_stop(machine);
}

TEST(a_lookup_in_a_large_directory_reads_a_few_nodes)
{
	enum { ENTRIES = 100000 };
	struct machine *machine = machine_start((struct plan){.disk_bytes = 4 * GIB});
	char name[16];
	for (unsigned index = 0; index < ENTRIES; index++) {
		snprintf(name, sizeof name, "%u", index);
		EXPECT_OK(path_create(machine, name, S_IFIFO));
	}
	machine_remount(machine);
	uint64_t before = machine->fs->store.stats.node_reads;
	EXPECT(S_ISFIFO(status_of(machine, "54321").st_mode));
	uint64_t leaves = machine->fs->store.state.tree_bytes / store_node_bytes(&machine->fs->store);
	EXPECT_BETWEEN(machine->fs->store.stats.node_reads - before, 3, (double)leaves / 4);
	EXPECT_EQUAL(status_of(machine, "/").st_size, ENTRIES);
	machine_stop(machine);
}
