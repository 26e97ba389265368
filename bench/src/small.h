/* Many small files in folders, as in a source tree. */
#pragma once

#include "workload.h"

enum { FILES_PER_FOLDER = 100 };

struct files small_files_make(unsigned count); /* does not sync */
void small_file_read(const struct files *files, unsigned number);
