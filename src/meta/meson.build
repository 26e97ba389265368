sources += files(
  'directory.c',
  'xattr.c',
)
