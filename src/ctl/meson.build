sources += files(
  'ctl.c',
  'devices.c',
  'scrub.c',
  'placement.c',
  'reports.c',
  'tuning.c',
)
