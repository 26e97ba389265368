#include "read/follow.h"
#include "read/rows.h"
#include "read/window.h"

/* A member of a stripe group that is being read with the others. */
struct companion {
	struct file *file;
	struct read_stream *stream;
};

static size_t find_companions(struct readahead *readahead, struct file *file, struct read_stream *stream,
			      uint64_t reach, struct companion *companions)
{
	ASSERT(stream);
	size_t count = 0;
	LIST_EACH (struct file_reads, reads, &readahead->open_files, open_link) {
		struct file *member = reads->file;
		if (member->inode->record.group != file->inode->record.group ||
		    window_fixed(readahead, member->inode) != READAHEAD_AUTO)
			continue;
		struct read_stream *theirs = member == file
						     ? stream
						     : tracker_find_live(&readahead->tracker, member->inode->number,
									 rows_near(stream, reach));
		/* A member with no stream is likely to be read soon only if ours has just begun at the start of its
		 * file. */
		if (!theirs && (stream->start || stream->next > reach))
			continue;
		if (!theirs)
			theirs = tracker_expect(&readahead->tracker,
						&(struct tracked_read){.inode = member->inode->number,
								       .directory = member->inode->record.parent,
								       .thread = stream->thread,
								       .opened_together = readahead->open_files.count});
		theirs->jumps_away = MAX(theirs->jumps_away, readahead->open_files.count);
		theirs->id = stream->id;
		member->last_read = file->last_read;
		companions[count++] = (struct companion){file_get(readahead->cache, member->inode), theirs};
	}
	return count;
}

static int by_column(const void *left, const void *right)
{
	const struct companion *a = left, *b = right;
	return COMPARE(a->file->inode->record.column, b->file->inode->record.column);
}

/* Fetches row by row, which is the order on the disk, so that running out of memory leaves no gaps. */
static void fetch_rows(struct readahead *readahead, struct companion *companions, size_t count, uint64_t unit,
		       const struct rows_plan *plan, enum queue_class class)
{
	uint64_t row = plan->end;
	qsort(companions, count, sizeof *companions, by_column);
	for (size_t index = 0; index < count; index++)
		row = MIN(row, stream_fetched_end(companions[index].stream));
	for (row = round_down(row, unit); row < plan->end; row += plan->step) {
		for (struct companion *member = companions; member < companions + count; member++) {
			struct block_range missing = rows_missing(plan, member->stream, row);
			uint64_t wanted = missing.end - missing.first, room = window_make_room(readahead, wanted);
			window_extend(readahead, member->file, member->stream, missing.first + MIN(wanted, room),
				      class);
			if (room < wanted)
				return;
		}
	}
}

bool follow_rows(struct readahead *readahead, struct file *file, struct read_stream *stream, uint64_t limit,
		 enum queue_class class)
{
	uint64_t unit = MAX(file->inode->record.policy.stripe_unit_blocks, 1);
	size_t open = readahead->open_files.count;
	struct rows_plan plan;
	if (!file->inode->record.group || stream->backward || !file->reads ||
	    !list_holds(&readahead->open_files, &file->reads->open_link) ||
	    !rows_plan(stream, window_costs(readahead), unit, limit, window_share(readahead, stream).blocks, open,
		       &plan))
		return false;
	if (!plan.due)
		return true;
	struct companion *companions = allocate(open * sizeof *companions);
	size_t count = find_companions(readahead, file, stream, plan.reach, companions);
	for (size_t index = 0; index < count; index++)
		companions[index].stream->grouped = count > 1;
	if (count > 1)
		fetch_rows(readahead, companions, count, unit, &plan, class);
	for (size_t index = 0; index < count; index++)
		file_put(readahead->cache, companions[index].file);
	free(companions);
	return count > 1;
}
