/* The platterfs daemon behind the target. Jobs of many steps go through the `platterfs` command, found on PATH. */
#pragma once

#include "target.h"

#include <jansson.h>
#include <sys/types.h>

/* On any filesystem. They give NAN or 0, or do nothing, unless it is platterfs. */

bool daemon_serves(const char *directory);
void daemon_sync(void);
void daemon_drop_cache(void);
void daemon_untune(void); /* undoes every daemon_tune */
double daemon_cache_bytes(void);
double daemon_memory_bytes(const char *field); /* VmRSS or VmHWM */
double daemon_fragments(const char *path);
json_t *daemon_learned(void); /* what `platterfs learned` tells, or NULL */
pid_t daemon_process(void);   /* also 0 from another process namespace */
bool daemon_is_running(pid_t process);

/* On platterfs only */

struct meter daemon_meter(void);
json_t *daemon_head_offsets(void); /* for each disk, where its last command ended */
void daemon_tune(const char *key, const char *value);
void daemon_stripe(char *const *paths, unsigned count, uint64_t unit_bytes, uint64_t file_bytes);
void daemon_limit_preallocation(const char *path);
void daemon_defragment(const char *path);
