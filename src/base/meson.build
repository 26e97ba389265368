sources += files(
  'base.c',
  'bitmap.c',
  'map.c',
  'runtime.c',
  'threads.c',
  'text.c',
)
