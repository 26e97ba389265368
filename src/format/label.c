/* The label and the stamp, which identify a member and its age. */
#include "format/codec.h"
#include "format/decoy.h"

static const char label_magic[8] = {'P', 'L', 'A', 'T', 'T', 'E', 'R', 'F'};

/*
 * The fields of a label and of a stamp lie within the first sector, so a drive with 512-byte sectors cannot tear them.
 */
enum { LABEL_CHECKSUM_AT = 8, LABEL_FIELDS_AT = 16, STAMP_BYTES = UUID_BYTES + 8 };
enum { LINEAGE_AT = STAMP_BYTES + 8, LINEAGE_CHECKSUM_AT = LINEAGE_AT + LINEAGE_BYTES_MAX };

static void label_fields(struct codec *codec, struct label *label)
{
	CODEC_FIELD(codec, label, version);
	CODEC_FIELD(codec, label, compatible);
	CODEC_FIELD(codec, label, read_only_compatible);
	CODEC_FIELD(codec, label, incompatible);
	codec_uuid(codec, "volume", label->volume);
	codec_uuid(codec, "member", label->member);
	CODEC_FIELD(codec, label, device);
	CODEC_FIELD(codec, label, blocks);
	CODEC_FIELD(codec, label, node_bytes);
	CODEC_FIELD(codec, label, slot_blocks);
	CODEC_FIELD(codec, label, log_blocks);
	codec_bytes(codec, label->name, sizeof label->name);
	codec_show_text(codec, "name", label->name);
	codec_uuid(codec, "new_uuid", label->new_uuid);
}

const uint8_t *label_uuid(const struct label *label)
{
	return memcmp(label->new_uuid, (uint8_t[UUID_BYTES]){0}, UUID_BYTES) ? label->new_uuid : label->volume;
}

void label_copy_names(struct label *label, const struct label *source)
{
	memcpy(label->name, source->name, sizeof label->name);
	memcpy(label->new_uuid, source->new_uuid, UUID_BYTES);
}

void label_encode(const struct label *label, void *block)
{
	struct label copy = *label;
	struct codec codec = codec_writer((uint8_t *)block + LABEL_FIELDS_AT, BLOCK_BYTES - LABEL_FIELDS_AT);
	memset(block, 0, BLOCK_BYTES);
	memcpy(block, label_magic, sizeof label_magic);
	label_fields(&codec, &copy);
	decoy_encode(label, label_uuid(label), block);
	store_u64(block, LABEL_CHECKSUM_AT, block_checksum(block, LABEL_FIELDS_AT));
}

void label_describe(const struct label *label, FILE *out)
{
	struct label copy = *label;
	label_fields(&(struct codec){(uint8_t[BLOCK_BYTES]){0}, BLOCK_BYTES, .writing = true, .shown = out}, &copy);
}

/* Whether the checksum fails only for the decoy. It has a sector of its own, so a power cut may leave the old one. */
static bool only_decoy_differs(const void *block)
{
	uint8_t mended[BLOCK_BYTES];
	struct label label;
	if (label_decode_fields(&label, block))
		return false;
	decoy_encode(&label, label_uuid(&label), memcpy(mended, block, BLOCK_BYTES));
	return load_u64(block, LABEL_CHECKSUM_AT) == block_checksum(mended, LABEL_FIELDS_AT);
}

bool label_is_wiped(const void *block)
{
	return !memcmp(block, label_magic, sizeof label_magic) && decoy_examine(block) == DECOY_ERASED &&
	       only_decoy_differs(block);
}

int label_decode(struct label *label, const void *block)
{
	if (memcmp(block, label_magic, sizeof label_magic) != 0)
		return -EMEDIUMTYPE;
	if (load_u64(block, LABEL_CHECKSUM_AT) == block_checksum(block, LABEL_FIELDS_AT))
		return label_decode_fields(label, block);
	enum decoy_state decoy = decoy_examine(block);
	if (decoy == DECOY_ERASED && !label_decode_fields(label, block) && label->version >= 3)
		return -EMEDIUMTYPE;
	bool torn = (decoy == DECOY_BLANK || decoy == DECOY_INTACT) && only_decoy_differs(block);
	return torn ? label_decode_fields(label, block) : -EUCLEAN;
}

int label_decode_fields(struct label *label, const void *block)
{
	struct codec codec = codec_reader((const uint8_t *)block + LABEL_FIELDS_AT, BLOCK_BYTES - LABEL_FIELDS_AT);
	label_fields(&codec, label);
	if (label->version > FORMAT_VERSION || label->incompatible & ~(uint64_t)FEATURES_INCOMPATIBLE_KNOWN)
		return -EPROTONOSUPPORT;
	bool sized = label->node_bytes >= NODE_BYTES_MIN && label->node_bytes <= NODE_BYTES_MAX &&
		     label->node_bytes % BLOCK_BYTES == 0 && label->slot_blocks >= 4 &&
		     label->slot_blocks <= SLOT_BLOCKS_MAX && label->log_blocks >= LOG_BLOCKS_MIN &&
		     label->log_blocks <= LOG_BLOCKS_MAX && label->blocks <= DEVICE_BLOCKS_MAX &&
		     label->blocks > label_first_free_block(label) + 1;
	return codec_verdict(&codec, sized && label->version >= FORMAT_VERSION_OLDEST && label->device < DEVICES_MAX &&
					     !label->name[VOLUME_NAME_MAX]);
}

void stamp_encode(const uint8_t member[UUID_BYTES], const struct stamp *stamp, void *block)
{
	struct lineage lineage = stamp->lineage;
	struct codec codec = codec_writer((uint8_t *)block + LINEAGE_AT, LINEAGE_BYTES_MAX);
	memset(block, 0, BLOCK_BYTES);
	memcpy(block, member, UUID_BYTES);
	store_u64(block, UUID_BYTES, stamp->generation);
	store_u64(block, STAMP_BYTES, checksum_of(block, STAMP_BYTES, 0));
	lineage_fields(&codec, &lineage);
	if (lineage.count)
		store_u64(block, LINEAGE_CHECKSUM_AT, checksum_of(block, LINEAGE_CHECKSUM_AT, 0));
}

int stamp_decode(const uint8_t member[UUID_BYTES], struct stamp *stamp, const void *block)
{
	if (memcmp(block, member, UUID_BYTES) != 0 ||
	    load_u64(block, STAMP_BYTES) != checksum_of(block, STAMP_BYTES, 0))
		return -EUCLEAN;
	*stamp = (struct stamp){load_u64(block, UUID_BYTES)};
	struct codec codec = codec_reader((const uint8_t *)block + LINEAGE_AT, LINEAGE_BYTES_MAX);
	bool valid = lineage_fields(&codec, &stamp->lineage);
	uint64_t checksum = stamp->lineage.count ? checksum_of(block, LINEAGE_CHECKSUM_AT, 0) : 0;
	return codec_verdict(&codec, valid && load_u64(block, LINEAGE_CHECKSUM_AT) == checksum);
}
