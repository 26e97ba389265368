/* Who reads or writes, and which queue that earns. */
#pragma once

#include "meta/meta.h"

struct requester {
	uint32_t thread;
	enum io_class io_class; /* from ionice */
};

/* The class that the file's policy or else the requester's ionice dictates, or else `natural`. */
static inline enum queue_class requester_class(const struct requester *requester, const struct inode *inode,
					       enum queue_class natural)
{
	enum io_class chosen = inode->record.policy.io_class ? inode->record.policy.io_class : requester->io_class;
	return chosen == IO_CLASS_SHORT	 ? QUEUE_SHORT
	       : chosen == IO_CLASS_LONG ? QUEUE_LONG
	       : chosen == IO_CLASS_IDLE ? QUEUE_IDLE
					 : natural;
}
