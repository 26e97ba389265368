/* Findings are reported at the end, when each file's path is known, and whether the repair was written. */
#include "base/text.h"
#include "check/checker.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#define PROBLEM_ROW(symbol, name, needs_consent, complaint, repair) {name, needs_consent, complaint, repair},
const struct problem_row problem_rows[PROBLEM_COUNT] = {PROBLEMS(PROBLEM_ROW)};

struct finding {
	uint64_t inode;
	enum problem problem;
	char detail[VALUE_MAX - 2 * sizeof(uint64_t)]; /* stored only up to its end */
};

void found(struct checker *checker, enum problem problem, uint64_t inode, const char *format, ...)
{
	/* An adoption leaves out disks, and the records that follow from that are no news. */
	if (checker->store.view && (!problem_rows[problem].needs_consent || problem == PROBLEM_EXTENT_OUTSIDE ||
				    problem == PROBLEM_ITEM_STRAY))
		return;
	struct finding finding = {inode, problem};
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(finding.detail, sizeof(finding.detail), format, arguments);
	va_end(arguments);
	table_put(&checker->findings, (struct key){checker->findings.changes}, &finding,
		  offsetof(struct finding, detail) + strlen(finding.detail) + 1);
	checker->needs_consent |= problem_rows[problem].needs_consent;
}

const char *path_of(struct checker *checker, uint64_t number, char buffer[PATH_MAX])
{
	char *path = buffer + PATH_MAX - 1;
	*path = '\0';
	while (number != ROOT_INODE) {
		struct hard_link link;
		struct entry_record entry;
		if (!link_first(checker, number, &link) || !entry_find(checker, link.directory, link.cookie, &entry))
			return NULL;
		size_t length = strlen(entry.name);
		if (length >= (size_t)(path - buffer))
			return NULL;
		path -= length;
		memcpy(path, entry.name, length);
		*--path = '/';
		number = link.directory;
	}
	return *path ? path : "/";
}

static char *describe(struct checker *checker, const struct finding *finding, bool repaired)
{
	const struct problem_row *row = &problem_rows[finding->problem];
	char buffer[PATH_MAX], *subject = NULL, *line;
	const char *path = path_of(checker, finding->inode, buffer);
	if (path)
		ASSERT(asprintf(&subject, "%s (inode %" PRIu64 "): ", path, finding->inode) >= 0);
	else if (finding->inode)
		ASSERT(asprintf(&subject, "inode %" PRIu64 ": ", finding->inode) >= 0);
	ASSERT(asprintf(&line, "%s%s (%s); %s: %s", subject ? subject : "", row->complaint, finding->detail,
			repaired ? "repaired" : "to repair", row->repair) >= 0);
	char *text = name_escape(line);
	free(line);
	free(subject);
	return text;
}

void findings_report(struct checker *checker, const struct check_settings *settings, bool repaired,
		     struct check_result *result)
{
	struct finding finding;
	TABLE_EACH (&checker->findings, at, &finding) {
		char *line = describe(checker, &finding, repaired);
		if (!result->found++)
			(void)snprintf(result->first, sizeof(result->first), "%s", line);
		if (settings->report)
			settings->report(settings->context, problem_rows[finding.problem].name, line);
		free(line);
	}
	result->left = repaired ? 0 : result->found;
}
