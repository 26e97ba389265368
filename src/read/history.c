#include "read/history.h"

/* How far back to look for a thread's last visit, past those of other threads. */
enum { VISITS_SEARCHED = 16 };

/* A newcomer takes the place, and the weight, of the lightest entry; so no heavy file can be missed. */
static struct traffic *weigh(struct history *history, uint64_t inode, uint64_t bytes)
{
	struct traffic *entry = history->traffic;
	for (struct traffic *other = entry; other < history->traffic + TRAFFIC_KEPT && entry->inode != inode; other++)
		if (other->inode == inode || other->weight < entry->weight)
			entry = other;
	if (entry->inode != inode)
		*entry = (struct traffic){.inode = inode, .weight = entry->weight};
	entry->weight += bytes;
	return entry;
}

void history_note_write(struct history *history, uint64_t inode, uint64_t bytes)
{
	weigh(history, inode, bytes)->bytes_written += bytes;
}

void history_note_read(struct history *history, uint64_t inode, uint32_t thread, uint64_t offset, uint64_t bytes,
		       nanos now)
{
	weigh(history, inode, bytes)->bytes_read += bytes;
	for (uint64_t back = 1; back <= MIN(history->visit_count, VISITS_SEARCHED); back++) {
		struct visit *visit = &history->visits[(history->visit_count - back) % VISITS_KEPT];
		if (visit->thread != thread)
			continue;
		if (visit->inode != inode ||
		    (offset != visit->offset + visit->bytes && offset + bytes != visit->offset))
			break;
		visit->offset = MIN(visit->offset, offset);
		visit->bytes += bytes;
		visit->time = now;
		return;
	}
	history->visits[history->visit_count++ % VISITS_KEPT] = (struct visit){inode, offset, bytes, thread, now};
}
