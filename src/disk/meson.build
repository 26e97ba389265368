sources += files(
  'drive.c',
  'simulated.c',
  'sparse.c',
)
