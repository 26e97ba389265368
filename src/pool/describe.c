#include "pool/describe.h"

#include "base/text.h"

#include <stdio.h>

struct member_text pool_describe(const struct pool *pool, unsigned device)
{
	const struct member_record *record = pool_member_record(pool, device);
	const char *name = pool_device_name(pool, device), *joint = *record->serial ? ", serial " : "";
	char *path = name_escape(record->path), *serial = name_escape(record->serial);
	struct member_text shown;
	if (name)
		(void)snprintf(shown.text, sizeof(shown.text), "%.256s (device %u%s%.64s)", name, device, joint,
			       serial);
	else if (*path)
		(void)snprintf(shown.text, sizeof(shown.text), "device %u (last seen as %.256s%s%.64s)", device, path,
			       joint, serial);
	else
		(void)snprintf(shown.text, sizeof(shown.text), "device %u", device);
	free(path);
	free(serial);
	return shown;
}
