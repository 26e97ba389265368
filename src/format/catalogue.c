#include "format/catalogue.h"

#include "format/codec.h"

#define ANCHOR_MAGIC UINT32_C(0x4e414650) /* "PFAN" */

enum { CHECKED_FROM = 8, INDEX_ENTRY_BYTES = 38 };

static bool anchor_fields(struct codec *codec, struct anchor *anchor, const struct label *label)
{
	uint32_t magic = ANCHOR_MAGIC;
	uint8_t member[UUID_BYTES];
	memcpy(member, label->member, UUID_BYTES);
	codec_u32(codec, &magic);
	codec_bytes(codec, member, UUID_BYTES);
	codec_u64(codec, &anchor->time.generation);
	codec_u64(codec, &anchor->time.transaction);
	codec_u64(codec, &anchor->seconds);
	codec_u32(codec, &anchor->head_bytes);
	codec_u16(codec, &anchor->count);
	for (int index = 0; index < MIN(anchor->count, ANCHOR_PIECES); index++)
		codec_pointer(codec, &anchor->pieces[index]);
	return magic == ANCHOR_MAGIC && !memcmp(member, label->member, UUID_BYTES) && anchor->count &&
	       anchor->count <= ANCHOR_PIECES && anchor->head_bytes &&
	       anchor->head_bytes <= MIN(HEAD_BYTES_MAX, label->blocks * BLOCK_BYTES);
}

void anchor_encode(const struct anchor *anchor, const struct label *label, void *block)
{
	struct anchor copy = *anchor;
	struct codec codec = codec_writer((uint8_t *)block + CHECKED_FROM, BLOCK_BYTES - CHECKED_FROM);
	memset(block, 0, BLOCK_BYTES);
	anchor_fields(&codec, &copy, label);
	store_u64(block, 0, block_checksum(block, CHECKED_FROM));
}

int anchor_decode(struct anchor *anchor, const struct label *label, const void *block)
{
	struct codec codec = codec_reader((const uint8_t *)block + CHECKED_FROM, BLOCK_BYTES - CHECKED_FROM);
	*anchor = (struct anchor){0};
	bool valid = anchor_fields(&codec, anchor, label);
	return codec_verdict(&codec, valid && load_u64(block, 0) == block_checksum(block, CHECKED_FROM));
}

static void index_fields(struct codec *codec, struct index_entry *entry)
{
	codec_u64(codec, &entry->first.high);
	codec_u64(codec, &entry->first.low);
	codec_u64(codec, &entry->source);
	codec_pointer(codec, &entry->pointer);
	codec_u16(codec, &entry->gaps);
}

static void append_u32(struct bytes *out, size_t value)
{
	store_u32(bytes_extend(out, sizeof(uint32_t)), 0, (uint32_t)value);
}

void head_encode(const struct checkpoint *state, const struct label *label, const struct bytes *indexes,
		 struct bytes *out)
{
	/* A checkpoint must have a zone, though nothing here is read from one. */
	struct zone zone = {.nodes = 1};
	for (unsigned copy = 0; copy < MIRRORS_MAX; copy++)
		zone.block[copy] = label_first_free_block(label);
	struct checkpoint bare = *state;
	bare.levels = 0;
	bare.root = (struct node_pointer){0};
	bare.tree_bytes = 0;
	bare.zone_count = 1;
	bare.zones = &zone;
	bare.nodes_used = &(uint64_t){0};
	bare.bitmap_nodes = (struct bytes){0};
	struct bytes image = {0};
	checkpoint_encode(&bare, &image);
	append_u32(out, image.length);
	append_u32(out, ARRAY_COUNT(struct index_entry, indexes));
	bytes_append(out, image.data, image.length);
	bytes_free(&image);
	ARRAY_EACH (struct index_entry, entry, indexes) {
		struct codec codec = codec_writer(bytes_extend(out, INDEX_ENTRY_BYTES), INDEX_ENTRY_BYTES);
		index_fields(&codec, entry);
	}
}

int head_decode(struct catalogue_head *head, const struct label *label, const void *data, size_t length)
{
	struct codec codec = codec_reader(data, length);
	uint32_t image_bytes = 0, count = 0;
	*head = (struct catalogue_head){0};
	codec_u32(&codec, &image_bytes);
	codec_u32(&codec, &count);
	if (image_bytes > codec.left || checkpoint_decode(&head->state, label, codec.at, image_bytes))
		return -EUCLEAN;
	codec = codec_reader(codec.at + image_bytes, codec.left - image_bytes);
	bool valid = !head->state.levels && count <= codec.left / INDEX_ENTRY_BYTES;
	for (uint32_t index = 0; valid && index < count; index++) {
		struct index_entry entry = {0}, *before = ARRAY_LAST(struct index_entry, &head->indexes);
		index_fields(&codec, &entry);
		valid = key_valid(entry.first) && (!before || key_before(before->first, entry.first));
		bytes_append(&head->indexes, &entry, sizeof entry);
	}
	if (!valid || !changes_valid(codec.at, codec.left)) {
		head_free(head);
		return -EUCLEAN;
	}
	bytes_append(&head->changes, codec.at, codec.left);
	return 0;
}

void head_free(struct catalogue_head *head)
{
	checkpoint_free(&head->state);
	bytes_free(&head->indexes);
	bytes_free(&head->changes);
}

size_t index_search(const struct bytes *indexes, struct key key)
{
	return MAX(keys_before(indexes, sizeof(struct index_entry), key_after(key)), 1) - 1;
}
