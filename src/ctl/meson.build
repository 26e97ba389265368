sources += files(
  'ctl.c',
  'devices.c',
  'jobs.c',
  'request.c',
  'scrub.c',
  'status.c',
  'learning.c',
  'placement.c',
  'reports.c',
  'rights.c',
  'session.c',
  'tuning.c',
)
