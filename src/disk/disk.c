#include "disk/disk.h"

void disks_close(struct disk **disks, unsigned count)
{
	for (unsigned index = 0; index < count; index++)
		disks[index]->close(disks[index]);
}

static bool share_a_drive(const struct disk *one, const struct disk *other)
{
	for (unsigned first = 0; one && other && first < one->drives.count; first++)
		for (unsigned second = 0; second < other->drives.count; second++)
			if (one->drives.ids[first] == other->drives.ids[second])
				return true;
	return false;
}

uint64_t disks_failure_domain(struct disk *const *disks, unsigned count, unsigned index)
{
	uint64_t domain = UINT64_C(1) << index;
	for (uint64_t visited = 0; index < count && visited != domain;) {
		unsigned next = (unsigned)__builtin_ctzll(domain & ~visited);
		visited |= UINT64_C(1) << next;
		for (unsigned other = 0; other < count; other++)
			domain |= (uint64_t)share_a_drive(disks[next], disks[other]) << other;
	}
	return domain;
}
