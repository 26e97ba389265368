sources += files(
  'acl.c',
  'attributes.c',
  'commit.c',
  'io.c',
  'names.c',
  'options.c',
  'orphans.c',
  'paths.c',
  'rename.c',
  'room.c',
  'volume.c',
  'xattrs.c',
)
