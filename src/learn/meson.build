sources += files(
  'records.c',
  'learner.c',
  'plan.c',
  'propose.c',
  'replay.c',
  'scatter.c',
  'study.c',
  'suggest.c',
  'verdict.c',
)
