/*
 * Former mirrors. A mirror that has been away comes back as a plain member, but its old zones still hold every node
 * that has not changed since, and that may be the only good copy of one. So its old checkpoint stays on the disk to say
 * where those zones are, readers fall back on them, and space/ gives none of their blocks away. That ends once the
 * resilver has checked the whole tree.
 */
#pragma once

#include "store/store.h"

/* Reads the member's slots, and notes its old zones if it is a former mirror. */
void former_mirror_load(struct store *store, unsigned device);
bool former_mirrors_exist(const struct store *store); /* among the members that work */
/* Erases their checkpoints, and forgets their zones. */
void former_mirrors_retire(struct store *store);
