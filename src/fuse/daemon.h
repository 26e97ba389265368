/* The daemon: one volume, served to the kernel through FUSE. */
#pragma once

#include "fs/options.h"

/*
 * Mounts the volume and serves it until it is unmounted, or until SIGTERM, SIGINT or SIGHUP. Calls `ready` once the
 * mount is usable. The process must have no other thread, and runs one daemon in its life.
 */
MUST_USE int daemon_run(const char *source, const char *mount_point, const struct mount_options *options,
			void (*ready)(void), struct error *error);

/*
 * Whether the block device is a member of the pool that is mounted there, but not the one that the kernel lists. Then
 * mount -a takes the pool for unmounted, since LABEL= can lead to any member.
 */
bool daemon_serves_by_another_name(const char *mount_point, const char *source);

/* Gives new options, as after -o, to the daemon of that mount and to the kernel. */
MUST_USE int daemon_remount(const char *mount_point, const char *option_list, bool sloppy, struct error *error);
