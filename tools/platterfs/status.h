#pragma once

#include "client.h"

/* Prints the result of platterfs status in Prometheus's text format. */
void print_metrics(const json_t *status, const char *mount_point);
/* Why the copies that are lacking are not being made, and the way out; it follows "and". */
const char *protect_obstacle(const json_t *status);
int await_copies(struct client *client); /* what `protect` does; returns its exit status */
