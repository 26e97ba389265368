#include "read/siblings.h"

enum {
	NEAR_INODES = 16,   /* a file this near after the last one is taken for the next in order */
	STRANGERS_MAX = 32, /* inodes of other directories that end a scan */
	INODES_MAX = 2048,
	WALK_STREAK = 256, /* so many small files in order are a walk of the whole tree */
};

static const uint64_t window_min = BLOCKS_IN(MIB), window_max = BLOCKS_IN(16 * MIB);
static const uint64_t window_per_file = BLOCKS_IN(64 * KIB);

bool siblings_note_read(struct siblings *siblings, uint64_t number, uint64_t directory, bool missed,
			struct sibling_scan *scan)
{
	bool in_order =
		directory == siblings->directory && number > siblings->last && number - siblings->last <= NEAR_INODES;
	/* A walker jumps once a directory, and a random reader all the time. */
	if (in_order)
		siblings->streak = MIN(siblings->streak + 1, 2 * (uint64_t)WALK_STREAK);
	else if (missed)
		siblings->streak -= divide_up(siblings->streak, 4);
	siblings->directory = directory;
	siblings->last = number;
	bool triggered = siblings->trigger && number >= siblings->trigger && number < siblings->next && in_order;
	if (!triggered && !(missed && (in_order || siblings->streak > NEAR_INODES)))
		return false;
	*scan = (struct sibling_scan){
		.next = triggered ? siblings->next : number + 1,
		.directory = siblings->streak < WALK_STREAK ? directory : 0,
		.window = CLAMP(siblings->streak * window_per_file, window_min, window_max),
	};
	siblings->trigger = 0;
	return true;
}

bool sibling_scan_goes_on(const struct sibling_scan *scan)
{
	return scan->inodes < INODES_MAX && scan->blocks < scan->window && scan->strangers < STRANGERS_MAX;
}

bool sibling_scan_take(struct sibling_scan *scan, uint64_t number, uint64_t directory, uint64_t blocks)
{
	bool stranger = scan->directory && directory != scan->directory;
	bool wanted = !stranger && blocks && blocks <= SIBLING_BLOCKS_MAX;
	scan->inodes++;
	scan->strangers = stranger ? scan->strangers + 1 : 0;
	scan->blocks += wanted ? blocks : 0;
	if (!scan->trigger && scan->blocks >= scan->window / 4)
		scan->trigger = number;
	scan->next = number + 1;
	return wanted;
}

void siblings_end_scan(struct siblings *siblings, const struct sibling_scan *scan)
{
	siblings->trigger = scan->trigger;
	siblings->next = scan->next;
}
