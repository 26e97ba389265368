/*
 * platterfs prefetch: tells the daemon what a program is going to read. It opens each file itself, so the kernel's
 * permission checks apply. The daemon takes only a few windows of the list at a time, so the command stays to feed it.
 */
#include "client.h"
#include "command.h"
#include "output.h"
#include "range_list.h"

#include "base/text.h"

#include <fcntl.h>
#include <fts.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { BATCH_RANGES = 8192, RANGES_PER_REQUEST = 2048, LOOKUP_THREADS = 8, COMPLAINTS_MAX = 10 };
static const double default_timeout = 120;

struct feed {
	struct client volume; /* its session has the job */
	char *volume_path;
	uint64_t job;
	double timeout;
	bool dry_run;
	struct bytes batch; /* of struct listed_range */
	uint64_t files, directories, complaints;
	json_t *progress; /* the last reply to "job_wait" */
	bool stopped, failed, timed_out;
};

static void complain_of(struct feed *feed, const struct listed_range *range, const char *problem)
{
	feed->failed = true;
	if (feed->complaints++ >= COMPLAINTS_MAX)
		return;
	if (range->line)
		complain(range->path, "%s (line %" PRIu64 " of the list)", problem, range->line);
	else
		complain(range->path, "%s", problem);
}

static bool goes_on(const struct feed *feed)
{
	return !feed->stopped && !interrupted();
}

/* The job */

static bool start_job(struct feed *feed, const struct listed_range *range)
{
	free(feed->volume_path);
	feed->volume_path = text_copy(range->path);
	if (!client_try_open(&feed->volume, feed->volume_path)) {
		complain_of(feed, range, feed->volume.error.text);
		return false;
	}
	json_t *reply = client_is_current(&feed->volume) ? client_call(&feed->volume, "prefetch_start", NULL) : NULL;
	feed->job = field_number(reply, "job");
	feed->failed |= feed->stopped = !reply;
	json_decref(reply);
	return reply != NULL;
}

static void ask_progress(struct feed *feed, bool cancel)
{
	json_decref(feed->progress);
	feed->progress = client_call(&feed->volume, "job_wait", json_pack("{s:b}", "cancel", cancel));
	feed->failed |= !feed->progress;
	feed->stopped |= !field_true(feed->progress, "more");
	progress_show("Prefetching", field_number(feed->progress, "done"), field_number(feed->progress, "total"));
}

/* If the job has ended, ask_progress tells why. */
static void offer(struct feed *feed, bool complete)
{
	json_decref(client_try(&feed->volume, "prefetch_offer",
			       json_pack("{s:I, s:b}", "job", (json_int_t)feed->job, "complete", complete)));
}

/* Waits until the daemon has room for more, or if the list is complete, until all has been read. */
static void await_daemon(struct feed *feed, bool complete)
{
	for (offer(feed, complete); goes_on(feed);) {
		ask_progress(feed, false);
		if (!field_given(feed->progress, "room"))
			continue;
		if (field_true(feed->progress, "room"))
			return;
		feed->stopped = feed->timed_out = field_real(feed->progress, "idle_seconds") > feed->timeout;
	}
}

/* Feeding */

/* Returns a descriptor, or -1. It opens nothing but regular files, since opening a device may have effects. */
static int open_file(struct feed *feed, const struct listed_range *range)
{
	struct stat status;
	if (stat(range->path, &status) != 0) {
		complain_of(feed, range, strerror(errno));
		return -1;
	}
	feed->directories += S_ISDIR(status.st_mode);
	if (!S_ISREG(status.st_mode) && !range->line)
		complain_of(feed, range, "is neither a regular file nor a directory");
	if (!S_ISREG(status.st_mode) || (!feed->dry_run && !feed->job && !start_job(feed, range)))
		return -1;
	int descriptor = open(range->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (descriptor < 0 || fstat(descriptor, &status) != 0)
		complain_of(feed, range, strerror(errno));
	else if (!feed->dry_run && status.st_dev != feed->volume.status.st_dev)
		complain_of(feed, range, "is not on the volume of the first file; run one prefetch for each volume");
	else
		return descriptor;
	if (descriptor >= 0)
		close(descriptor);
	return -1;
}

static void send_ranges(struct feed *feed, int descriptor, const struct listed_range *ranges, size_t count)
{
	struct client file = {.descriptor = descriptor};
	while (count && goes_on(feed)) {
		json_t *numbers = json_array();
		size_t sent = MIN(count, (size_t)RANGES_PER_REQUEST);
		for (const struct listed_range *range = ranges; range < ranges + sent; range++) {
			json_array_append_new(numbers, json_integer((json_int_t)range->offset));
			json_array_append_new(numbers, json_integer((json_int_t)range->bytes));
		}
		json_t *reply = client_try(&file, "prefetch_add",
					   json_pack("{s:I, s:o}", "job", (json_int_t)feed->job, "ranges", numbers));
		if (!reply && file.failure != -ESRCH) {
			complain_of(feed, ranges, file.error.text);
			return;
		}
		size_t taken = MIN(field_number(reply, "taken"), sent);
		json_decref(reply);
		ranges += taken;
		count -= taken;
		if (taken < sent)
			await_daemon(feed, false);
	}
}

static void print_ranges(int descriptor, const struct listed_range *ranges, size_t count)
{
	uint64_t size = (uint64_t)lseek(descriptor, 0, SEEK_END);
	char *name = name_escape(ranges->path);
	for (const struct listed_range *range = ranges; range < ranges + count; range++)
		printf("%s\t%" PRIu64 "\t%" PRIu64 "\n", name, range->offset,
		       MIN(range->bytes, size - MIN(size, range->offset)));
	free(name);
}

/* All are of one file. */
static void feed_file(struct feed *feed, const struct listed_range *ranges, size_t count)
{
	int descriptor = open_file(feed, ranges);
	if (descriptor < 0)
		return;
	feed->files++;
	if (feed->dry_run)
		print_ranges(descriptor, ranges, count);
	else
		send_ranges(feed, descriptor, ranges, count);
	close(descriptor);
}

struct lookups {
	struct bytes paths;
	atomic_size_t next;
};

static void *look_up(void *argument)
{
	struct lookups *lookups = argument;
	struct stat status;
	for (size_t index; !interrupted() && (index = lookups->next++) < ARRAY_COUNT(char *, &lookups->paths);)
		stat(*ARRAY_AT(char *, &lookups->paths, index), &status);
	return NULL;
}

static int by_text(const void *one, const void *other)
{
	return strcmp(*(char *const *)one, *(char *const *)other);
}

/* A cold lookup costs seeks too. So the kernel learns the names directory by directory, and several at a time. */
static void look_up_batch(const struct feed *feed)
{
	struct lookups lookups = {0};
	ARRAY_EACH (struct listed_range, range, &feed->batch)
		if (!lookups.paths.length || strcmp(*ARRAY_LAST(char *, &lookups.paths), range->path) != 0)
			bytes_append(&lookups.paths, &range->path, sizeof range->path);
	ARRAY_SORT(char *, &lookups.paths, by_text);
	pthread_t threads[LOOKUP_THREADS];
	size_t started = 0;
	while (started < MIN(COUNT_OF(threads), ARRAY_COUNT(char *, &lookups.paths)) &&
	       pthread_create(&threads[started], NULL, look_up, &lookups) == 0)
		started++;
	while (started)
		pthread_join(threads[--started], NULL);
	bytes_free(&lookups.paths);
}

static void feed_batch(struct feed *feed)
{
	look_up_batch(feed);
	struct listed_range *ranges = (struct listed_range *)(void *)feed->batch.data;
	size_t count = ARRAY_COUNT(struct listed_range, &feed->batch);
	for (size_t first = 0, end = 0; first < count && goes_on(feed); first = end) {
		while (end < count && strcmp(ranges[end].path, ranges[first].path) == 0)
			end++;
		feed_file(feed, ranges + first, end - first);
	}
	ARRAY_EACH (struct listed_range, range, &feed->batch)
		free(range->path);
	feed->batch.length = 0;
}

static void feed_list(struct feed *feed, bool null)
{
	struct range_list list = {.null = null};
	for (bool more = true; more && goes_on(feed);) {
		struct listed_range range;
		struct error error;
		enum list_event event = range_list_next(&list, &range, &error);
		if (event == LIST_RANGE)
			bytes_append(&feed->batch, &range, sizeof range);
		else if (event == LIST_BAD)
			complain_of(feed, &(struct listed_range){.line = list.line}, error.text);
		else if (event == LIST_BROKEN)
			feed->failed = complain(NULL, "%s", error.text);
		more = event != LIST_END && event != LIST_BROKEN;
		if (event == LIST_PAUSE || ARRAY_COUNT(struct listed_range, &feed->batch) == BATCH_RANGES)
			feed_batch(feed);
		if (event == LIST_PAUSE && feed->job && goes_on(feed)) {
			offer(feed, false);
			ask_progress(feed, false);
		}
	}
	feed_batch(feed);
	if (list.heading && list.has_begun)
		complain(list.heading, "names no file, and was taken for a heading of the list");
	range_list_free(&list);
}

/* In the order of find(1) and tar(1), which matters only for a tree that is larger than the window. */
static void feed_tree(struct feed *feed, char *path)
{
	FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_XDEV | FTS_NOCHDIR, NULL);
	if (!tree)
		complain_of(feed, &(struct listed_range){path}, strerror(errno));
	for (FTSENT *entry; tree && goes_on(feed) && (entry = fts_read(tree));) {
		struct listed_range range = {entry->fts_path, 0, WHOLE_FILE};
		bool named = entry->fts_level == FTS_ROOTLEVEL;
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
			if (named || entry->fts_errno != ENOENT)
				complain_of(feed, &range, strerror(entry->fts_errno));
		} else if (entry->fts_info == FTS_F || (named && !S_ISDIR(entry->fts_statp->st_mode))) {
			feed_file(feed, &range, 1);
		}
	}
	if (tree)
		fts_close(tree);
}

static void finish(struct feed *feed, double began)
{
	if (goes_on(feed))
		await_daemon(feed, true);
	uint64_t window = field_given(feed->progress, "window") ? field_number(feed->progress, "window") : 0;
	bool cancels = feed->timed_out || interrupted();
	while (cancels && (!feed->progress || field_true(feed->progress, "more"))) {
		ask_progress(feed, true);
		if (!feed->progress)
			return;
	}
	progress_clear();
	if (field_number(feed->progress, "result") && !cancels)
		feed->failed = complain(NULL, "%s", field_text(feed->progress, "why"));
	else if (feed->timed_out)
		printf("Prefetched the first %s. The rest does not fit in the window of %s, and no program is reading "
		       "the list.\nRun this beside the program, or raise the cache: platterfs tune MOUNT cache=SIZE\n",
		       size_rounded(field_number(feed->progress, "done")).text, size_rounded(window).text);
	else if (feed->progress && !cancels)
		printf("Prefetched %s in %s.\n", size_rounded(field_number(feed->progress, "done")).text,
		       duration_rounded(seconds_now() - began).text);
}

static int run_prefetch(const struct invocation *invocation)
{
	struct feed feed = {
		.volume.descriptor = -1, .timeout = default_timeout, .dry_run = flag_given(invocation, "dry-run")};
	struct error error;
	const char *timeout = flag_value(invocation, "timeout");
	if (timeout && duration_parse(timeout, &feed.timeout, &error))
		return complain_of_usage(invocation, "--timeout: %s", error.text);
	if (!invocation->operand_count && isatty(STDIN_FILENO))
		return complain_of_usage(invocation, "prefetch needs a PATH, or a list on standard input");
	double began = seconds_now();
	catch_interrupts();
	for (int index = 0; index < MAX(invocation->operand_count, 1) && goes_on(&feed); index++) {
		if (!invocation->operand_count || strcmp(invocation->operands[index], "-") == 0)
			feed_list(&feed, flag_given(invocation, "null"));
		else
			feed_tree(&feed, invocation->operands[index]);
	}
	if (feed.complaints > COMPLAINTS_MAX)
		complain(NULL, "and %" PRIu64 " more such errors", feed.complaints - COMPLAINTS_MAX);
	if (feed.directories && !feed.files && !feed.failed)
		feed.failed =
			complain(NULL, "the list names only directories; to prefetch trees, give them as arguments");
	if (feed.job)
		finish(&feed, began);
	else if (!feed.failed && !feed.dry_run && !interrupted())
		puts("There is nothing to prefetch.");
	client_close(&feed.volume);
	json_decref(feed.progress);
	bytes_free(&feed.batch);
	free(feed.volume_path);
	return interrupted() ? EXIT_INTERRUPTED : feed.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void explain_prefetch(void)
{
	puts("\nWithout a PATH, or with -, it reads a list from standard input, in the order in which the program "
	     "will\n"
	     "read: on each line a PATH, or PATH OFFSET LENGTH. What fits in two thirds of the cache is read at once.\n"
	     "For more, run it beside the program, and it keeps a window ahead:\n"
	     "    platterfs prefetch <epoch.txt & ./train epoch.txt");
}

const struct subcommand prefetch_command = {
	.name = "prefetch",
	.operands = "[PATH...]",
	.summary = "Read files, trees or ranges into the cache in disk order, ahead of a program",
	.flags = {{"null", '0', NULL, "the list is of names that end with NUL"},
		  {"timeout", 't', "TIME", "stop when the window is full and unread for so long (2 min)"},
		  {"dry-run", 'n', NULL, "print the ranges as they were understood, and read nothing"}},
	.operands_max = ANY_NUMBER,
	.run = run_prefetch,
	.explain = explain_prefetch,
};
