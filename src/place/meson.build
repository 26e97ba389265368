sources += files(
  'growth.c',
  'lane.c',
)
