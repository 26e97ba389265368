sources += files(
  'regions.c',
  'runs.c',
  'space.c',
)
