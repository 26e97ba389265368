sources += files(
  'lane.c',
)
