sources += files(
  'regions.c',
  'reserve.c',
  'retained.c',
  'retired.c',
  'runs.c',
  'space.c',
  'spread.c',
)
