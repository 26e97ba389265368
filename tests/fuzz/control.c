/* Control requests on the sample volume. The input is a byte that chooses file and caller, and a request a line. */
#include "fuzz.h"

#include "../unit/tamper.h"
#include "ctl/ctl.h"

#include <jansson.h>

enum { REQUESTS_MAX = 8 };

static void expect_reply(struct ctl_host *host, struct ctl_session **session, const struct caller *caller,
			 struct inode *inode)
{
	static struct ctl_message message;
	struct bytes reply = {0};
	do {
		EXPECT_OK(ctl_ioctl(host, session, caller, inode, CTL_RECEIVE, NULL, 0, &message));
		bytes_append(&reply, message.bytes, message.length);
	} while (message.more);
	json_t *parsed = json_loadb((const char *)reply.data, reply.length, 0, NULL);
	EXPECT(json_is_object(parsed));
	json_decref(parsed);
	bytes_free(&reply);
}

static void send_lines(struct ctl_host *host, const struct caller *caller, struct inode *inode, const uint8_t *data,
		       const uint8_t *end)
{
	static struct ctl_message message;
	struct ctl_session *session = NULL;
	for (unsigned count = 0; data < end && count < REQUESTS_MAX; count++) {
		const uint8_t *stop = memchr(data, '\n', (size_t)(end - data));
		stop = stop ? stop : end;
		message.length = (uint32_t)MIN((size_t)(stop - data), sizeof(message.bytes));
		memcpy(message.bytes, data, message.length);
		EXPECT_OK(ctl_ioctl(host, &session, caller, inode, CTL_SEND, &message, sizeof(message), NULL));
		expect_reply(host, &session, caller, inode);
		data = stop + (stop < end);
	}
	ctl_session_close(host, session);
}

/* These open the path that they are given, which here could be any file of the machine. */
static bool names_a_host_file(const uint8_t *data, size_t length)
{
	return memmem(data, length, "device_add", 10) || memmem(data, length, "trace", 5) ||
	       memmem(data, length, "\\u", 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	static const char *const paths[] = {"/", "a", "left", "many"};
	static struct machine *original;
	struct sample sample;
	if (!length || names_a_host_file(data, length))
		return 0;
	original = original ? original : sample_create((struct plan){.disks = 2}, &sample);
	struct machine *machine = machine_copy(original);
	struct inode *inode;
	machine_mount(machine);
	struct ctl_host host = {.fs = machine->fs};
	EXPECT_OK(path_find(machine, paths[data[0] % COUNT_OF(paths)], &inode));
	send_lines(&host, &(struct caller){.uid = data[0] & 4 ? 1000 : 0}, inode, data + 1, data + length);
	inode_put(&machine->fs->meta, inode);
	machine_unmount(machine);
	machine_stop(machine);
	return 0;
}
