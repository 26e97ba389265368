sources += files(
  'evict.c',
)
