/*
 * Searching a disk that has lost its start for the copies of its label and checkpoint. Nothing is written.
 *
 * Whatever is found may be left from an earlier volume, or be the contents of a file. So a label counts only in a block
 * that it names itself. And a member writes all of its own places, so a label is superseded if one of the places that
 * it claims holds another member's label or stamp.
 */
#pragma once

#include "format/format.h"
#include "sched/queue.h"

/*
 * -EMEDIUMTYPE if no label counts. -ENOTUNIQ, with a message, if it cannot tell which of several does. Unless `uuid` is
 * NULL, it decides that.
 */
MUST_USE int label_search(struct queue *queue, const uint8_t *uuid, struct label *label, struct error *error);
/* Reads the newest checkpoint in the member's backup areas, as slot_read does. */
MUST_USE int checkpoint_search(struct queue *queue, const struct label *label, struct checkpoint *checkpoint);
