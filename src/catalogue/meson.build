sources += files(
  'cells.c',
  'gaps.c',
  'keeper.c',
  'schedule.c',
  'sweep.c',
  'update.c',
  'verify.c',
)
