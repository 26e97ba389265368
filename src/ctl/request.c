/* Reading the arguments of a request, and building its reply. */
#include "ctl/request.h"

#include "base/text.h"
#include "learn/suggest.h"

#include <stdarg.h>

int ctl_unpack(struct ctl_call *call, const char *format, ...)
{
	json_error_t problem;
	va_list values;
	va_start(values, format);
	int result = json_vunpack_ex(call->arguments, &problem, 0, format, values);
	va_end(values);
	return result ? error_set(&call->error, -EINVAL, "bad request: %s", problem.text) : 0;
}

int ctl_number(struct ctl_call *call, const char *name, uint64_t most, uint64_t *value)
{
	json_t *given = json_object_get(call->arguments, name);
	if (!given)
		return 0;
	if (!json_is_integer(given) || json_integer_value(given) < 0 || (uint64_t)json_integer_value(given) > most)
		return error_set(&call->error, -EINVAL, "%s must be a whole number from 0 to %" PRIu64, name, most);
	*value = (uint64_t)json_integer_value(given);
	return 0;
}

int ctl_device(struct ctl_call *call, unsigned *device)
{
	uint64_t number = DEVICES_MAX;
	int result = ctl_number(call, "device", DEVICES_MAX - 1, &number);
	*device = (unsigned)number;
	if (result == 0 && !pool_queue(call->fs->pool, *device))
		return error_set(&call->error, -ENODEV, "the volume has no device %u, or it is missing", *device);
	return result;
}

static void add_members(json_t *object, const char *format, va_list values)
{
	json_t *members = json_vpack_ex(NULL, 0, format, values);
	ASSERT(members);
	json_object_update_new(object, members);
}

json_t *ctl_add(json_t *object, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	add_members(object, format, values);
	va_end(values);
	return object;
}

int ctl_reply(struct ctl_call *call, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	add_members(call->reply, format, values);
	va_end(values);
	return 0;
}

json_t *ctl_add_times(json_t *object, const struct read_times *times)
{
	return ctl_add(object, "{s:f, s:f, s:f, s:f}", "together_seconds", to_seconds(times->together_now),
		       "together_seconds_after", to_seconds(times->together_after), "alone_seconds",
		       to_seconds(times->alone_now), "alone_seconds_after", to_seconds(times->alone_after));
}

json_t *ctl_numbers(const uint64_t *numbers, size_t count)
{
	json_t *list = json_array();
	for (size_t index = 0; index < count; index++)
		json_array_append_new(list, json_integer((json_int_t)numbers[index]));
	return list;
}

json_t *ctl_name(const char *name)
{
	char *text = name_escape(name);
	json_t *string = json_string(text);
	free(text);
	return string;
}

json_t *ctl_error_text(int result, const struct error *error)
{
	json_t *text = json_string(error->text[0] ? error->text : strerror(-result));
	return text ? text : ctl_name(error->text);
}
