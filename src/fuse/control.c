/* The ioctls that carry the requests of the platterfs command, and a remount's options. */
#include "fuse/server.h"

#include <linux/capability.h>

bool control_is_ours(unsigned ioctl_command)
{
	return _IOC_TYPE(ioctl_command) == _IOC_TYPE(CTL_SEND) || flags_is_command(ioctl_command);
}

static void on_ioctl(fuse_req_t request, fuse_ino_t number, unsigned command, void *argument,
		     struct fuse_file_info *file, unsigned flags, const void *in, size_t in_bytes, size_t out_bytes)
{
	union {
		struct ctl_message control;
		struct remount_message remount;
	} *out = NULL;
	if (flags_is_command(command)) {
		flags_serve(request, number, command, in, in_bytes, out_bytes);
		return;
	}
	if (!control_is_ours(command) || out_bytes > sizeof *out) {
		fuse_reply_err(request, ENOTTY);
		return;
	}
	out = allocate(sizeof *out);
	struct call call;
	int result = call_begin(&call, request, number);
	call_learn_priority(&call);
	callers_check_capability(&call, CAP_SYS_ADMIN);
	call.caller.write_only = handle_of(file)->writing && !handle_of(file)->mappable;
	if (result == 0 && command == REMOUNT_COMMAND && in_bytes == sizeof out->remount)
		out->remount.result = settings_remount(&call, memcpy(&out->remount, in, in_bytes));
	else if (result == 0 && command == IS_MEMBER_COMMAND && in_bytes == sizeof(struct file_identity))
		result = devices_has_member(call.server, in) ? 0 : -ENXIO;
	else if (result == 0)
		result = ctl_ioctl(&call.server->host, &handle_of(file)->session, &call.caller, call.inode, command, in,
				   in_bytes, &out->control);
	if (call_end(&call, result))
		fuse_reply_ioctl(request, result, out, out_bytes);
	free(out);
}

void control_register(struct fuse_lowlevel_ops *operations)
{
	operations->ioctl = on_ioctl;
}
