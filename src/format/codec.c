#include "format/codec.h"

#include "base/text.h"

#include <uuid/uuid.h>

void codec_uuid(struct codec *codec, const char *name, uint8_t uuid[UUID_BYTES])
{
	char text[UUID_STR_LEN];
	codec_bytes(codec, uuid, UUID_BYTES);
	if (codec->shown)
		uuid_unparse_lower(uuid, text);
	CODEC_SHOW(codec, " %s=%s", name, text);
}

void codec_show_text(const struct codec *codec, const char *name, const char *text)
{
	char *escaped = codec->shown ? name_escape(text) : NULL;
	CODEC_SHOW(codec, " %s=%s", name, escaped);
	free(escaped);
}

bool codec_text(struct codec *codec, const char *name, char *text, size_t most)
{
	uint8_t length = (uint8_t)strlen(text);
	codec_u8(codec, &length);
	if (length > most)
		return false;
	codec_bytes(codec, text, length);
	codec_show_text(codec, name, text);
	return strlen(text) == length;
}
