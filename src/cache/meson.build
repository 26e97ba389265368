sources += files(
  'cache.c',
  'evict.c',
  'fetch.c',
  'rescue.c',
  'slab.c',
  'source.c',
  'verify.c',
)
