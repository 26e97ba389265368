#include "base/base.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* The file holds a number of bytes, or "max". */
static uint64_t limit_in(const char *cgroups, const char *group, const char *name)
{
	char path[2 * PATH_MAX], text[32] = "";
	(void)snprintf(path, sizeof path, "%s%s/%s", cgroups, group, name);
	FILE *file = fopen(path, "re");
	if (!file)
		return UINT64_MAX;
	uint64_t bytes = fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
	(void)fclose(file);
	return bytes ? bytes : UINT64_MAX;
}

uint64_t memory_limit_under(const char *membership, const char *cgroups)
{
	uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	char line[PATH_MAX];
	FILE *file = fopen(membership, "re");
	while (file && fgets(line, sizeof line, file)) {
		if (strncmp(line, "0::/", 4) != 0)
			continue;
		/* The limits of the process's group and of every group above it apply. */
		for (char *group = line + 3, *end = strchrnul(group, '\n'); end; end = strrchr(group, '/')) {
			*end = '\0';
			uint64_t hard = limit_in(cgroups, group, "memory.max"),
				 soft = limit_in(cgroups, group, "memory.high");
			bytes = MIN(bytes, MIN(hard, soft));
		}
	}
	if (file)
		(void)fclose(file);
	return bytes;
}
