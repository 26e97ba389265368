sources += files(
  'scrub.c',
  'scrub_metadata.c',
  'chart.c',
  'compact.c',
  'defrag.c',
  'mover.c',
  'stripe.c',
  'suggest.c',
  'survey.c',
  'walk.c',
)
