sources += files(
  'acl.c',
  'attributes.c',
  'names.c',
  'options.c',
  'paths.c',
  'rename.c',
  'xattrs.c',
)
