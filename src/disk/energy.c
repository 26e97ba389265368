#include "disk/energy.h"

#include <math.h>

static const double spin_up_watts = 4.5, busy_watts = 2.3, idle_watts = 1.25, asleep_watts = 0.8;
/* What one busy core adds. */
static const double processor_watts = 10;

double energy_of_drive(struct drive_use use)
{
	double idle_seconds = fmax(use.seconds - use.busy_seconds - use.asleep_seconds, 0);
	return use.busy_seconds * busy_watts + idle_seconds * idle_watts + use.asleep_seconds * asleep_watts +
	       use.spin_ups * SPIN_UP_SECONDS * (spin_up_watts - busy_watts);
}

double energy_of_processor(double seconds)
{
	return seconds * processor_watts;
}
