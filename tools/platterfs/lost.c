/* platterfs device lost. The daemon knows the inodes, and a walk of the tree finds all their names. */
#include "device.h"
#include "files.h"
#include "output.h"

#include "base/text.h"

#include <stdio.h>

static struct setting_text key_of(uint64_t inode)
{
	return setting_print("%" PRIu64, inode);
}

/* Fills `losses` with the bytes of each inode that no working disk has. False after it has complained. */
static bool fetch_losses(struct client *client, json_t *losses)
{
	json_int_t from = 0;
	for (bool more = true; more;) {
		json_t *reply = client_call(client, "unsafe", json_pack("{s:I}", "from", from)), *file;
		size_t index;
		if (!reply)
			return false;
		json_array_foreach (field_list(reply, "files"), index, file)
			if (field_number(file, "lost_bytes"))
				json_object_set_new(losses, key_of(field_number(file, "inode")).text,
						    json_integer((json_int_t)field_number(file, "lost_bytes")));
		from = (json_int_t)field_number(reply, "next");
		more = field_true(reply, "more");
		json_decref(reply);
	}
	return true;
}

json_int_t count_lost_bytes(struct client *client)
{
	json_t *losses = json_object(), *bytes;
	const char *inode;
	json_int_t total = 0;
	bool known = fetch_losses(client, losses);
	json_object_foreach (losses, inode, bytes)
		total += json_integer_value(bytes);
	json_decref(losses);
	return known ? total : -1;
}

int run_lost(const struct invocation *invocation, struct client *client, const char *operand)
{
	json_t *losses = json_object(), *files = json_array();
	struct file_list list = {0};
	bool json = flag_given(invocation, "json"), known = fetch_losses(client, losses);
	if (known && json_object_size(losses))
		files_collect(&list, client->path);
	for (size_t index = 0; index < list.count; index++) {
		const struct found_file *file = &list.files[index];
		json_t *bytes = json_object_get(losses, key_of(file->inode).text);
		if (bytes && json) {
			json_t *row = json_pack("{s:I, s:O}", "inode", (json_int_t)file->inode, "lost_bytes", bytes);
			set_json_path(row, file->path);
			json_array_append_new(files, row);
		} else if (bytes) {
			print_path(file->path, flag_given(invocation, "null"));
		}
	}
	if (known && json)
		print_json(json_pack("{s:O}", "files", files));
	int status = known && !list.failed ? EXIT_SUCCESS : EXIT_FAILURE;
	files_free(&list);
	json_decref(files);
	json_decref(losses);
	return status;
}
