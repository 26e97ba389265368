sources += files(
  'bad_areas.c',
  'calibrate.c',
  'costs.c',
  'model.c',
  'policy.c',
  'queue.c',
  'standby.c',
  'streams.c',
  'transfers.c',
  'turns.c',
)
