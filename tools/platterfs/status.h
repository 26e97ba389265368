#pragma once

#include <jansson.h>

/* Prints the result of platterfs status in Prometheus's text format. */
void print_metrics(const json_t *status, const char *mount_point);
