sources += files(
  'mover.c',
  'scan.c',
)
