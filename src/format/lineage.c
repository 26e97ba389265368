#include "format/lineage.h"

#include "format/codec.h"

void lineage_begin_era(struct lineage *lineage, uint64_t first, uint64_t mark)
{
	if (lineage->count == ERAS_MAX)
		memmove(lineage->eras, lineage->eras + 1, --lineage->count * sizeof *lineage->eras);
	lineage->eras[lineage->count++] = (struct era){first, mark};
}

uint64_t lineage_mark(const struct lineage *lineage)
{
	return lineage->count ? lineage->eras[lineage->count - 1].mark : 0;
}

/* Whether `later` has had further mounts, and the first of them began where `earlier` ends. */
static bool leads_to(const struct stamp *earlier, const struct lineage *later, unsigned lead)
{
	unsigned next = later->count;
	while (next && later->eras[next - 1].mark != lineage_mark(&earlier->lineage))
		next--;
	bool may_be_forgotten = !earlier->lineage.count || later->count == ERAS_MAX;
	return next < later->count && (next || may_be_forgotten) &&
	       earlier->generation < later->eras[next].first + lead;
}

enum kinship stamp_kinship(const struct stamp *one, const struct stamp *other, unsigned lead)
{
	if (lineage_mark(&one->lineage) == lineage_mark(&other->lineage))
		return one->generation == other->generation  ? KIN_SAME
		       : one->generation < other->generation ? KIN_OLDER
							     : KIN_NEWER;
	if (leads_to(one, &other->lineage, lead))
		return KIN_OLDER;
	return leads_to(other, &one->lineage, 0) ? KIN_NEWER : KIN_DIVERGED;
}

bool lineage_fields(struct codec *codec, struct lineage *lineage)
{
	codec_u8(codec, &lineage->count);
	bool valid = lineage->count <= ERAS_MAX;
	for (unsigned index = 0; valid && index < lineage->count; index++) {
		struct era *era = &lineage->eras[index];
		codec_u64(codec, &era->first);
		codec_u64(codec, &era->mark);
		CODEC_SHOW(codec, "%s%" PRIu64 ":%016" PRIx64, index ? "," : " eras=", era->first, era->mark);
		valid = era->first <= INT64_MAX;
	}
	return valid;
}
