sources += files(
  'scrub.c',
  'scrub_metadata.c',
)
