bench_folder = get_option('libexecdir') / 'platterfs-bench'

# The emulated drive, which the unit tests use too.
mechanism = declare_dependency(
  link_with: static_library('mechanism', 'mechanism.c', dependencies: platterfs),
  include_directories: '.',
  dependencies: platterfs,
)

executable('hddsim', 'hddsim.c', dependencies: [mechanism, fuse], install: true, install_dir: bench_folder)

# Volumes of many files, likewise.
populate = declare_dependency(link_with: static_library('populate', 'populate.c', dependencies: platterfs))

executable('populate', 'populate_main.c', dependencies: [populate, platterfs], install: true, install_dir: bench_folder)

executable('platterfs-bench',
  'src/alternate.c',
  'src/apriori.c',
  'src/chart.c',
  'src/clock.c',
  'src/contention.c',
  'src/daemon.c',
  'src/everyday.c',
  'src/eviction.c',
  'src/failure.c',
  'src/fhe.c',
  'src/head.c',
  'src/main.c',
  'src/mix.c',
  'src/online.c',
  'src/power.c',
  'src/prefetch.c',
  'src/process.c',
  'src/readers.c',
  'src/report.c',
  'src/root.c',
  'src/scale.c',
  'src/script.c',
  'src/simulate.c',
  'src/simulator.c',
  'src/small.c',
  'src/target.c',
  'src/trace.c',
  'src/workload.c',
  '../tools/platterfs/client.c',
  include_directories: '../tools',
  c_args: '-DBENCH_FOLDER="@0@"'.format(bench_folder),
  dependencies: [mechanism, dependency('smartcols')],
  install: true,
)

foreach script : [
  'databases.py',
  'emulated_disk.py',
  'headline.py',
  'limits.py',
  'loads.py',
  'programs.py',
  'python-with',
  'real.py',
  'root/events.py',
  'streams.py',
  'suite.py',
  'tenseal/apriori.py',
  'tenseal/support.py',
  'volumes.py',
]
  configure_file(input: script, output: '@PLAINNAME@', copy: true, install_dir: bench_folder)
endforeach
install_subdir('fio', install_dir: get_option('datadir') / 'platterfs')
