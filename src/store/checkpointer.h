/* When the store writes a checkpoint by itself. */
#pragma once

#include "store/store.h"

bool checkpoint_due(const struct store *store);
bool checkpoint_overdue(const struct store *store); /* new work should wait for it */
