sources += files(
  'ctl.c',
  'scrub.c',
  'placement.c',
  'reports.c',
  'tuning.c',
)
