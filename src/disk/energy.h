/*
 * Estimates of energy, for a laptop drive; a 3.5-inch drive takes about four times as much. The drive's figures at
 * idle and asleep, and the time to spin up, are from Krishnan and De Vega, "Power Analysis of Disk I/O Methodologies".
 * The others are assumptions.
 */
#pragma once

#define SPIN_UP_SECONDS 4.0

struct drive_use {
	double seconds;
	double busy_seconds; /* with a command in flight, also while that waits for a spin-up */
	double asleep_seconds;
	double spin_ups;
};

double energy_of_drive(struct drive_use use); /* in joules */
double energy_of_processor(double seconds);
