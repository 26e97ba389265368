/* Who reads or writes, and which queue that earns. */
#pragma once

#include "meta/meta.h"

struct requester {
	uint32_t thread;
	enum io_class io_class; /* from ionice */
	/* If set, a read that takes long asks this now and then, without the lock, and may end with -EINTR. */
	bool (*was_killed)(uint32_t thread);
};

static inline enum io_class requester_choice(const struct requester *requester, const struct inode *inode)
{
	return inode->record.policy.io_class ? inode->record.policy.io_class : requester->io_class;
}

/*
 * The class that the file's policy or else the requester's ionice dictates, or else `natural`. Neither can make work
 * short here: short requests go in the order of their arrival, so everybody's would wait for all of a window or batch.
 */
static inline enum queue_class requester_class(const struct requester *requester, const struct inode *inode,
					       enum queue_class natural)
{
	enum io_class chosen = requester_choice(requester, inode);
	return chosen == IO_CLASS_LONG ? QUEUE_LONG : chosen == IO_CLASS_IDLE ? QUEUE_IDLE : natural;
}
