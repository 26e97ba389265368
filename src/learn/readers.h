/*
 * Finds the visits of a phase that are read in step: a piece of each in turn, all pieces of about one size. One thread
 * does that by reading them so. Several threads or processes do if they share out the rows, or each row, and that shows
 * in visits that begin and end within a row or two of each other. Independent readers drift apart, and would lose by
 * striping. Pure.
 */
#pragma once

#include "learn/study.h"

struct step_reader {
	const struct studied_visit **visits; /* in the order in which they began; valid until the next call */
	size_t count;
	uint32_t turn_blocks; /* the median */
};

struct step_readers {
	const struct studied_visit *phase, **found;
	size_t count, next;
	bool *taken;
};

void readers_open(struct step_readers *readers, const struct studied_visit *phase, size_t count);
bool readers_next(struct step_readers *readers, struct step_reader *reader); /* false at the end */
void readers_close(struct step_readers *readers);
