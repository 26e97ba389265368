#include "fs/layout_settings.h"

#include "base/nearest.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#define AT(field) offsetof(struct policy, field)
#define FIELD(type, policy, offset) (*(type *)(void *)((char *)(policy) + (offset)))

/* The order is part of the format: see INODE_GIVEN_FIRST. */
const struct layout_setting layout_settings[] = {
	{"layout", "contiguous|striped|together", "new files form stripe groups, or all share one disk", SETTING_CHOICE,
	 AT(layout)},
	{"stripe_unit", "auto|SIZE", "how much of each member lies in one piece", SETTING_SIZE, AT(stripe_unit_blocks),
	 BLOCK_BYTES, STRIPE_UNIT_BLOCKS_MAX *BLOCK_BYTES},
	{"stripe_width", "auto|NUMBER", "how many new files of a directory form one group", SETTING_NUMBER,
	 AT(stripe_width), 2, GROUP_WIDTH_MAX},
	{"preallocation", "auto|SIZE", "room kept ahead of a growing file", SETTING_SIZE, AT(preallocation_blocks), 0,
	 GIB, AT(has_preallocation)},
	{"zone", "outer|inner", "the fast or the slow end of the disk", SETTING_CHOICE, AT(tracks)},
	{"device", "auto|NUMBER", "the disk that holds the data", SETTING_NUMBER, AT(device), 0, DEVICES_MAX - 1,
	 AT(has_device)},
	{"readahead", "auto|SIZE", "the daemon's readahead window", SETTING_SIZE, AT(readahead_blocks), 0, GIB,
	 AT(has_readahead)},
	{"io_class", "auto|short|long|idle", "the queue for the file's requests", SETTING_CHOICE, AT(io_class)},
	{"never_defragment", "off|on", "the defragmenter leaves the file where it is", SETTING_SWITCH,
	 AT(never_defragment)},
	{"copies", "1|2|3", "on how many disks the data lies", SETTING_CHOICE, AT(more_copies)},
	{"keep", "off|TIME", "how long what is deleted or truncated can be brought back", SETTING_TIME,
	 AT(keep_seconds)},
	{NULL},
};

struct setting_text layout_show(const struct layout_setting *setting, const struct policy *policy)
{
	if (setting->kind == SETTING_CHOICE || setting->kind == SETTING_SWITCH)
		return choice_show(setting->values, FIELD(const uint8_t, policy, setting->offset));
	if (setting->kind == SETTING_TIME) {
		uint32_t seconds = FIELD(const uint32_t, policy, setting->offset);
		return seconds ? duration_exact(seconds) : setting_print("off");
	}
	bool size = setting->kind == SETTING_SIZE;
	uint32_t value =
		size ? FIELD(const uint32_t, policy, setting->offset) : FIELD(const uint16_t, policy, setting->offset);
	if (!(setting->least ? value : FIELD(const uint8_t, policy, setting->given_offset)))
		return setting_print("auto");
	return size ? setting_print("%s", size_exact(value * BLOCK_BYTES).text) : setting_print("%u", value);
}

/* This and set_number return 1 for a value, 0 for "auto", or an error. */
static int set_size(const struct layout_setting *setting, struct policy *policy, const char *value, struct error *error)
{
	uint64_t bytes;
	int given = size_or_auto_parse(value, BLOCK_BYTES, &bytes, error);
	if (given > 0 && bytes > setting->most)
		return error_set(error, -EINVAL, "the most is %s", size_exact(setting->most).text);
	if (given > 0 && bytes < setting->least)
		return error_set(error, -EINVAL, "it cannot be empty");
	FIELD(uint32_t, policy, setting->offset) = (uint32_t)BLOCKS_IN(bytes);
	return given;
}

static int set_number(const struct layout_setting *setting, struct policy *policy, const char *value,
		      struct error *error)
{
	char *end;
	unsigned long number = strtoul(value, &end, 10);
	bool given = strcasecmp(value, "auto") != 0;
	if (given && (!isdigit((unsigned char)*value) || *end || number < setting->least || number > setting->most))
		return error_set(error, -EINVAL, "give auto or a number from %" PRIu64 " to %" PRIu64, setting->least,
				 setting->most);
	FIELD(uint16_t, policy, setting->offset) = (uint16_t)number;
	return given;
}

/* Someone who types 7 means days more likely than seconds. */
int keep_parse(const char *text, uint32_t *seconds, struct error *error)
{
	bool on = true;
	double given = 0;
	struct error ignored;
	if (switch_parse(text, &on, &ignored) == 0 && !on) {
		*seconds = 0;
		return 0;
	}
	bool has_unit = text[strspn(text, " \t0123456789.")] != 0;
	if (!has_unit || duration_parse(text, &given, &ignored) < 0)
		return error_set(error, -EINVAL, "give off, or a time with its unit, such as 12h, 7d or 2w");
	if (given > KEEP_SECONDS_MAX)
		return error_set(error, -EINVAL, "the most is %s", duration_exact(KEEP_SECONDS_MAX).text);
	*seconds = (uint32_t)ceil(given);
	return 0;
}

static int set_value(const struct layout_setting *setting, struct policy *policy, const char *value,
		     struct error *error)
{
	if (setting->kind == SETTING_TIME)
		return keep_parse(value, &FIELD(uint32_t, policy, setting->offset), error);
	if (setting->kind == SETTING_SIZE || setting->kind == SETTING_NUMBER) {
		int given = (setting->kind == SETTING_SIZE ? set_size : set_number)(setting, policy, value, error);
		if (!setting->least)
			FIELD(uint8_t, policy, setting->given_offset) = given > 0;
		return given;
	}
	bool on;
	int index = choice_parse(setting->values, value);
	if (setting->kind == SETTING_SWITCH && switch_parse(value, &on, error) == 0)
		index = on;
	FIELD(uint8_t, policy, setting->offset) = (uint8_t)MAX(index, 0);
	return index;
}

bool layout_copy_word(char word[LAYOUT_WORD_BYTES], const char *text, size_t length)
{
	for (; length && isspace((unsigned char)*text); length--)
		text++;
	while (length && (isspace((unsigned char)text[length - 1]) || !text[length - 1]))
		length--;
	if (length >= LAYOUT_WORD_BYTES || memchr(text, 0, length))
		return false;
	memcpy(word, text, length);
	word[length] = 0;
	return true;
}

const struct layout_setting *layout_setting_named(const char *text, size_t length)
{
	char name[LAYOUT_WORD_BYTES];
	if (!layout_copy_word(name, text, length))
		return NULL;
	for (const struct layout_setting *setting = layout_settings; setting->name; setting++)
		if (setting_is_named(setting->name, name))
			return setting;
	return NULL;
}

const struct layout_setting *layout_setting_of(const char *assignment)
{
	return layout_setting_named(assignment, strcspn(assignment, "="));
}

static int refuse_name(const char *assignment, struct error *error)
{
	char *text = name_escape(assignment);
	text[strcspn(text, "=")] = 0;
	struct nearest nearest = {text};
	for (const struct layout_setting *setting = layout_settings; setting->name; setting++)
		nearest_consider(&nearest, setting->name);
	error_set(error, -EINVAL, "'%.100s' is not the name of a setting%s; platterfs layout --help lists them", text,
		  nearest.hint);
	free(text);
	return -EINVAL;
}

static int assign(struct policy *policy, const char *assignment, struct error *error)
{
	const char *equals = strchrnul(assignment, '=');
	const struct layout_setting *setting = layout_setting_of(assignment);
	if (!setting)
		return refuse_name(assignment, error);
	char value[LAYOUT_WORD_BYTES];
	struct error cause;
	error_set(&cause, 0, "give %s=%s", setting->name, setting->values);
	if (!*equals || !layout_copy_word(value, equals + 1, strlen(equals + 1)) ||
	    set_value(setting, policy, value, &cause) < 0)
		return error_set(error, -EINVAL, "bad value for %s: %s", setting->name, cause.text);
	return 0;
}

int layout_assign(struct policy *policy, const char *const *assignments, size_t count, struct error *error)
{
	int result = 0;
	for (size_t index = 0; result == 0 && index < count; index++)
		result = assign(policy, assignments[index], error);
	return result;
}
