/* Starting batches for the files that the policy chooses. An error fails the store, so callers may ignore it. */
#pragma once

#include "write/writer.h"

nanos submitter_step(struct service *service);
/* A pass over the dirty files. It starts all that they have, or else what the policy chooses. */
int submitter_pass(struct writer *writer, bool everything);
void submitter_write_behind(struct writer *writer, struct file *file); /* without waiting for a pass */
