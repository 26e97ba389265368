/*
 * A runtime for tests: one thread, seeded, with a clock that jumps to the next deadline whenever all tasks sleep.
 * The same seed gives the same run. A deadlock lists the tasks and aborts.
 *
 * Whoever creates a simulation is its first task, and holds its lock. A task may create another simulation, and its
 * own stands still meanwhile.
 */
#pragma once

#include "base/runtime.h"

/* A seeded sequence of numbers: (struct dice){seed}. */
struct dice {
	uint64_t seed, rolls;
};

uint64_t dice_roll(struct dice *dice);

static inline uint64_t dice_below(struct dice *dice, uint64_t limit)
{
	return dice_roll(dice) % limit;
}

static inline bool dice_one_in(struct dice *dice, uint64_t count)
{
	return dice_below(dice, count) == 0;
}

struct runtime *simulation_create(uint64_t seed);
void simulation_destroy(struct runtime *runtime); /* every other task has been joined */

/* The units of work that all tasks have counted so far. */
uint64_t simulation_work(struct runtime *runtime);

/* Tasks then run in a seeded order, yield early, and are switched and held up wherever they do not hold the lock. */
void simulation_shuffle(struct runtime *runtime, bool shuffle);
