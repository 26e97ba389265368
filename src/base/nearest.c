#include "base/nearest.h"

#include "base/text.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <strings.h>

enum { WORD_MAX = 40 };

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed, or swapped with the next. */
static unsigned edit_distance(const char *a, const char *b)
{
	unsigned costs[WORD_MAX + 1][WORD_MAX + 1], cost = 0;
	for (unsigned i = 0; i <= strlen(a); i++) {
		for (unsigned j = 0; j <= strlen(b); j++) {
			cost = i + j;
			if (i && j)
				cost = MIN(MIN(costs[i - 1][j], costs[i][j - 1]) + 1,
					   costs[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
				cost = MIN(cost, costs[i - 2][j - 2] + 1);
			costs[i][j] = cost;
		}
	}
	return cost;
}

void nearest_consider(struct nearest *nearest, const char *name)
{
	const char *typed = nearest->typed;
	if (strlen(typed) > WORD_MAX || strlen(name) > WORD_MAX)
		return;
	unsigned distance = edit_distance(typed, name);
	size_t common = MIN(strlen(typed), strlen(name)), dashes = strspn(name, "-");
	/* Allow one typo in three letters, or one word as a prefix of the other ("defrag", "defragment"). */
	bool near = 3 * (size_t)distance + dashes <= MAX(strlen(typed), strlen(name)) ||
		    (common >= 3 + dashes && strncasecmp(typed, name, common) == 0);
	if (!near || (*nearest->hint && distance >= nearest->distance))
		return;
	nearest->distance = distance;
	snprintf(nearest->hint, sizeof nearest->hint, " (did you mean '%s'?)", name);
}

struct error flag_problem(int found, char *const *words, const struct option *flags)
{
	struct error error;
	char *word = name_escape(words[optind - 1]), *letter = name_escape((char[]){'-', (char)optopt, 0});
	word[strcspn(word, "=")] = 0;
	struct nearest nearest = {word};
	bool known = false;
	for (; flags->name; flags++) {
		char name[WORD_MAX];
		snprintf(name, sizeof name, "--%s", flags->name);
		nearest_consider(&nearest, name);
		known |= optopt == flags->val && strncmp(name, word, strlen(word)) == 0;
	}
	if (found == ':')
		error_set(&error, 0, "a value must follow '%.64s'", word);
	else if (known)
		error_set(&error, 0, "'%.64s' takes no value", word);
	else
		error_set(&error, 0, "unknown option '%.64s'%s", optopt ? letter : word, optopt ? "" : nearest.hint);
	free(word);
	free(letter);
	return error;
}
