#include "kernel.h"

static const uint64_t window_max = BLOCKS_IN(128 * KIB), request_max = BLOCKS_IN(TRANSFER_BYTES_MAX);
/* With the copies and the program's own work, a reader takes in about 1 GB a second. */
static const nanos round_trip = 30 * MICROSECOND, time_per_block = 4 * MICROSECOND;

static void discard(void *context, struct iovec *vectors, int count)
{
}

static void request(struct read_place *place, uint64_t first, uint64_t blocks)
{
	struct caller caller = {.io.thread = place->thread, .keeps_atime = true};
	place->latest = first;
	place->end = first + blocks;
	uint64_t limit = divide_up(place->limit_bytes ? place->limit_bytes : place->inode->size, BLOCK_BYTES);
	if (first >= limit)
		return;
	blocks = MIN(blocks, limit - first);
	int64_t got = fs_read(place->machine->fs, &caller, place->inode, first * BLOCK_BYTES, blocks * BLOCK_BYTES,
			      discard, NULL);
	EXPECT(got > 0);
	place->requested_bytes += (uint64_t)got;
	runtime_pause(place->machine->runtime, round_trip + (nanos)BLOCKS_IN((uint64_t)got) * time_per_block);
}

void kernel_read(struct read_place *place, uint64_t offset, uint64_t bytes)
{
	uint64_t first = offset / BLOCK_BYTES, end = divide_up(offset + bytes, BLOCK_BYTES);
	uint64_t blocks = MIN(end - first, request_max);
	if (!place->end || first < place->first || first > place->end) {
		end -= first < place->first && end == place->first + 1;
		place->first = first;
		request(place, first, MIN(end - first, request_max));
		if (first && place->end == end)
			return;
	}
	while (place->latest < end)
		request(place, place->end, MAX(MIN(2 * (place->end - place->latest), window_max), blocks));
}

void kernel_read_run(struct read_place *place, uint64_t offset, uint64_t bytes, uint64_t buffer_bytes)
{
	for (uint64_t done = 0; done < bytes; done += buffer_bytes)
		kernel_read(place, offset + done, MIN(buffer_bytes, bytes - done));
}

/* Touching a marked page starts the next request. */
enum { ABSENT, PRESENT, MARKED };

static void fill_window(struct mapping *mapping, uint64_t first, uint64_t mark)
{
	for (uint64_t page = first, end; page < first + window_max; page = end + 1) {
		for (end = page; end < first + window_max && mapping->pages[end] == ABSENT; end++)
			mapping->pages[end] = end == mark ? MARKED : PRESENT;
		if (end > page)
			request(&mapping->place, page, end - page);
	}
}

static void touch(struct mapping *mapping, uint64_t page)
{
	uint64_t around = page - MIN(page, window_max / 2);
	if (mapping->pages[page] == ABSENT)
		fill_window(mapping, around, around + window_max * 3 / 4);
	if (mapping->pages[page] != MARKED)
		return;
	mapping->pages[page] = PRESENT;
	const uint8_t *absent = memchr(mapping->pages + page, ABSENT, window_max + 1);
	if (absent)
		fill_window(mapping, (uint64_t)(absent - mapping->pages), (uint64_t)(absent - mapping->pages));
}

void kernel_copy_mapped(struct mapping *mapping, uint64_t offset, uint64_t bytes, bool backward)
{
	if (!mapping->pages)
		mapping->pages = allocate(inode_size_blocks(mapping->place.inode) + 2 * window_max);
	uint64_t first = offset / BLOCK_BYTES, last = (offset + bytes - 1) / BLOCK_BYTES;
	touch(mapping, first);
	touch(mapping, last);
	for (uint64_t page = first; page <= last; page++)
		touch(mapping, backward ? last - (page - first) : page);
}
