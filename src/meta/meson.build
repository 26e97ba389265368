sources += files(
  'directory.c',
  'extents.c',
  'group.c',
  'inode.c',
  'xattr.c',
)
