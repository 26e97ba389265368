/* Committing batches that are durable, so that the file's extents, checksums and size show them. */
#pragma once

#include "write/batch.h"

/*
 * Publishes the file's batches in order, as far as they are durable. With `early` they need only be written: the log
 * then flushes their data before it writes the transaction.
 */
MUST_USE int publish_file(struct writer *writer, struct file *file, bool early);
