/* A spell is a stretch of one kind of activity with no long pause in it. Only the latest one is remembered. */
#pragma once

#include "base/base.h"

struct spell {
	nanos began;
	nanos last; /* the end of its latest activity */
};

/* Before any activity: the pause so far is longer than any limit. */
#define SPELL_NONE ((struct spell){-NEVER / 2, -NEVER / 2})

static inline nanos spell_length(const struct spell *spell)
{
	return spell->last - spell->began;
}

/* How long there has been no activity. */
static inline nanos spell_pause(const struct spell *spell, nanos now)
{
	return now - spell->last;
}

static inline void spell_begin(struct spell *spell, nanos now)
{
	spell->began = spell->last = now;
}

static inline void spell_extend(struct spell *spell, nanos now)
{
	spell->last = now;
}

/* Records activity from `start` to `end`. After a pause of `gap` or more, that begins a new spell. */
static inline void spell_record(struct spell *spell, nanos start, nanos end, nanos gap)
{
	if (spell_pause(spell, start) >= gap)
		spell_begin(spell, start);
	spell_extend(spell, end);
}
