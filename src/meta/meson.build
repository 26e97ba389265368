sources += files(
  'directory.c',
  'extents.c',
  'group.c',
  'inode.c',
  'inode_memory.c',
  'lost.c',
  'past.c',
  'remap.c',
  'sections.c',
  'sums.c',
  'xattr.c',
)
