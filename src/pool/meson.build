sources += files(
  'absence.c',
  'assemble.c',
  'bad.c',
  'blame.c',
  'describe.c',
  'failure.c',
  'find.c',
  'labels.c',
  'members.c',
  'mirrors.c',
  'pool.c',
  'slots.c',
)
