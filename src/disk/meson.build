sources += files(
  'drive.c',
)
