/*
 * Which mounts have led to a state of the volume. Generations alone cannot tell two clones apart, since both go on
 * counting from the same number. So each writable mount draws a random mark, and checkpoints and stamps list the marks
 * of the last mounts. Nothing here touches a disk.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { ERAS_MAX = 24, ERA_BYTES = 16, LINEAGE_BYTES_MAX = 1 + ERAS_MAX * ERA_BYTES };

/* The checkpoints that one mount wrote. */
struct era {
	uint64_t first; /* generation */
	uint64_t mark;
};

/* Oldest first. It is empty before the first mount, and in format versions 1 and 2. */
struct lineage {
	uint8_t count;
	struct era eras[ERAS_MAX];
};

/* A point in a volume's history. */
struct stamp {
	uint64_t generation;
	struct lineage lineage;
};

enum kinship {
	KIN_SAME,
	KIN_OLDER, /* an ancestor. One from before all the other's eras is presumed to be that. */
	KIN_NEWER,
	KIN_DIVERGED, /* each has had a checkpoint that the other has not */
};

void lineage_begin_era(struct lineage *lineage, uint64_t first, uint64_t mark); /* forgets the oldest if it must */
uint64_t lineage_mark(const struct lineage *lineage);				/* the last; 0 if there is none */
/* What `one` is to `other`. `one` may count `lead` generations that no checkpoint ever got, as a member's stamp does.
 */
enum kinship stamp_kinship(const struct stamp *one, const struct stamp *other, unsigned lead);

struct codec;
bool lineage_fields(struct codec *codec, struct lineage *lineage); /* returns whether it is valid */
