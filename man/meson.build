pages = [
  'fsck.platterfs.8',
  'mkfs.platterfs.8',
  'mount.platterfs.8',
  'platterfs-bench.1',
  'platterfs-format.5',
  'platterfs-guide.7',
  'platterfs-json.5',
  'platterfs.1',
  'platterfs.5',
]

scdoc = find_program('scdoc')
foreach page : pages
  custom_target(page,
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach
