/* Data that could not be written goes elsewhere: around a bad block, or to another disk if its own has failed. */
#pragma once

#include "write/batch.h"

/*
 * For a file's first batch once it is written, with `mapping` held. True if it failed and is on its way again.
 * Otherwise `failed` says whether all of it is on the disk.
 */
bool redirect_if_failed(struct batch *batch);
