#include "pool/describe.h"

#include "base/text.h"

#include <stdio.h>
#include <uuid/uuid.h>

/* `words` followed by the escaped value, or nothing if the value is empty. */
static struct member_text clause(const char *words, const char *value)
{
	struct member_text shown;
	char *escaped = name_escape(value);
	(void)snprintf(shown.text, sizeof(shown.text), "%s%s", *value ? words : "", escaped);
	free(escaped);
	return shown;
}

struct member_text pool_describe(const struct pool *pool, unsigned device)
{
	const struct member_record *record = pool_member_record(pool, device);
	const char *name = pool_device_name(pool, device);
	struct member_text shown, serial = clause(", serial ", record->serial);
	if (name)
		(void)snprintf(shown.text, sizeof(shown.text), "%.256s (device %u%.80s)", name, device, serial.text);
	else
		(void)snprintf(shown.text, sizeof(shown.text), "device %u (not here%.256s%.80s)", device,
			       clause(", last seen as ", record->path).text, serial.text);
	return shown;
}

struct member_text pool_describe_missing(const struct pool *pool, unsigned device)
{
	const struct member_record *record = pool_member_record(pool, device);
	struct member_text shown;
	char uuid[UUID_STR_LEN];
	uuid_unparse_lower(record->member, uuid);
	enum member_defect defect = pool->members[device].defect;
	char *path = name_escape(record->path);
	if (defect)
		(void)snprintf(shown.text, sizeof(shown.text), "%.240s is %s (device %u%.80s)", path,
			       defect == DEFECT_OUTDATED ? "an outdated copy" : "read-only", device,
			       clause(", serial ", record->serial).text);
	else
		(void)snprintf(shown.text, sizeof(shown.text), "device %u (%s) is %s%.240s%.80s", device, uuid,
			       record->flags & MEMBER_OFFLINE ? "offline" : "missing",
			       clause(", last seen as ", record->path).text, clause(", serial ", record->serial).text);
	free(path);
	return shown;
}
