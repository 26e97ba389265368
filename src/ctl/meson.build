sources += files(
  'ctl.c',
  'scrub.c',
)
