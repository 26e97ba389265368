/* The ioctls of lsattr and chattr. The kernel uses both forms, whichever a program asks for. */
#include "fs/protection.h"
#include "fuse/server.h"

#include <linux/capability.h>
#include <linux/fs.h>

/* The arguments of both forms start with 32 bits of flags. We support none of the other fields. */
static const struct form {
	unsigned get, set;
	uint32_t immutable, append_only;
} forms[] = {
	{FS_IOC_GETFLAGS, FS_IOC_SETFLAGS, FS_IMMUTABLE_FL, FS_APPEND_FL},
	{FS_IOC_FSGETXATTR, FS_IOC_FSSETXATTR, FS_XFLAG_IMMUTABLE, FS_XFLAG_APPEND},
};

static const struct form *form_of(unsigned command)
{
	for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++)
		if (command == form->get || command == form->set)
			return form;
	return NULL;
}

bool flags_is_command(unsigned command)
{
	return form_of(command);
}

bool flags_is_change(unsigned command)
{
	return form_of(command) && form_of(command)->set == command;
}

static int set_flags(struct call *call, const struct form *form, const struct fsxattr *given)
{
	if (given->fsx_xflags & ~(form->immutable | form->append_only) || given->fsx_extsize || given->fsx_projid ||
	    given->fsx_cowextsize)
		return -EOPNOTSUPP;
	uint32_t flags = (given->fsx_xflags & form->immutable ? INODE_IMMUTABLE : 0U) |
			 (given->fsx_xflags & form->append_only ? INODE_APPEND_ONLY : 0U);
	callers_check_capability(call, CAP_LINUX_IMMUTABLE);
	/* Stores into a mapping that came before the flag must reach us while the file can still be written. */
	if (caller_is_root(&call->caller) && flags & ~call->inode->record.flags &&
	    flush_mapped_pages(call->server, call->inode) < 0)
		return -EBUSY;
	return protection_set(call->fs, &call->caller, call->inode, flags);
}

void flags_serve(fuse_req_t request, fuse_ino_t number, unsigned command, const void *in, size_t in_bytes,
		 size_t out_bytes)
{
	const struct form *form = form_of(command);
	struct fsxattr attributes = {0};
	struct call call;
	int result = call_begin(&call, request, number);
	if (result == 0 && command == form->get) {
		attributes.fsx_xflags = (call.inode->record.flags & INODE_IMMUTABLE ? form->immutable : 0) |
					(call.inode->record.flags & INODE_APPEND_ONLY ? form->append_only : 0);
	} else if (result == 0 && in_bytes < sizeof attributes.fsx_xflags) {
		result = -EINVAL;
	} else if (result == 0) {
		memcpy(&attributes, in,
		       MIN(in_bytes, command == FS_IOC_SETFLAGS ? sizeof(uint32_t) : sizeof attributes));
		result = set_flags(&call, form, &attributes);
		server_invalidate_attributes(call.server, number);
	}
	if (call_end(&call, result))
		fuse_reply_ioctl(request, 0, &attributes, MIN(out_bytes, sizeof attributes));
}
