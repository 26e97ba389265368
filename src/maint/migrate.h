/*
 * Moves files from disk to disk: all of one device, to remove it, or enough to make all devices about equally full.
 * It takes a device's files in the order of their place, and keeps each on one disk if one has room for it.
 */
#pragma once

#include "maint/job.h"

/* Marks the device to take no new data, or undoes that, durably. What it has stays, and so may its metadata. */
MUST_USE int device_set_draining(struct fs *fs, unsigned device, bool draining, struct error *error);

/*
 * The first step checks that the other devices have room, and closes this one to new data. Its files go to `heir` while
 * that has room, unless it is ANY_DEVICE. A job that is stopped opens the device again, but if some data cannot be
 * moved, the device is left draining.
 */
struct job *removal_start(struct fs *fs, unsigned device, unsigned heir);
/* Pinned, striped and never-defragment files stay. */
struct job *balance_start(struct fs *fs);
