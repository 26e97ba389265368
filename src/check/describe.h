/* The records of the disk format as text, a line each: a word, and then fields as NAME=VALUE. */
#pragma once

#include "format/items.h"

#include <stdio.h>

void describe_label(FILE *out, const struct label *label);
void describe_checkpoint(FILE *out, const struct checkpoint *checkpoint); /* without its tables */
void describe_tables(FILE *out, const struct checkpoint *checkpoint);	  /* a line for each member and zone */
void describe_item(FILE *out, const struct item *item);			  /* any bytes will do */
const char *describe_copy_name(unsigned copy); /* of the field that says where that copy of a node or zone lies */
