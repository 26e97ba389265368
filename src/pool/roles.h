/*
 * What each member is used for now. This follows from the members' states, and is worked out only here.
 * Whether a member is a mirror is another matter; see pool/mirrors.h. Nothing here sleeps.
 */
#pragma once

#include "pool/pool.h"

/* Accepts any device number. */
static inline enum member_role pool_member_role(const struct pool *pool, unsigned device)
{
	return device < DEVICES_MAX ? pool->members[device].role : ROLE_CLOSED;
}

/* Whether the member is an SSD in a volume that has hard disks. Its space then does not count as the volume's. */
bool pool_is_ssd_beside_hard_disks(const struct pool *pool, unsigned device);

static inline bool pool_member_is_leaving(const struct pool *pool, unsigned device)
{
	return pool->members[device].leaving && pool_queue(pool, device);
}

/* Closes a member to new data while it is being removed. No checkpoint records this, so it ends with the mount. */
void pool_set_leaving(struct pool *pool, unsigned device, bool leaving);

/* Call after a member's status has changed. Recomputes all roles, and calls the pool's `roles_changed`. */
void pool_update_roles(struct pool *pool);
/* A member that was attached stays closed until this is called, once the allocator knows its blocks. */
void pool_open_new_members(struct pool *pool);
