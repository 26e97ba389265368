# The suite NAME is test_NAME.c.
suites = [
  'absence',
  'arithmetic',
  'balance',
  'bad_metadata',
  'calibrate',
  'codecs',
  'copies',
  'copy_cuts',
  'copy_failures',
  'crash',
  'damage',
  'deletions',
  'double_faults',
  'draining',
  'everyday_reads',
  'eviction',
  'faults',
  'file',
  'former_mirrors',
  'full',
  'giving_up',
  'guarantees',
  'health',
  'jobs',
  'last_copies',
  'layout',
  'learn',
  'limits',
  'locking',
  'member_failure',
  'mechanism',
  'memory',
  'migration',
  'mirrors',
  'names',
  'options',
  'overwrite',
  'patterns',
  'pool_cuts',
  'pools',
  'placement',
  'priority',
  'problems',
  'readahead',
  'readahead_cost',
  'repairs',
  'resilver',
  'returns',
  'safety',
  'scheduling',
  'scrub',
  'siblings',
  'simulation',
  'sleep',
  'spares',
  'spill',
  'ssd',
  'ssd_loss',
  'stalls',
  'standby',
  'store',
  'text',
  'threads',
  'upkeep',
  'verify',
  'writing',
]

unit_dependencies = [mechanism, populate, dependency('check')]
harness = static_library('harness', dependencies: unit_dependencies, sources: files(
  'copies.c',
  'files.c',
  'jobs.c',
  'kernel.c',
  'machine.c',
  'medium.c',
  'model.c',
  'pool.c',
  'simulation.c',
  'soundness.c',
  'sparse.c',
  'tamper.c',
  'workload.c',
))

unit_sources = files('main.c')
foreach name : suites
  unit_sources += files('test_@0@.c'.format(name))
endforeach
unit = executable('unit', unit_sources, dependencies: unit_dependencies, link_with: harness)

foreach name : suites
  test(name, unit, env: {'CK_RUN_SUITE': name}, suite: 'unit', timeout: 1800)
endforeach

# The one suite that ThreadSanitizer runs, so that its build need not compile the others.
executable('threads', 'main.c', 'test_threads.c',
  dependencies: unit_dependencies,
  link_with: harness,
  build_by_default: false,
)
