/* The thread behind a read or write, and the scheduler's class for its I/O. */
#pragma once

#include "meta/meta.h"

struct requester {
	uint32_t thread;
	enum io_class io_class; /* from ionice */
	bool buffered;		/* the read fills the kernel's cache, so the thread need not be waiting for it */
	bool prefetched;	/* the read was declared beforehand, so nothing is guessed from it */
	/* If set, a slow read polls this, with the volume's lock dropped, and ends with -EINTR if it is true. */
	bool (*was_killed)(uint32_t thread);
};

static inline enum io_class requester_choice(const struct requester *requester, const struct inode *inode)
{
	return inode->record.policy.io_class ? inode->record.policy.io_class : requester->io_class;
}

/*
 * The class that the file's policy dictates, or else the requester's ionice, or else `natural`. Neither can raise work
 * to the short class here: short requests are served in order of arrival, so all others would wait for a whole window
 * or batch.
 */
static inline enum queue_class requester_class(const struct requester *requester, const struct inode *inode,
					       enum queue_class natural)
{
	enum io_class chosen = requester_choice(requester, inode);
	return chosen == IO_CLASS_LONG ? QUEUE_LONG : chosen == IO_CLASS_IDLE ? QUEUE_IDLE : natural;
}
