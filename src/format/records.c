/* What follows from the fields of a record. items.c has the codecs. */
#include "format/items.h"

uint64_t inode_durable_blocks(const struct inode_record *inode)
{
	uint64_t blocks = 0;
	EACH_COPY (copy, ALL_MAPS & ~CACHED_MAP)
		blocks += inode->copy_blocks[copy];
	return blocks;
}

unsigned inode_maps(const struct inode_record *inode)
{
	unsigned maps = 0;
	EACH_COPY (copy, ALL_MAPS)
		maps |= inode->copy_blocks[copy] ? 1U << copy : 0;
	return maps;
}

bool inode_backlog(const struct inode_record *inode, struct backlog_record *backlog)
{
	unsigned wanted = inode_is_wanted(inode) ? policy_maps(&inode->policy) : 0;
	*backlog = (struct backlog_record){0};
	EACH_COPY (copy, wanted)
		backlog->blocks += inode->blocks - MIN(inode->blocks, inode->copy_blocks[copy]);
	return wanted && (backlog->blocks || inode->outdated_copies || inode_maps(inode) & ~(wanted | CACHED_MAP));
}

void damage_set_path(struct damage_record *record, const char *path)
{
	size_t length = strlen(path);
	bool cut = length > DAMAGE_PATH_MAX;
	(void)snprintf(record->path, sizeof(record->path), "%s%s", cut ? "..." : "",
		       cut ? path + length - (DAMAGE_PATH_MAX - strlen("...")) : path);
}
