/*
 * The jobs that move files from disk to disk: all files of one device, to remove it, or enough to make all devices
 * about equally full. They take a device's files in disk order, and keep each file on one disk if a disk has room.
 */
#pragma once

#include "maint/job.h"

/*
 * The first step checks that the other devices have room, and closes this one to new data. Its files go to `successor`
 * while that has room, unless it is ANY_DEVICE. A job that is stopped opens the device again, but if some data cannot
 * be moved, the device is left draining. If the other devices fill up meanwhile, the job waits for room.
 * With a successor, blocks that are bad in every copy are given up (forfeit.h).
 */
struct job *removal_start(struct fs *fs, unsigned device, unsigned successor);
bool removal_leaves_unerased(const struct job *job); /* since blocks were given up, by this job or an earlier one */
/* Pinned, striped and never-defragment files stay. It ends with the leveller, which may split a file. */
struct job *balance_start(struct fs *fs);
