sources += files(
  'base.c',
  'bitmap.c',
  'map.c',
  'runtime.c',
  'simulation.c',
  'threads.c',
  'text.c',
)
