/*
 * To touch a leaf is to have the next checkpoint rewrite it and the nodes above it, though no item changes. That moves
 * nodes out of zones that are to go, and packs neighbouring leaves into fewer nodes. A walk over the tree takes many
 * checkpoints, so that each is short and needs few free nodes. The caller holds `checkpointing`.
 */
#pragma once

#include "store/store.h"

/*
 * Touches the next nodes from the key `*cursor` on whose numbers are `from` or more, and moves the cursor behind them:
 * to KEY_LAST at the tree's end. Nodes that cannot be read stay as they are.
 */
void touch_nodes(struct store *store, uint32_t from, struct key *cursor);
void touch_for_repacking(struct store *store); /* the next leaves, if that is due */
