/*
 * Changing the members and mirrors of a store that is open. A change lasts once a checkpoint has recorded it.
 * Callers hold `checkpointing`, unless it says otherwise.
 */
#pragma once

#include "pool/members.h"
#include "store/store.h"

/*
 * Labels the queue's disk as that device, and writes a checkpoint. The disk is a member even if the checkpoint fails.
 */
MUST_USE int store_add_member(struct store *store, unsigned device, struct queue *queue, struct calibration calibration,
			      struct error *error);
/* The same without the checkpoint, which the caller writes. */
MUST_USE int store_label_member(struct store *store, unsigned device, struct queue *queue,
				struct calibration calibration, struct error *error);
MUST_USE int store_grow_member(struct store *store, unsigned device, uint64_t blocks, struct error *error);
/* Takes `checkpointing` itself. */
MUST_USE int store_set_calibration(struct store *store, unsigned device, struct calibration calibration);
/*
 * Durably raises the number of mirrors that the volume wants, if it is lower than `count`. That costs one checkpoint;
 * the mirror itself is built in the background. Takes `checkpointing` itself.
 */
MUST_USE int store_want_mirrors(struct store *store, unsigned count);

/*
 * These two enclose a change of the mirrors. Recovery reads the log only on the mirrors that the checkpoint names, so
 * no frame may be written while the mirrors differ from those. The first stops the log, and may sleep. The second
 * writes a checkpoint that starts a new epoch. Nothing between the two may sleep.
 */
void store_begin_mirror_change(struct store *store);
/*
 * Makes `device`, whose `runs` hold the tree, a mirror: in place of `leaving`, if that is still one. The duplicate goes
 * with the same checkpoint. SSDs get the lowest mirror numbers.
 */
void store_set_mirror(struct store *store, unsigned device, unsigned leaving, const struct bytes *runs);
void store_drop_mirror(struct store *store, unsigned device);		 /* not the last one */
struct member store_remove_member(struct store *store, unsigned device); /* and its mirror; for member_close */
MUST_USE int store_end_mirror_change(struct store *store);

/* Takes a missing member in again. The member is present afterwards even if this fails. */
MUST_USE int store_return_member(struct store *store, struct queue *queue, const struct label *label,
				 struct error *error);

/* Reads the slot of a present mirror, and says whether it holds what it should by now. */
bool store_slot_is_sound(const struct store *store, unsigned device, unsigned slot);

/*
 * Call before a member that was not open takes new data. Erases its anchors if blocks have been released since they
 * were written, as on an older copy of the disk. Returns whether it has a catalogue, and then sets `seconds` to the
 * anchor's. If erasing fails, the member fails.
 */
bool catalogue_validate(struct store *store, unsigned device, uint64_t *seconds);
