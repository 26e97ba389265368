/* libFuzzer targets. Each seals its input with the checksums that a decoder wants, so as to reach what lies behind. */
#pragma once

#include "format/codec.h"
#include "format/items.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

/* Exactly `bytes` on the heap, so that the sanitizer sees an overrun: the input from `at` on, and zeros around it. */
static inline uint8_t *fuzz_buffer(size_t bytes, size_t at, const uint8_t *data, size_t length)
{
	uint8_t *buffer = allocate(bytes);
	memcpy(buffer + at, data, MIN(length, bytes - at));
	return buffer;
}
