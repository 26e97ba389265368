sources += files(
  'mount.c',
)
