/*
 * Changing the members and mirrors. A change is durable only once a checkpoint has recorded it. So on a mounted volume
 * the caller holds the store's `checkpointing` lock, and writes a checkpoint before releasing it.
 */
#pragma once

#include "pool/pool.h"

/* Copy the member records, mirrors and bad blocks from and to a checkpoint. Queues are left as they are. */
void pool_load(struct pool *pool, const struct checkpoint *checkpoint);
void pool_save(const struct pool *pool, struct checkpoint *checkpoint);

void draw_uuid(struct runtime *runtime, uint8_t uuid[UUID_BYTES]);
struct label pool_new_label(const struct pool *pool, unsigned device, uint64_t blocks);
/* Whether the label is that of the recorded member, which may have been given up. */
bool member_has_label(const struct member_record *record, const struct label *label);
/* Makes a member that has a record present. If the user had given it up, it is a member again. */
void pool_attach(struct pool *pool, struct queue *queue, const struct label *label);
struct queue *pool_detach(struct pool *pool, unsigned device); /* makes it missing, and returns its queue if any */
/* Gives a new member a record, and makes it present. */
void pool_add_member(struct pool *pool, struct queue *queue, const struct label *label, struct calibration calibration);
/* Frees the number of a member that is not a mirror. Returns the old member, for member_close. */
struct member pool_remove_member(struct pool *pool, unsigned device);
/* Stops the member's queue and closes its disk. `erase` also wipes its labels: no checkpoint may name it any more. */
void member_close(const struct member *member, bool erase);
void pool_close_member(struct pool *pool, unsigned device); /* closes its disk, if any, so that it is missing */
void pool_give_up(struct pool *pool, unsigned device);	    /* closes its disk, if any, and records it as lost */
/* To open a member again also forgets that it kept failing. */
void pool_set_draining(struct pool *pool, unsigned device, bool draining);
void pool_condemn(struct pool *pool, unsigned device); /* a present member that keeps failing */
void pool_mark_member(struct pool *pool, unsigned device, unsigned flag, bool set);
/* Like a failure, this needs no lock. The volume must survive without the member, whose disk stays open for now. */
void pool_take_offline(struct pool *pool, unsigned device);

/* Rewrites labels that are damaged or of an older version. Call this before writing anything in the new version. */
MUST_USE int pool_upgrade_labels(struct pool *pool);
/* Gives every working member that label's name and new UUID. A power cut may leave some with the old ones. */
MUST_USE int pool_rename(struct pool *pool, const struct label *names);
void pool_update_model(struct pool *pool, unsigned device); /* gives its scheduler the recorded size and calibration */

void pool_want_mirrors(struct pool *pool, unsigned count); /* never fewer than MIRRORS_DEFAULT */
/* Replaces that mirror, or adds one if `mirror` is their count. */
void pool_set_mirror(struct pool *pool, unsigned mirror, unsigned device);
void pool_drop_mirror(struct pool *pool, unsigned mirror);    /* never the only one; later mirrors are renumbered */
void pool_choose_mirrors(struct pool *pool, unsigned wanted); /* of a new volume */
