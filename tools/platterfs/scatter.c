#include "scatter.h"
#include "command.h"

enum { FILES_PER_STRETCH = 4096 };

struct stretch {
	struct link link;
	struct volume *volume;
	json_t *inodes;
};

static void survey_stretch(struct scattering *found, struct file_list *list, struct volume *volume, json_t *inodes)
{
	json_t *reply = client_call(&volume->client, "scatter", json_pack("{s:O}", "inodes", inodes));
	list->failed |= !reply;
	if (field_true(reply, "needs_repair")) {
		struct stretch *stretch = allocate(sizeof(*stretch));
		*stretch = (struct stretch){.volume = volume, .inodes = json_incref(inodes)};
		list_append(&found->stretches, &stretch->link);
		found->files += field_number(reply, "files");
		found->bytes += field_number(reply, "bytes");
		found->read_seconds += field_real(reply, "read_seconds");
		found->packed_read_seconds += field_real(reply, "packed_read_seconds");
	}
	json_decref(reply);
}

void scattering_find(struct scattering *found, struct file_list *list)
{
	for (size_t next = 0; next < list->count && !interrupted();) {
		struct volume *volume = list->files[next].volume;
		json_t *inodes = json_array();
		for (; next < list->count && list->files[next].volume == volume &&
		       json_array_size(inodes) < FILES_PER_STRETCH;
		     next++) {
			const struct found_file *file = &list->files[next];
			if (file->surveyed && !file->named && !file->repeat)
				json_array_append_new(inodes, json_integer((json_int_t)file->inode));
		}
		if (json_array_size(inodes) > 1)
			survey_stretch(found, list, volume, inodes);
		json_decref(inodes);
	}
}

void scattering_repair(const struct scattering *found, struct moves *moves)
{
	moves->total_bytes += found->bytes;
	LIST_EACH (struct stretch, stretch, &found->stretches, link)
		moves_run(moves, &stretch->volume->client, "pack_start", json_pack("{s:O}", "inodes", stretch->inodes));
}

json_t *scattering_describe(const struct scattering *found)
{
	return json_pack("{s:I, s:I, s:f, s:f}", "files", (json_int_t)found->files, "allocated",
			 (json_int_t)found->bytes, "read_seconds", found->read_seconds, "repaired_read_seconds",
			 found->packed_read_seconds);
}

void scattering_free(struct scattering *found)
{
	for (struct stretch *first; (first = HOLDER(list_pop(&found->stretches), struct stretch, link)); free(first))
		json_decref(first->inodes);
}
