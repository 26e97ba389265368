/* Other programs, found on PATH and run without a shell. A program that fails ends the benchmark. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `input` and `output` become its standard input and output, unless they are -1. */
pid_t process_start(const char *const *words, int input, int output);
void process_finish(pid_t process, const char *name);
/* Returns a temporary file that holds what the program printed, rewound. */
FILE *process_capture(const char *const *words, int input);
void process_run(const char *const *words); /* drops what it prints */
