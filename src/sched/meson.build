sources += files(
  'bad_areas.c',
  'calibrate.c',
  'costs.c',
  'crowd.c',
  'model.c',
  'pacer.c',
  'policy.c',
  'queue.c',
  'standby.c',
  'streams.c',
  'transfers.c',
  'turns.c',
)
