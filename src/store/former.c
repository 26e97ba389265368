#include "store/former.h"

#include "pool/labels.h"
#include "pool/slots.h"

void former_mirror_load(struct store *store, unsigned device)
{
	struct queue *queue = pool_queue(store->pool, device);
	const struct label *label = pool_device_label(store->pool, device);
	struct checkpoint old;
	bytes_free(&store->tree.former[device]);
	if (!queue || store->pool->members[device].defect || pool_is_mirror(store->pool, device) ||
	    (slot_read(queue, label, 0, &old) && slot_read(queue, label, 1, &old)))
		return;
	for (unsigned mirror = 0; mirror < old.mirror_count; mirror++)
		for (uint32_t zone = 0; zone < old.zone_count && old.mirrors[mirror] == device; zone++)
			bytes_append(&store->tree.former[device],
				     &(struct node_run){old.zones[zone].nodes, old.zones[zone].block[mirror]},
				     sizeof(struct node_run));
	checkpoint_free(&old);
}

static bool is_former(const struct store *store, unsigned device)
{
	return store->tree.former[device].length && pool_member_works(store->pool, device);
}

bool former_mirrors_exist(const struct store *store)
{
	bool any = false;
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		any |= is_former(store, device);
	return any;
}

void former_mirrors_retire(struct store *store)
{
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		if (!is_former(store, device))
			continue;
		if (!pool_is_mirror(store->pool, device))
			pool_erase_slots(store->pool, device);
		bytes_free(&store->tree.former[device]);
		store->pool->mirror_changes++; /* so that a lookup that has just met a bad copy tries again */
	}
}
