/* Formatting, mounting and unmounting. A mount opens every layer, and starts all the services of the volume. */
#pragma once

#include "fs/fs.h"

/* An empty volume whose root belongs to `owner`. Closes the disks. */
MUST_USE int fs_format(struct runtime *runtime, struct disk **disks, unsigned count,
		       const struct format_settings *settings, const struct caller *owner, struct error *error);
/* Recovers from a crash if need be. Takes over the disks, and closes them on failure. Read-only, it writes nothing. */
MUST_USE int fs_mount(struct runtime *runtime, struct disk **disks, unsigned count, const struct fs_options *options,
		      struct fs **fs, struct error *error);
/* Makes everything durable, closes the disks and frees `fs`, even if that fails. No call may be under way. */
int fs_unmount(struct fs *fs);
/* Takes new options while mounted, `read_only` included. */
MUST_USE int fs_retune(struct fs *fs, const struct fs_options *options, struct error *error);
/* Makes a dormant volume begin to write. If that fails it is read-only. The caller holds no mutex of the core. */
int fs_awaken(struct fs *fs, struct error *error);
void fs_drop_cache(struct fs *fs); /* drops all clean file data, and what readahead has learnt */
/* Gives absent devices up, as devices_give_up does, and makes a read-only volume writable for that. */
MUST_USE int fs_give_up(struct fs *fs, uint64_t devices, struct error *error);
