sources += files(
  'census.c',
  'holdings.c',
  'leveller.c',
  'rebuilder.c',
  'reliance.c',
  'safety.c',
  'scrub.c',
  'scrub_data.c',
  'scrub_metadata.c',
  'scrub_retired.c',
  'surplus.c',
)
