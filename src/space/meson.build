sources += files(
  'regions.c',
  'reserve.c',
  'retired.c',
  'runs.c',
  'space.c',
  'spread.c',
)
