sources += files(
  'cache.c',
  'check.c',
  'evict.c',
  'fetch.c',
  'loans.c',
  'locate.c',
  'rescue.c',
  'slab.c',
  'source.c',
  'verify.c',
)
