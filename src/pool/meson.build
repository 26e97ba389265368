sources += files(
  'assemble.c',
  'failure.c',
  'labels.c',
  'members.c',
  'pool.c',
  'slots.c',
)
