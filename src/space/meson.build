sources += files(
  'regions.c',
  'reserve.c',
  'runs.c',
  'space.c',
)
