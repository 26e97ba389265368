sources += files(
  'ctl.c',
)
