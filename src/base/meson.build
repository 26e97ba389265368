sources += files(
  'base.c',
  'bitmap.c',
  'intervals.c',
  'log_limit.c',
  'map.c',
  'memory_limit.c',
  'nearest.c',
  'runtime.c',
  'service.c',
  'threads.c',
  'text.c',
)
