#include "learn/price.h"

#include "learn/suggest.h"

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
		files[index]->movable =
			files[index]->blocks != 0; /* the command also moves what the learner would not */
	}
	struct move_plan *plan = plan_create(MOVE_STRIPE, files, count, unit_blocks);
	plan->exact_unit = true;
	bool laid_out = plan_lay_out(&study, plan);
	double share = formed ? share_left(plan) : 1;
	struct price price = {(uint64_t)((double)plan->copied_blocks * share), (nanos)((double)plan->cost * share),
			      !plan->short_of_room};
	if (plan->count) {
		enum replayed_layout after = laid_out && price.blocks ? AS_PLANNED : AS_IT_IS;
		uint32_t files_count = (uint32_t)plan->count;
		price.together_now = time_in_turn(&study, plan, files_count, unit_blocks, AS_IT_IS);
		price.together_after = time_in_turn(&study, plan, files_count, unit_blocks, after) +
				       (after == AS_PLANNED ? plan->scattering : 0);
		price.alone_now = time_in_turn(&study, plan, 1, 0, AS_IT_IS);
		price.alone_after = time_in_turn(&study, plan, 1, 0, after);
	}
	plan_free(plan);
	free(files);
	study_close(&study);
	return price;
}
