/*
 * When a checkpoint is due, and when writers must wait for it. Four things limit what one checkpoint may have to do:
 * the memtable's memory, the log, the time that the merge takes, and the free nodes that it needs. Nothing here sleeps.
 */
#pragma once

#include "store/store.h"

bool checkpoint_due(const struct store *store);
bool checkpoint_overdue(const struct store *store);

/* Whether few nodes are free, and packing the leaves more tightly would free some. */
bool repacking_due(const struct store *store);
bool repacking_overdue(const struct store *store);
/* Whether the next checkpoint should rewrite no more nodes than `touches` has already. */
bool touches_suffice(const struct store *store);
