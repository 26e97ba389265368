/* What a user who is not root may list, restore and purge. */
#include "pool.h"
#include "undo.h"

enum { ANN = 1000, BOB };

static void make_as(struct machine *machine, const char *path, uint32_t uid, uint32_t mode)
{
	struct inode *inode;
	EXPECT_OK(path_create(machine, path, mode));
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_OK(fs_setattr(machine->fs, inode, &(struct stat){.st_uid = uid, .st_gid = uid}, SET_UID | SET_GID));
	inode_put(&machine->fs->meta, inode);
}

TEST(a_user_lists_restores_and_purges_only_within_their_rights)
{
	static const struct {
		const char *path;
		uint32_t uid, mode;
		bool anns; /* she may restore it */
	} files[] = {
		{"open", BOB, S_IFDIR | 0777, true},
		{"open/own", ANN, S_IFREG | 0400, true},
		{"open/shared", BOB, S_IFREG | 0666, true},
		{"open/readable", BOB, S_IFREG | 0644, false},
		{"open/closed", BOB, S_IFDIR | 0700, false},
		{"open/closed/own", ANN, S_IFREG | 0666, false},
		{"open/sticky", BOB, S_IFDIR | 01777, true},
		{"open/sticky/shared", BOB, S_IFREG | 0666, false},
		{"open/sticky/own", ANN, S_IFREG | 0600, true},
	};
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	const struct undo_request ann = {.who = {ANN}};
	for (size_t index = 0; index < COUNT_OF(files); index++)
		make_as(machine, files[index].path, files[index].uid, files[index].mode);
	let_age(machine);
	struct undo_request request = {.who = {ANN}, .moment = moment_now(machine)};
	for (size_t index = COUNT_OF(files); --index;)
		EXPECT_OK(path_remove(machine, files[index].path));
	EXPECT_EQUAL(undo_run(machine, undo_list_start, "open", ann).totals.events[PAST_REMOVED], 4);
	EXPECT_EQUAL(undo_run(machine, undo_restore_start, "open", request).totals.events[UNDO_REFUSED], 3);
	for (size_t index = 0; index < COUNT_OF(files); index++)
		EXPECT_EQUAL(path_exists(machine, files[index].path), files[index].anns);
	EXPECT_EQUAL(undo_run(machine, undo_restore_start, "open/closed/own", request).result, -EACCES);
	EXPECT_OK(path_remove(machine, "open/own"));
	EXPECT_OK(path_remove(machine, "open/shared"));
	uint64_t before = kept_files(machine);
	EXPECT(undo_run(machine, undo_purge_start, "open", ann).totals.events[UNDO_REFUSED]);
	EXPECT_EQUAL(kept_files(machine), before - 1);
	pool_stop(machine);
}

/* A write by Ann would take the capability and the set-group-ID bit away. Row 0 rewrites her file, and 1 copies it. */
TEST_EACH(contents_that_a_user_brings_back_get_no_privileges, 2)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	struct inode *inode;
	make_as(machine, "copies", ANN, S_IFDIR | 0755);
	make_as(machine, "program", ANN, S_IFREG | 0755);
	file_make(machine, "program", 1, MIB);
	let_age(machine);
	struct undo_request request = {
		.who = {ANN}, .moment = moment_now(machine), .into = row ? number_of(machine, "copies") : 0};
	if (!row)
		EXPECT_OK(path_truncate(machine, "program", 10000));
	EXPECT_OK(path_find(machine, "program", &inode));
	EXPECT_OK(fs_setattr(machine->fs, inode, &(struct stat){.st_mode = 06755, .st_gid = BOB}, SET_MODE | SET_GID));
	EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, inode, "security.capability", "all", 3, 0));
	inode_put(&machine->fs->meta, inode);
	EXPECT_EQUAL(undo_run(machine, undo_restore_start, "program", request).totals.events[UNDO_RESTORED], 1);
	const char *path = row ? "copies/program" : "program";
	file_expect(machine, path, 1, MIB);
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_EQUAL(fs_getxattr(machine->fs, inode, "security.capability", NULL, 0), -ENODATA);
	EXPECT_EQUAL(inode->record.mode & ALLPERMS, 04755);
	inode_put(&machine->fs->meta, inode);
	pool_stop(machine);
}

TEST(only_root_gets_a_copy_of_a_device_file)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	make_as(machine, "copies", ANN, S_IFDIR | 0755);
	make_as(machine, "disk", 0, S_IFBLK | 0644);
	struct undo_request request = {
		.who = {ANN}, .moment = moment_now(machine), .into = number_of(machine, "copies")};
	EXPECT_EQUAL(undo_run(machine, undo_restore_start, "disk", request).totals.events[UNDO_REFUSED], 1);
	EXPECT(!path_exists(machine, "copies/disk"));
	request.who.uid = 0;
	EXPECT_EQUAL(undo_run(machine, undo_restore_start, "disk", request).problems, 0);
	EXPECT(path_exists(machine, "copies/disk"));
	pool_stop(machine);
}

TEST_EACH(an_old_name_leads_a_user_into_no_closed_directory, 2)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	make_as(machine, "copies", ANN, S_IFDIR | 0755);
	make_as(machine, "open", BOB, S_IFDIR | 0777);
	make_as(machine, "closed", BOB, S_IFDIR | (row ? 0711 : 0700));
	make_as(machine, "open/file", BOB, S_IFREG | 0666);
	make_as(machine, "open/folder", BOB, S_IFDIR | 0777);
	make_as(machine, "open/folder/stays", BOB, S_IFREG | 0644);
	make_as(machine, "open/folder/goes", BOB, S_IFREG | 0666);
	struct undo_request request = {.who = {ANN}, .moment = moment_now(machine)};
	EXPECT_OK(path_rename(machine, "open/file", "closed/file", 0));
	EXPECT_OK(path_rename(machine, "open/folder", "closed/folder", 0));
	EXPECT_OK(path_remove(machine, "closed/folder/goes"));
	EXPECT_EQUAL(undo_run(machine, undo_list_start, "open/folder/goes", request).totals.events[PAST_REMOVED], row);
	undo_run(machine, undo_restore_start, "open/file", request);
	EXPECT_EQUAL(path_exists(machine, "open/file"), row);
	request.into = number_of(machine, "copies");
	undo_run(machine, undo_restore_start, "open/folder/stays", request);
	EXPECT_EQUAL(path_exists(machine, "copies/stays"), row);
	pool_stop(machine);
}

TEST_EACH(moving_or_linking_gives_nobody_a_say_over_what_is_kept_of_others, 2)
{
	struct machine *machine = machine_start((struct plan){.keep_seconds = WEEK});
	make_as(machine, "anns", ANN, S_IFDIR | 0755);
	make_as(machine, "bobs", BOB, S_IFDIR | 0777);
	make_as(machine, "bobs/file", BOB, S_IFREG | 0666);
	file_make(machine, "bobs/file", 1, MIB);
	let_age(machine);
	EXPECT_OK(row ? path_truncate(machine, "bobs/file", 0) : path_remove(machine, "bobs/file"));
	this_task(machine->runtime)->cause.uid = ANN;
	EXPECT_OK(row ? path_link(machine, "bobs/file", "anns/file") : path_rename(machine, "bobs", "anns/bobs", 0));
	keep_set(machine, "anns", "keep=off");
	runtime_pause(machine->runtime, hour);
	EXPECT_EQUAL(kept_files(machine), 1);
	pool_stop(machine);
}
