sources += files(
  'cache.c',
  'evict.c',
  'fetch.c',
  'slab.c',
)
