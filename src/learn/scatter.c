#include "learn/scatter.h"

#include "learn/plan.h"
#include "learn/replay.h"

/* Packing is worth while if it saves a third of the walk's time, and at least so many seeks. */
enum { SEEKS_SAVED_MIN = 8 };

static struct move_plan *plan_walk(struct study *study, const uint64_t *inodes, size_t count)
{
	struct studied_file **files = allocate((count + 1) * sizeof(struct studied_file *));
	struct visit *visits = allocate((count + 1) * sizeof(*visits));
	uint32_t kept = 0;
	for (size_t index = 0; index < count; index++) {
		struct studied_file *file = study_load_file(study, study_file(study, inodes[index]));
		if (!file->movable || studied_is_striped(file) || file->learned || file->mark ||
		    file->blocks > study_packable_blocks(study->fs))
			continue;
		file->mark = true;
		files[kept] = file;
		visits[kept] = (struct visit){
			.inode = inodes[index], .blocks = (uint32_t)file->blocks, .began = kept, .ended = kept + 1};
		kept++;
	}
	study_set_visits(study, visits, kept);
	struct move_plan *plan = plan_create(MOVE_PACK, files, kept, 0);
	free(visits);
	free(files);
	return plan;
}

struct scatter scatter_survey(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t owner, struct job **job)
{
	struct study study = {.fs = fs, .asked = true, .owner = owner};
	struct move_plan *plan = plan_walk(&study, inodes, count);
	struct scatter scatter = {0};
	if (plan_lay_out(&study, plan)) {
		scatter =
			(struct scatter){plan->count, plan->blocks, replay(&study, study.visits, study.count, AS_IT_IS),
					 replay(&study, study.visits, study.count, AS_PLANNED)};
		nanos gain = scatter.read_time - scatter.packed_time;
		scatter.needs_repair = gain > scatter.read_time / 3 && gain > SEEKS_SAVED_MIN * study_seek_time(fs);
	}
	if (job)
		*job = pack_start(fs, plan->inodes, scatter.needs_repair ? plan->count : 0, plan->device, plan->blocks,
				  false);
	plan_free(plan);
	study_close(&study);
	return scatter;
}
