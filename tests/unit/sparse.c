#include "sparse.h"

enum { FANOUT_BITS = 6, FANOUT = 1 << FANOUT_BITS, TOP_LEVEL = 6 };

struct content {
	uint64_t references;
	uint8_t bytes[BLOCK_BYTES];
};

struct branch {
	uint64_t references;
	union {
		struct branch *branches[FANOUT];
		struct content *contents[FANOUT]; /* at level 0 */
	};
};

static const uint8_t zeros[BLOCK_BYTES];

struct content *content_make(const void *bytes, struct content *like)
{
	if (like && memcmp(bytes, like->bytes, BLOCK_BYTES) == 0)
		return content_hold(like);
	if (memcmp(bytes, zeros, BLOCK_BYTES) == 0)
		return NULL;
	struct content *content = reallocate(NULL, sizeof *content);
	content->references = 1;
	memcpy(content->bytes, bytes, BLOCK_BYTES);
	return content;
}

struct content *content_hold(struct content *content)
{
	if (content)
		content->references++;
	return content;
}

void content_drop(struct content *content)
{
	if (content && --content->references == 0)
		free(content);
}

void content_read(const struct content *content, void *bytes)
{
	memcpy(bytes, content ? content->bytes : zeros, BLOCK_BYTES);
}

static unsigned index_at(uint64_t block, unsigned level)
{
	return (block >> level * FANOUT_BITS) % FANOUT;
}

static void branch_drop(struct branch *branch, unsigned level)
{
	if (!branch || --branch->references)
		return;
	for (unsigned i = 0; i < FANOUT; i++)
		if (level)
			branch_drop(branch->branches[i], level - 1);
		else
			content_drop(branch->contents[i]);
	free(branch);
}

/* Trades a reference to the branch for one that nobody shares. */
static struct branch *branch_own(struct branch *shared, unsigned level)
{
	if (shared && shared->references == 1)
		return shared;
	struct branch *own = allocate(sizeof *own);
	if (shared) {
		*own = *shared;
		shared->references--;
		for (unsigned i = 0; i < FANOUT; i++)
			if (!level)
				content_hold(own->contents[i]);
			else if (own->branches[i])
				own->branches[i]->references++;
	}
	own->references = 1;
	return own;
}

struct content *sparse_get(const struct sparse *sparse, uint64_t block)
{
	const struct branch *branch = sparse->root;
	for (unsigned level = TOP_LEVEL; branch && level; level--)
		branch = branch->branches[index_at(block, level)];
	return branch ? branch->contents[index_at(block, 0)] : NULL;
}

void sparse_set(struct sparse *sparse, uint64_t block, struct content *content)
{
	ASSERT(block < SPARSE_BLOCKS_MAX);
	struct content *old = sparse_get(sparse, block);
	if (old == content)
		return;
	struct branch **place = &sparse->root;
	for (unsigned level = TOP_LEVEL; level; level--) {
		*place = branch_own(*place, level);
		place = &(*place)->branches[index_at(block, level)];
	}
	*place = branch_own(*place, 0);
	(*place)->contents[index_at(block, 0)] = content_hold(content);
	content_drop(old);
}

void sparse_clear(struct sparse *sparse, uint64_t first, uint64_t end)
{
	for (uint64_t block = first; block < end;) {
		const struct branch *branch = sparse->root;
		unsigned level = TOP_LEVEL;
		for (; branch && level; level--)
			branch = branch->branches[index_at(block, level)];
		if (branch)
			sparse_set(sparse, block, NULL);
		block = branch ? block + 1 : round_up(block + 1, UINT64_C(1) << (level + 1) * FANOUT_BITS);
	}
}

struct sparse sparse_copy(const struct sparse *sparse)
{
	if (sparse->root)
		sparse->root->references++;
	return *sparse;
}

void sparse_free(struct sparse *sparse)
{
	branch_drop(sparse->root, TOP_LEVEL);
	sparse->root = NULL;
}
