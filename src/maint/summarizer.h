/*
 * The service that gives summaries to the files that lack them: those written before format version 3, and those whose
 * summaries fsck removed. It computes them from the fine checksums, and reads no file data.
 */
#pragma once

#include "fs/fs.h"

void summarizer_start(struct fs *fs);
void summarizer_stop(struct fs *fs);
