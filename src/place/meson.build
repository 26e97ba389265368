sources += files(
  'bands.c',
  'claims.c',
  'devices.c',
  'files.c',
  'groups.c',
  'growth.c',
  'lane.c',
  'mirrors.c',
  'moves.c',
  'place.c',
  'rebalance.c',
  'zones.c',
)
