/* Runs the passes, and writes what they have repaired. */
#include "base/text.h"
#include "check/checker.h"
#include "pool/blame.h"

/* How the memory is shared out, in eighths. */
enum { NODE_CACHE_SHARE = 2, SPILL_CACHE_SHARE = 1, TABLE_SHARE = 5 };
static const uint64_t batch_bytes_max = 8 * MIB;

static void (*const tree_passes[])(struct checker *) = {
	check_nodes,	check_items,	   check_lost_extents, check_inodes,	  check_distrusted, check_copies,
	check_space,	check_lost_data,   check_files,	       check_sums,	  check_xattrs,	    check_groups,
	check_past,	check_directories, check_counts,       check_kept_totals, check_policies,   check_backlog,
	list_lost_data, check_overwritten, check_catalogues,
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

static int fill_batch(struct tree_repairs *tree, struct key first, uint64_t most, struct memtable *batch)
{
	struct checker *checker = CONTAINER_OF(tree, struct checker, tree);
	uint64_t bytes = 0, bytes_max = MIN(checker->spill.table_bytes / 64, batch_bytes_max);
	struct key_range rest = {first, KEY_LAST};
	for (struct item_view change;
	     most-- && bytes <= bytes_max && table_next_change(&checker->repairs, rest, &change);
	     rest.first = key_after(change.key)) {
		memtable_put(batch, change);
		bytes += item_bytes(change.length);
	}
	return checker->spill.error;
}

/*
 * Starting to write makes a checkpoint, which flushes the patches and merges the repairs. It may first record the
 * store's tree once more, which must not be a salvaged one then: the inner nodes of that are not on the disk.
 */
static int write_repairs(struct checker *checker)
{
	struct store *store = &checker->store;
	int result = 0;
	ARRAY_EACH (struct patch, patch, &checker->patches)
		result = result ? result : write_patch(store, patch);
	checker->tree.fill = fill_batch;
	store->active.repairs = &checker->tree;
	store->damaged = false;
	salvage_show(checker, false);
	result = result ? result : store_begin_writing(store);
	if (!store->stats.checkpoints)
		salvage_show(checker, true);
	while (!result && !key_equal(checker->tree.rest, KEY_LAST)) {
		mutex_lock(store->runtime, &store->checkpointing);
		store->active.repairs = &checker->tree;
		result = store_checkpoint_held(store);
		mutex_unlock(store->runtime, &store->checkpointing);
	}
	store->damaged = false;
	return result ? result : store_end_writing(store);
}

static int scratch_failed(const struct spill *spill, const char *name, const char *outcome, struct error *error)
{
	char *directory = name_escape(spill->directory);
	error_set(error, spill->error,
		  "%s: the check outgrew its memory, and cannot keep scratch files in %s (%s), so %s; set TMPDIR to a "
		  "directory with more room, or raise --memory",
		  name, directory, strerror(-spill->error), outcome);
	free(directory);
	return spill->error;
}

static int examine(struct checker *checker, const struct check_settings *settings, struct check_result *result,
		   const char *name, struct error *error)
{
	const struct store *store = &checker->store;
	if (store->pool->label.compatible ||
	    store->pool->label.read_only_compatible & ~(uint64_t)FEATURES_READ_ONLY_KNOWN)
		return error_set(error, -EPROTONOSUPPORT, "%s has unknown features; it needs a newer fsck.platterfs",
				 name);
	if (settings->blank && !store->view)
		return error_set(error, -EINVAL,
				 "%s: a disk with the metadata is here, so --add is not needed; on a mounted volume, "
				 "platterfs device add takes a new disk",
				 name);
	if (store->view)
		adoption_begin(checker);
	else
		check_members(checker);
	/* Without consent nothing is repaired, so it is no use reading whole disks. */
	if (settings->safe_only)
		checker->overwritten = 0;
	result->unmountable = checker->unmountable;
	result->was_clean = store->was_clean;
	result->skipped = settings->trust_clean && store->was_clean && !checker->findings.changes;
	/* A view has no tree for the first pass. */
	for (size_t pass = store->view != NULL;
	     pass < COUNT_OF(tree_passes) && !result->skipped && !checker_failed(checker); pass++)
		tree_passes[pass](checker);
	if (checker->spill.error)
		return scratch_failed(&checker->spill, name, "nothing was changed", error);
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
	bool adopts = checker->store.view != NULL;
	result->incomplete = adopts || pool_missing_member(checker->store.pool) >= 0;
	bool repair = checker->findings.changes && settings->repair && !(settings->safe_only && result->needs_consent);
	int status = adopts ? adoption_finish(checker, settings, repair, error) : repair ? write_repairs(checker) : 0;
	findings_report(checker, settings, repair && !status, result);
	result->spilled_bytes = checker->spill.written_bytes;
	const char *unfinished =
		checker->store.stats.checkpoints ? "the repair is not finished" : "nothing was repaired";
	if (checker->spill.error)
		return scratch_failed(&checker->spill, name,
				      repair && !status ? "not all that was repaired is listed" : unfinished, error);
	return status && !adopts ? error_set(error, status, "%s: cannot write the repairs: %s", name, strerror(-status))
				 : status;
}

static struct checker *checker_create(const char *scratch, uint64_t eighth_bytes)
{
	struct checker *checker = allocate(sizeof(*checker));
	scratch = scratch ? scratch : getenv("TMPDIR");
	checker->spill = (struct spill){scratch && *scratch ? scratch : "/var/tmp", TABLE_SHARE * eighth_bytes,
					SPILL_CACHE_SHARE * eighth_bytes};
	struct table *tables[] = {&checker->findings, &checker->repairs, &checker->removed,	  &checker->recreated,
				  &checker->dropped,  &checker->links,	 &checker->with_lost_data};
	for (size_t index = 0; index < COUNT_OF(tables); index++)
		table_open(tables[index], &checker->spill);
	return checker;
}

static void checker_free(struct checker *checker)
{
	LIST_EACH_SAFE (struct table, table, &checker->spill.tables, link)
		table_close(table);
	ARRAY_EACH (struct patch, patch, &checker->patches)
		free(patch->contents);
	bytes_free(&checker->patches);
	bytes_free(&checker->lost);
	free(checker);
}

int check_volume(struct runtime *runtime, struct disk **disks, unsigned count, const struct check_settings *settings,
		 struct check_result *result, struct error *error)
{
	uint64_t eighth_bytes = divide_up(settings->memory_bytes ? settings->memory_bytes : CHECK_MEMORY_DEFAULT, 8);
	const struct store_settings store_settings = {.read_only = !settings->repair,
						      .degraded = settings->degraded,
						      .forgiving = true,
						      .uuid = settings->uuid,
						      .borrows_disks = true,
						      .node_cache_bytes = NODE_CACHE_SHARE * eighth_bytes};
	struct checker *checker = checker_create(settings->scratch, eighth_bytes);
	*result = (struct check_result){0};
	int status = store_open(&checker->store, runtime, disks, count, &store_settings, error);
	if (!status) {
		status = examine(checker, settings, result, disks[0]->name, error);
		status = status ? status : conclude(checker, settings, result, disks[0]->name, error);
		salvage_free(checker);
		store_close(&checker->store);
	}
	checker_free(checker);
	return status;
}
