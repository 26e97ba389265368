sources += files(
  'ctl.c',
  'devices.c',
  'scrub.c',
  'status.c',
  'placement.c',
  'reports.c',
  'rights.c',
  'session.c',
  'tuning.c',
)
