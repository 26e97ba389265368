#include "data/traffic.h"

/* How far back to look for a thread's last visit, past those of other threads. */
enum { VISITS_SEARCHED = 16 };

/* A newcomer takes the place, and the weight, of the lightest entry; so no heavy file can be missed. */
static struct traffic *weigh(struct data *data, uint64_t inode, uint64_t bytes)
{
	struct traffic *entry = data->traffic;
	for (struct traffic *other = entry; other < data->traffic + TRAFFIC_KEPT && entry->inode != inode; other++)
		if (other->inode == inode || other->weight < entry->weight)
			entry = other;
	if (entry->inode != inode)
		*entry = (struct traffic){.inode = inode, .weight = entry->weight};
	entry->weight += bytes;
	return entry;
}

void traffic_written(struct data *data, uint64_t inode, uint64_t bytes)
{
	weigh(data, inode, bytes)->bytes_written += bytes;
}

void traffic_read(struct data *data, uint64_t inode, uint32_t thread, uint64_t offset, uint64_t bytes)
{
	weigh(data, inode, bytes)->bytes_read += bytes;
	nanos now = runtime_now(data->runtime);
	for (uint64_t back = 1; back <= MIN(data->visit_count, VISITS_SEARCHED); back++) {
		struct visit *visit = &data->visits[(data->visit_count - back) % VISITS_KEPT];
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
	data->visits[data->visit_count++ % VISITS_KEPT] = (struct visit){inode, offset, bytes, thread, now};
}
