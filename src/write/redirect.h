/* Data that could not be written goes elsewhere: around a bad block, or to another disk if its own has failed. */
#pragma once

#include "write/batch.h"

/*
 * For a file's oldest batch, once it is written. Returns true if a part failed and is being written again. Otherwise
 * the `failed` count of each part is final.
 */
bool redirect_if_failed(struct batch *batch);
