bench_folder = get_option('libexecdir') / 'platterfs'

executable('hddsim', 'hddsim.c', dependencies: [platterfs, fuse], install: true, install_dir: bench_folder)
