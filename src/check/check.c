/* Runs the passes, and writes what they have repaired. */
#include "check/checker.h"
#include "pool/blame.h"

static const uint64_t node_cache_bytes = 256 * MIB;

static void (*const tree_passes[])(struct checker *) = {
	check_nodes, check_items,  check_lost_extents, check_inodes,	  check_copies, check_space,	check_lost_data,
	check_files, check_xattrs, check_groups,       check_directories, check_counts, check_policies, check_backlog,
};

static int write_patch(struct store *store, const struct patch *patch)
{
	unsigned device = address_device(patch->address);
	uint64_t block = address_block(patch->address);
	void *copy = patch->contents ? NULL : allocate_aligned(patch->blocks * BLOCK_BYTES);
	int result = copy ? queue_transfer(pool_queue(store->pool, address_device(patch->from)), QUEUE_SHORT, DISK_READ,
					   address_block(patch->from), patch->blocks, copy)
			  : 0;
	/* The checkpoint that follows goes around bad blocks, and moves the nodes that lie on them. */
	if (!result &&
	    queue_transfer(pool_queue(store->pool, device), QUEUE_SHORT, DISK_WRITE, block, patch->blocks,
			   copy ? copy : patch->contents) &&
	    !pool_blame_blocks(store->pool, device, block, patch->blocks, "a repair"))
		result = -EIO;
	free(copy);
	return result;
}

/*
 * Starting to write makes a checkpoint, which flushes the patches and merges the repairs. If nodes were destroyed or
 * out of order, a second checkpoint rewrites the whole tree, and so drops the pointers to them.
 */
static int write_repairs(struct checker *checker)
{
	struct store *store = &checker->store;
	int result = 0;
	ARRAY_EACH (struct patch, patch, &checker->patches)
		result = result ? result : write_patch(store, patch);
	store->damaged = false;
	result = result ? result : store_begin_writing(store);
	if (!result && checker->rewrite_tree) {
		mutex_lock(store->runtime, &store->checkpointing);
		result = store_checkpoint_held(store, 0);
		mutex_unlock(store->runtime, &store->checkpointing);
	}
	store->damaged = false;
	return result ? result : store_end_writing(store);
}

static int examine(struct checker *checker, const struct check_settings *settings, struct check_result *result,
		   const char *name, struct error *error)
{
	const struct store *store = &checker->store;
	if (store->pool->label.compatible ||
	    store->pool->label.read_only_compatible & ~(uint64_t)FEATURES_READ_ONLY_KNOWN)
		return error_set(error, -EPROTONOSUPPORT, "%s has unknown features; it needs a newer fsck.platterfs",
				 name);
	check_members(checker);
	result->was_clean = store->was_clean;
	result->skipped = settings->trust_clean && store->was_clean && !checker->findings.length;
	for (size_t pass = 0; pass < COUNT_OF(tree_passes) && !result->skipped && !checker->error; pass++)
		tree_passes[pass](checker);
	if (checker->error)
		return error_set(
			error, -EIO,
			"%s: a disk of the volume fails to read its metadata, so nothing was changed; check the "
			"cables and try again, or copy the failing disk with ddrescue and check the copy",
			name);
	result->inodes = checker->volume.inodes;
	result->blocks_used = checker->blocks_used;
	for (unsigned device = 0; device < store->pool->device_count; device++)
		result->blocks += pool_queue(store->pool, device) ? pool_device_blocks(store->pool, device) : 0;
	return 0;
}

static int conclude(struct checker *checker, const struct check_settings *settings, struct check_result *result,
		    const char *name, struct error *error)
{
	result->needs_consent = checker->needs_consent;
	result->incomplete = pool_missing_member(checker->store.pool) >= 0;
	bool repair = checker->findings.length && settings->repair && !(settings->safe_only && result->needs_consent);
	int status = repair ? write_repairs(checker) : 0;
	findings_report(checker, settings, repair && !status, result);
	return status ? error_set(error, status, "%s: cannot write the repairs: %s", name, strerror(-status)) : 0;
}

static void checker_free(struct checker *checker)
{
	ARRAY_EACH (struct patch, patch, &checker->patches)
		free(patch->contents);
	map_free_nodes(&checker->removed);
	ARRAY_EACH (struct finding, finding, &checker->findings)
		free(finding->detail);
	bytes_free(&checker->findings);
	bytes_free(&checker->patches);
	bytes_free(&checker->lost);
	bytes_free(&checker->inodes);
	free(checker);
}

int check_volume(struct runtime *runtime, struct disk **disks, unsigned count, const struct check_settings *settings,
		 struct check_result *result, struct error *error)
{
	const struct store_settings store_settings = {.read_only = !settings->repair,
						      .degraded = settings->degraded,
						      .forgiving = true,
						      .borrows_disks = true,
						      .node_cache_bytes = node_cache_bytes};
	struct checker *checker = allocate(sizeof(*checker));
	*result = (struct check_result){0};
	int status = store_open(&checker->store, runtime, disks, count, &store_settings, error);
	if (!status) {
		status = examine(checker, settings, result, disks[0]->name, error);
		status = status ? status : conclude(checker, settings, result, disks[0]->name, error);
		store_close(&checker->store);
	}
	checker_free(checker);
	return status;
}
