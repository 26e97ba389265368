sources += files(
  'assemble.c',
  'bad.c',
  'describe.c',
  'failure.c',
  'labels.c',
  'members.c',
  'pool.c',
  'slots.c',
)
