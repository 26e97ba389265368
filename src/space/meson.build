sources += files(
  'claims.c',
  'regions.c',
  'space.c',
  'zones.c',
)
