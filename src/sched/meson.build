sources += files(
  'model.c',
  'policy.c',
  'queue.c',
  'transfers.c',
)
