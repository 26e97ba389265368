/* What was read and written lately: the ring of visits, and the table of the busiest files. */
#pragma once

#include "data/data.h"

void traffic_read(struct data *data, uint64_t inode, uint32_t thread, uint64_t offset, uint64_t bytes);
void traffic_written(struct data *data, uint64_t inode, uint64_t bytes);
