#include "learn/price.h"

/* The share of the blocks that do not lie in stripes of that unit yet. */
static double share_left(const struct move_plan *plan)
{
	uint64_t all = 0, left = 0;
	for (size_t index = 0; index < plan->count; index++) {
		ARRAY_EACH (struct extent, extent, &plan->files[index]->extents) {
			all += extent->length;
			left += extent->chunk == plan->unit_blocks ? 0 : extent->length;
		}
	}
	return (double)left / (double)MAX(all, 1);
}

struct price price_stripe(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t unit_blocks, bool formed)
{
	struct study study = {.fs = fs, .asked = true, .owner = ANY_OWNER};
	struct studied_file **files = allocate((count + 1) * sizeof(struct studied_file *));
	for (size_t index = 0; index < count; index++) {
		files[index] = study_load_file(&study, study_file(&study, inodes[index]));
		/* The command also moves what the learner would not. */
		files[index]->movable = files[index]->blocks != 0;
	}
	struct move_plan *plan = plan_create(MOVE_STRIPE, files, count, unit_blocks);
	plan->exact_unit = true;
	bool laid_out = plan_lay_out(&study, plan);
	double share = formed ? share_left(plan) : 1;
	struct price price = {(uint64_t)((double)plan->copied_blocks * share), (nanos)((double)plan->cost * share),
			      !plan->short_of_room};
	bool moves = laid_out && price.blocks;
	if (plan->count)
		price.times = read_times_of(&study, plan, unit_blocks, moves ? AS_PLANNED : AS_IT_IS);
	price.times.together_after += moves ? plan->scattering : 0;
	plan_free(plan);
	free(files);
	study_close(&study);
	return price;
}
