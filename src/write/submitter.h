/* Starting batches for the files that the policy chooses. An error fails the store, so callers may ignore it. */
#pragma once

#include "write/writer.h"

/* What a pass over the dirty files starts: what the policy chooses, all but the `postponed` files, or all. */
enum pass { PASS_CHOSEN, PASS_UNPOSTPONED, PASS_ALL };

nanos submitter_step(struct service *service);
int submitter_pass(struct writer *writer, enum pass pass);
void submitter_write_behind(struct writer *writer, struct file *file); /* without waiting for a pass */
