/* Reading the arguments of a request, and building its reply. */
#include "ctl/request.h"

#include "base/text.h"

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

static json_t *list_of(struct ctl_call *call, const char *name, json_type type)
{
	json_t *list = json_object_get(call->arguments, name), *item;
	size_t index;
	bool valid = json_is_array(list) && json_array_size(list) <= CTL_LIST_MAX;
	json_array_foreach (list, index, item)
		valid &= json_typeof(item) == type;
	if (!valid)
		error_set(&call->error, -EINVAL, "bad request: %s is not a list of at most %d", name, CTL_LIST_MAX);
	return valid ? list : NULL;
}

int ctl_inodes(struct ctl_call *call, uint64_t **numbers)
{
	json_t *list = list_of(call, "inodes", JSON_INTEGER), *item;
	size_t index;
	*numbers = allocate((json_array_size(list) + 1) * sizeof(**numbers));
	/* No inode has the number ID_MAX. */
	json_array_foreach (list, index, item)
		(*numbers)[index] = MIN((uint64_t)json_integer_value(item), ID_MAX);
	return list ? (int)json_array_size(list) : -EINVAL;
}

int ctl_reached_inodes(struct ctl_call *call, uint64_t **numbers)
{
	int count = ctl_inodes(call, numbers);
	for (int index = 0; index < count; index++)
		if (!ctl_reaches(call, (*numbers)[index]))
			(*numbers)[index] = ID_MAX;
	return count;
}

int ctl_settings(struct ctl_call *call, const char ***settings)
{
	json_t *list = list_of(call, "settings", JSON_STRING), *item;
	size_t index;
	*settings = allocate((json_array_size(list) + 1) * sizeof(**settings));
	json_array_foreach (list, index, item)
		(*settings)[index] = json_string_value(item);
	return list ? (int)json_array_size(list) : -EINVAL;
}

int ctl_reply(struct ctl_call *call, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	json_t *members = json_vpack_ex(NULL, 0, format, values);
	va_end(values);
	ASSERT(members);
	json_object_update_new(call->reply, members);
	return 0;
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
