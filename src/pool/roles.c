#include "pool/roles.h"

/* A hard disk that is away may come back, so SSDs take file data only once the last is leaving, or is given up. */
bool pool_is_ssd_beside_hard_disks(const struct pool *pool, unsigned device)
{
	for (unsigned other = 0; other < pool->device_count && pool_is_ssd(pool, device); other++)
		if (pool_device_state(pool, other) == MEMBER_ACTIVE && !pool_is_ssd(pool, other) &&
		    !pool_member_is_leaving(pool, other))
			return true;
	return false;
}

void pool_update_roles(struct pool *pool)
{
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		struct member *member = &pool->members[device];
		if (pool_member_status(pool, device) != STATUS_ACTIVE || member->leaving || !member->opened)
			member->role = ROLE_CLOSED;
		else
			member->role = pool_is_ssd_beside_hard_disks(pool, device) ? ROLE_SET_ASIDE : ROLE_DATA;
	}
	if (pool->roles_changed)
		pool->roles_changed(pool->observer);
}

void pool_set_leaving(struct pool *pool, unsigned device, bool leaving)
{
	pool->members[device].leaving = leaving;
	pool_update_roles(pool);
}

void pool_open_new_members(struct pool *pool)
{
	for (unsigned device = 0; device < pool->device_count; device++)
		pool->members[device].opened = true;
	pool_update_roles(pool);
}
