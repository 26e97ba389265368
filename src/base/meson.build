sources += files(
  'base.c',
  'bitmap.c',
  'map.c',
  'nearest.c',
  'runtime.c',
  'threads.c',
  'text.c',
)
