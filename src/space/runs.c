/* Free runs that reach across regions. */
#include "space/space.h"

int free_run_from(struct space *space, uint64_t address, uint64_t most, uint64_t *start, uint64_t *blocks)
{
	uint32_t length;
	int result = space_next_free(space, address, start, &length);
	if (result)
		return result;
	*blocks = length;
	for (uint64_t end; *blocks < most && (end = *start + *blocks) % REGION_BLOCKS == 0;) {
		uint64_t next;
		result = space_next_free(space, end, &next, &length);
		if (result || next != end)
			break;
		*blocks += length;
	}
	*blocks = MIN(*blocks, most);
	return result == -ENOENT ? 0 : result;
}

int64_t free_run_at(struct space *space, uint64_t address, uint64_t most)
{
	uint64_t start, blocks;
	int result = free_run_from(space, address, most, &start, &blocks);
	if (result)
		return result == -ENOENT ? 0 : result;
	return start == address ? (int64_t)blocks : 0;
}
