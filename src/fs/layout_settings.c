#include "fs/layout_settings.h"

#include "base/nearest.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define READAHEAD_BYTES_MOST GIB
#define PREALLOCATION_BYTES_MOST GIB

static const char *const layout_words[] = {"contiguous", "striped", "together", NULL};
static const char *const zone_words[] = {"outer", "inner", NULL};
static const char *const class_words[] = {"auto", "short", "long", "idle", NULL};

static struct layout_text text_of(const char *text)
{
	struct layout_text out;
	snprintf(out.text, sizeof(out.text), "%s", text);
	return out;
}

static struct layout_text size_or_auto(bool given, uint32_t blocks)
{
	return text_of(given ? size_exact(blocks * BLOCK_BYTES).text : "auto");
}

static struct layout_text number_or_auto(bool given, unsigned number)
{
	struct layout_text out = {"auto"};
	if (given)
		snprintf(out.text, sizeof(out.text), "%u", number);
	return out;
}

static int parse_word(const char *value, const char *const *words, uint8_t *choice)
{
	for (uint8_t index = 0; words[index]; index++) {
		if (strcasecmp(value, words[index]) == 0) {
			*choice = index;
			return 0;
		}
	}
	return -EINVAL;
}

/* The parsers below return whether a value other than "auto" was given, or an error. */

static int parse_blocks(const char *value, uint64_t most_bytes, uint32_t *blocks, struct error *error)
{
	uint64_t bytes;
	int given = size_or_auto_parse(value, BLOCK_BYTES, &bytes, error);
	if (given < 0)
		return given;
	if (bytes > most_bytes)
		return error_set(error, -EINVAL, "the most is %s", size_exact(most_bytes).text);
	*blocks = (uint32_t)BLOCKS_IN(bytes);
	return given;
}

static int parse_number(const char *value, unsigned least, unsigned most, uint16_t *number, struct error *error)
{
	*number = 0;
	if (strcasecmp(value, "auto") == 0)
		return false;
	char *end;
	unsigned long parsed = strtoul(value, &end, 10);
	if (!isdigit((unsigned char)*value) || *end || parsed < least || parsed > most)
		return error_set(error, -EINVAL, "give auto or a number from %u to %u", least, most);
	*number = (uint16_t)parsed;
	return true;
}

static int set_layout(struct policy *policy, const char *value, struct error *error)
{
	return parse_word(value, layout_words, &policy->layout);
}

static struct layout_text show_layout(const struct policy *policy)
{
	return text_of(layout_words[policy->layout]);
}

static int set_unit(struct policy *policy, const char *value, struct error *error)
{
	int given = parse_blocks(value, STRIPE_UNIT_BLOCKS_MAX * BLOCK_BYTES, &policy->stripe_unit_blocks, error);
	return given == true && !policy->stripe_unit_blocks ? error_set(error, -EINVAL, "a unit cannot be empty")
							    : given;
}

static struct layout_text show_unit(const struct policy *policy)
{
	return size_or_auto(policy->stripe_unit_blocks, policy->stripe_unit_blocks);
}

static int set_width(struct policy *policy, const char *value, struct error *error)
{
	return parse_number(value, 2, GROUP_WIDTH_MAX, &policy->stripe_width, error);
}

static struct layout_text show_width(const struct policy *policy)
{
	return number_or_auto(policy->stripe_width, policy->stripe_width);
}

static int set_preallocation(struct policy *policy, const char *value, struct error *error)
{
	int given = parse_blocks(value, PREALLOCATION_BYTES_MOST, &policy->preallocation_blocks, error);
	policy->has_preallocation = given > 0;
	return given;
}

static struct layout_text show_preallocation(const struct policy *policy)
{
	return size_or_auto(policy->has_preallocation, policy->preallocation_blocks);
}

static int set_zone(struct policy *policy, const char *value, struct error *error)
{
	return parse_word(value, zone_words, &policy->tracks);
}

static struct layout_text show_zone(const struct policy *policy)
{
	return text_of(zone_words[policy->tracks]);
}

static int set_device(struct policy *policy, const char *value, struct error *error)
{
	int given = parse_number(value, 0, DEVICES_MAX - 1, &policy->device, error);
	policy->has_device = given > 0;
	return given;
}

static struct layout_text show_device(const struct policy *policy)
{
	return number_or_auto(policy->has_device, policy->device);
}

static int set_copies(struct policy *policy, const char *value, struct error *error)
{
	uint16_t copies;
	struct error ignored;
	if (parse_number(value, 1, COPIES_MAX, &copies, &ignored) != true)
		return -EINVAL;
	policy->more_copies = (uint8_t)(copies - 1);
	return true;
}

static struct layout_text show_copies(const struct policy *policy)
{
	return number_or_auto(true, policy_copies(policy));
}

static int set_readahead(struct policy *policy, const char *value, struct error *error)
{
	int given = parse_blocks(value, READAHEAD_BYTES_MOST, &policy->readahead_blocks, error);
	policy->has_readahead = given > 0;
	return given;
}

static struct layout_text show_readahead(const struct policy *policy)
{
	return size_or_auto(policy->has_readahead, policy->readahead_blocks);
}

static int set_class(struct policy *policy, const char *value, struct error *error)
{
	return parse_word(value, class_words, &policy->io_class);
}

static struct layout_text show_class(const struct policy *policy)
{
	return text_of(class_words[policy->io_class]);
}

static int set_never(struct policy *policy, const char *value, struct error *error)
{
	bool on = false;
	int result = switch_parse(value, &on, error);
	policy->never_defragment = on;
	return result;
}

static struct layout_text show_never(const struct policy *policy)
{
	return text_of(policy->never_defragment ? "on" : "off");
}

const struct layout_setting layout_settings[] = {
	{"layout", "contiguous|striped|together", "contiguous", "new files form stripe groups, or all share one disk",
	 set_layout, show_layout},
	{"stripe_unit", "auto|SIZE", "auto", "how much of each member lies in one piece", set_unit, show_unit},
	{"stripe_width", "auto|NUMBER", "auto", "how many new files of a directory form one group", set_width,
	 show_width},
	{"preallocation", "auto|SIZE", "auto", "room kept ahead of a growing file", set_preallocation,
	 show_preallocation},
	{"zone", "outer|inner", "outer", "the fast or the slow end of the disk", set_zone, show_zone},
	{"device", "auto|NUMBER", "auto", "the disk that holds the data", set_device, show_device},
	{"readahead", "auto|SIZE", "auto", "the daemon's readahead window", set_readahead, show_readahead},
	{"io_class", "auto|short|long|idle", "auto", "the queue for the file's requests", set_class, show_class},
	{"never_defragment", "on|off", "off", "the defragmenter leaves the file where it is", set_never, show_never},
	{"copies", "1|2|3", "1", "on how many disks the data lies", set_copies, show_copies},
	{NULL},
};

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
	for (char *dash; (dash = strchr(name, '-'));)
		*dash = '_';
	for (const struct layout_setting *setting = layout_settings; setting->name; setting++)
		if (strcasecmp(setting->name, name) == 0)
			return setting;
	return NULL;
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
	const struct layout_setting *setting = layout_setting_named(assignment, (size_t)(equals - assignment));
	if (!setting)
		return refuse_name(assignment, error);
	char value[LAYOUT_WORD_BYTES];
	struct error cause;
	error_set(&cause, 0, "give %s=%s", setting->name, setting->values);
	if (!*equals || !layout_copy_word(value, equals + 1, strlen(equals + 1)) ||
	    setting->set(policy, value, &cause) < 0)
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
