#include "small.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { SMALL_BYTES_MAX = 32 * 1024 };

static uint64_t size_of(unsigned number)
{
	uint64_t random = number;
	return 1 + random_below(&random, SMALL_BYTES_MAX >> random_below(&random, 5));
}

struct files small_files_make(unsigned count)
{
	struct files files = files_name("", count, 0);
	for (unsigned i = 0; i < count; i++) {
		char *folder = text_of("%s/folder%u", target.workspace, i / FILES_PER_FOLDER);
		if (i % FILES_PER_FOLDER == 0 && mkdir(folder, 0755))
			fail_system("create", folder);
		free(files.paths[i]);
		files.paths[i] = text_of("%s/file%u", folder, i);
		free(folder);
		struct handle handle = handle_open(&files, i, O_WRONLY | O_CREAT);
		handle_write(&handle, 0, size_of(i));
		handle_close(&handle);
	}
	return files;
}

void small_file_read(const struct files *files, unsigned number)
{
	static char buffer[SMALL_BYTES_MAX];
	struct handle handle = handle_open(files, number, O_RDONLY);
	handle_read(&handle, buffer, 0, size_of(number));
	handle_close(&handle);
}
