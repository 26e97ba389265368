/* One description of a record serves to write it and to read it. Integers are little-endian. */
#pragma once

#include "base/base.h"

#include <endian.h>

struct codec {
	uint8_t *at;
	size_t left;
	bool writing;
	bool overrun; /* the record was too short; what was missing reads as zeros */
};

static inline struct codec codec_writer(void *data, size_t length)
{
	return (struct codec){.at = data, .left = length, .writing = true};
}

static inline struct codec codec_reader(const void *data, size_t length)
{
	return (struct codec){.at = (uint8_t *)data, .left = length};
}

static inline void codec_bytes(struct codec *codec, void *field, size_t length)
{
	if (length > codec->left) {
		ASSERT(!codec->writing);
		codec->overrun = true;
		memset(field, 0, length);
		return;
	}
	memcpy(codec->writing ? codec->at : field, codec->writing ? field : codec->at, length);
	codec->at += length;
	codec->left -= length;
}

static inline void codec_u8(struct codec *codec, uint8_t *field)
{
	codec_bytes(codec, field, 1);
}

#define CODEC_INTEGER(bits)                                                               \
	static inline void codec_u##bits(struct codec *codec, uint##bits##_t *field)      \
	{                                                                                 \
		uint##bits##_t stored = codec->writing ? htole##bits(*field) : 0;         \
		codec_bytes(codec, &stored, sizeof stored);                               \
		*field = le##bits##toh(stored);                                           \
	}                                                                                 \
	static inline uint##bits##_t load_u##bits(const void *data, size_t offset)        \
	{                                                                                 \
		uint##bits##_t stored;                                                    \
		memcpy(&stored, (const uint8_t *)data + offset, sizeof stored);           \
		return le##bits##toh(stored);                                             \
	}                                                                                 \
	static inline void store_u##bits(void *data, size_t offset, uint##bits##_t value) \
	{                                                                                 \
		value = htole##bits(value);                                               \
		memcpy((uint8_t *)data + offset, &value, sizeof value);                   \
	}

CODEC_INTEGER(16)
CODEC_INTEGER(32)
CODEC_INTEGER(64)

/* Whether the fields that follow are there. A record of an older version ends early, and they stay zero. */
static inline bool codec_has_more(const struct codec *codec)
{
	return codec->writing || codec->left;
}

/* The same for fields that are written only if they are `needed`. Nothing may follow them otherwise. */
static inline bool codec_has_optional(const struct codec *codec, bool needed)
{
	return codec->writing ? needed : codec->left != 0;
}

/* A u8 length and so many bytes. `text` has room for `most` and a terminator. Returns whether it is sound. */
static inline bool codec_text(struct codec *codec, char *text, size_t most)
{
	uint8_t length = (uint8_t)strlen(text);
	codec_u8(codec, &length);
	if (length > most)
		return false;
	codec_bytes(codec, text, length);
	return strlen(text) == length;
}

static inline int codec_verdict(const struct codec *codec, bool valid)
{
	return valid && !codec->overrun ? 0 : -EUCLEAN;
}
