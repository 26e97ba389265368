/* What `stat` and `top` make of the replies to the request "stat". */
#pragma once

#include "client.h"

/* The report of `stat --json`, for the time between two replies. Without `before`, since the mount or the reset. */
json_t *stat_describe(const json_t *now, const json_t *before);
/* The item of the list whose number `key` is that of `item`; or NULL. */
json_t *matching_item(const json_t *list, const json_t *item, const char *key);
