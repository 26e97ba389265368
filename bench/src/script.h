/*
 * The Python scripts that belong to this program. One that is a workload sets itself up, says so with a JSON object,
 * and then does its work once for each line that it is sent, and answers with another. One runs at a time.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

char *script_path(const char *name); /* the caller frees it */

/* Returns once it is set up. `package` is NAME==VERSION on PyPI. The script ends with the program. */
void script_start(const char *package, const char *name, uint64_t size, char *const *paths, unsigned count);
json_t *script_run(void);
