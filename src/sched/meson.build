sources += files(
  'calibrate.c',
  'model.c',
  'policy.c',
  'queue.c',
  'transfers.c',
)
