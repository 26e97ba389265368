/*
 * A record is described once, by a function that names its fields in order. Depending on the codec that it is given,
 * that function writes the record, reads it, or also prints it for `platterfs dump`. Integers are little-endian.
 */
#pragma once

#include "format/format.h"

#include <endian.h>
#include <stdio.h>

struct codec {
	uint8_t *at;
	size_t left;
	bool writing;
	bool overrun; /* the record was too short; what was missing reads as zeros */
	FILE *shown;  /* if set, each field is printed to it, as " NAME=VALUE" */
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

/*
 * Whether the fields that follow are there. They are written only if they are `needed`, and nothing may follow them
 * otherwise. A record that ends early, such as one of an older version, leaves them zero.
 */
static inline bool codec_has_optional(const struct codec *codec, bool needed)
{
	return codec->writing ? needed : codec->left != 0;
}

/* Prints something that is not stored as it is shown. */
#define CODEC_SHOW(codec, ...) ((codec)->shown ? (void)fprintf((codec)->shown, __VA_ARGS__) : (void)0)
#define CODEC_SHOW_ADDRESS(codec, name, address) \
	CODEC_SHOW(codec, " %s=%u:%" PRIu64, name, address_device(address), address_block(address))

// clang-format off
#define CODEC_OF(field) _Generic(field, uint8_t: codec_u8, uint16_t: codec_u16, uint32_t: codec_u32, uint64_t: codec_u64)
// clang-format on

/* An integer of any width, which is shown under that name. CODEC_FIELD takes the name from the struct's member. */
#define CODEC_NAMED(codec, name, field) \
	(CODEC_OF(field)(codec, &(field)), CODEC_SHOW(codec, " %s=%" PRIu64, name, (uint64_t)(field)))
#define CODEC_FIELD(codec, record, member) CODEC_NAMED(codec, #member, (record)->member)

static inline void codec_pointer(struct codec *codec, struct node_pointer *pointer)
{
	codec_u32(codec, &pointer->number);
	codec_u64(codec, &pointer->checksum);
}

/* Of a block from that offset on, so that its checksum can lie in front. */
static inline uint64_t block_checksum(const void *block, size_t from)
{
	return checksum_of((const uint8_t *)block + from, BLOCK_BYTES - from, 0);
}

void codec_uuid(struct codec *codec, const char *name, uint8_t uuid[UUID_BYTES]);
/* A u8 length and so many bytes. `text` has room for `most` and a terminator. Returns whether it is valid. */
bool codec_text(struct codec *codec, const char *name, char *text, size_t most);
void codec_show_text(const struct codec *codec, const char *name, const char *text); /* escaped */

static inline int codec_verdict(const struct codec *codec, bool valid)
{
	return valid && !codec->overrun ? 0 : -EUCLEAN;
}
