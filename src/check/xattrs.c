/* Checks that each extended attribute is complete, is stored under the hash of its name, and exists only once. */
#include "check/checker.h"

static struct key_range pieces_at(uint64_t inode, uint64_t offset)
{
	return items_between(ITEM_XATTR, inode, offset, offset + XATTR_PIECES - 1);
}

/* Appends the attribute's items to `pieces`, and returns whether they are complete. */
static bool read_pieces(struct checker *checker, struct key_range range, struct xattr_record *head,
			struct bytes *pieces)
{
	uint64_t length = 0;
	bool whole = true;
	*head = (struct xattr_record){0};
	ITEM_EACH (checker, item, range) {
		uint64_t piece = item.key.low % XATTR_PIECES;
		if (piece) {
			whole &= item.length && (piece - 1) * VALUE_MAX == length;
			length += item.length;
		} else {
			RECORD_OF(xattr, head, &item);
		}
		bytes_append(pieces, &item, sizeof(item));
	}
	return whole && *head->name && length == head->value_length;
}

static uint64_t offset_for(const struct checker *checker, const char *name, unsigned collision)
{
	return xattr_offset(checker->volume.name_seed, name, collision, 0);
}

/* Whether an attribute of this name is indexed at any offset below `end`. */
static bool is_indexed(struct checker *checker, uint64_t inode, const char *name, uint64_t end)
{
	const struct key_range range = {item_key(ITEM_XATTR, inode, offset_for(checker, name, 0)),
					item_key(ITEM_XATTR, inode, offset_for(checker, name, NAME_COLLISIONS - 1))};
	struct xattr_record head;
	ITEM_EACH (checker, item, range)
		if (item.key.low < end && item.key.low % XATTR_PIECES == 0 && !xattr_decode(&head, &item) &&
		    !strcmp(head.name, name))
			return true;
	return false;
}

static void index_pieces(struct checker *checker, uint64_t inode, const char *name, const struct bytes *pieces)
{
	for (unsigned collision = 0; collision < NAME_COLLISIONS; collision++) {
		uint64_t offset = offset_for(checker, name, collision);
		if (item_first(checker, pieces_at(inode, offset), &checker->scratch))
			continue;
		ARRAY_EACH (struct item, piece, pieces) {
			piece->key.low = offset + piece->key.low % XATTR_PIECES;
			item_put(checker, (struct item_view){piece->key, piece->length, piece->value});
		}
		return;
	}
}

static void check_attribute(struct checker *checker, uint64_t inode, uint64_t offset)
{
	struct key_range range = pieces_at(inode, offset);
	struct bytes pieces = {0};
	struct xattr_record head;
	bool whole = read_pieces(checker, range, &head, &pieces);
	bool placed = offset >= offset_for(checker, head.name, 0) &&
		      offset <= offset_for(checker, head.name, NAME_COLLISIONS - 1);
	if (!whole || is_indexed(checker, inode, head.name, placed ? offset : UINT64_MAX)) {
		found(checker, PROBLEM_XATTR, inode, "%s", *head.name ? head.name : "its name is lost");
		item_remove_all(checker, range);
	} else if (!placed) {
		if (!checker->volume_lost)
			found(checker, PROBLEM_XATTR_INDEX, inode, "%s", head.name);
		item_remove_all(checker, range);
		index_pieces(checker, inode, head.name, &pieces);
	}
	bytes_free(&pieces);
}

void check_xattrs(struct checker *checker)
{
	INODE_EACH (checker, inode) {
		if (!item_first(checker, items_of(ITEM_XATTR, inode.number), &checker->scratch) ||
		    inode_is_orphan(checker, inode.number))
			continue;
		ITEM_EACH (checker, item, items_of(ITEM_XATTR, inode.number)) {
			uint64_t offset = round_down(item.key.low, XATTR_PIECES);
			check_attribute(checker, inode.number, offset);
			item.key.low = offset + XATTR_PIECES - 1;
		}
		if (inode_lacked_flag(checker, inode.number, ITEM_XATTR, INODE_HAS_XATTRS))
			found(checker, PROBLEM_XATTR_INDEX, inode.number, "the inode says that it has none");
	}
}
