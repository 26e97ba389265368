/* A small volume that has one of everything, and ways to damage a volume that is not mounted. */
#pragma once

#include "check/check.h"
#include "machine.h"

enum { SAMPLE_FILE_BYTES = 40 * 4096 + 123, SAMPLE_MANY = 120, SAMPLE_XATTR_BYTES = 2500, SAMPLE_TARGET_BYTES = 1500 };
enum { TAG_A = 1, TAG_B, TAG_DEEP, TAG_LEFT, TAG_RIGHT, TAG_MANY };

/* Inode numbers. /a has the xattr user.note, /dir/hard is a link to /b, and /left and /right are a stripe group. */
struct sample {
	uint64_t a, b, dir, sub, deep, link, left, right, reserved, many, group;
};

/* Not mounted. Its nodes are small, so that the tree has many leaves. */
struct machine *sample_create(struct plan plan, struct sample *sample);
void sample_expect_many(struct machine *machine);
void sample_expect(struct machine *machine); /* every file, on the mounted volume */

struct verdict {
	struct check_result result;
	int status;
	struct error error;
	char names[1024]; /* of the problems found, each once and followed by a space */
	uint64_t digest;  /* of all lines, in their order */
};

/* So little that the tables of the sample volume go to scratch files. */
enum { CHECK_MEMORY_TINY = 2048 };

/* Unless the settings name an amount, a machine with an odd seed checks with CHECK_MEMORY_TINY. */
struct verdict machine_check(struct machine *machine, struct check_settings settings);
/* Repairs two copies of the volume, with much memory and with little. The lines and the items must be the same. */
void machine_expect_same_repair(struct machine *machine);
void machine_expect_clean(struct machine *machine);
bool verdict_names(const struct verdict *verdict, const char *name);

/* Mounts, reads all that can be reached, changes a little, and unmounts. Returns how many calls failed. */
unsigned machine_exercise(struct machine *machine);

/* Changes items behind the filesystem's back, under valid checksums. */
struct tamper {
	struct machine *machine;
	struct store store;
};

struct tamper *tamper_open(struct machine *machine);
void tamper_close(struct tamper *tamper);
struct item tamper_get(struct tamper *tamper, enum item_type type, uint64_t id, uint64_t offset); /* or the next */
void tamper_put(struct tamper *tamper, const struct item *item);
void tamper_delete(struct tamper *tamper, struct key key);

#define TAMPER_PUT(tamper, item_key, codec, record)    \
	do {                                           \
		struct item made_ = {.key = item_key}; \
		codec##_encode(record, &made_);        \
		tamper_put(tamper, &made_);            \
	} while (0)

/* Blocks, on the disks themselves. */

struct label peek_label(struct machine *machine);
struct checkpoint peek_checkpoint(struct machine *machine);			    /* for checkpoint_free */
void poke_checkpoint(struct machine *machine, const struct checkpoint *checkpoint); /* into every slot */
void make_version(struct machine *machine, uint32_t version);			    /* relabels it as an older format */
void wipe_signature(struct medium *medium);					    /* as wipefs does */
/* The block, on the first mirror, of the node of that level on the way to `key`. */
uint64_t peek_node_block(struct machine *machine, struct key key, unsigned level);
void destroy_node(struct machine *machine, uint64_t block); /* every copy of the one in that block */
void destroy_block(struct medium *medium, uint64_t block);
