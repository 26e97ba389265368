# What ties platterfs into udev, systemd and bash. Each of them also looks under /usr/local.
helper_folder = get_option('libexecdir') / 'platterfs'
executable('identify', 'identify.c', dependencies: platterfs, install: true, install_dir: helper_folder)
install_data('look-after', 'tell-systemd', install_dir: helper_folder)
configure_file(
  input: '61-platterfs.rules.in',
  output: '61-platterfs.rules',
  configuration: {'identify': get_option('prefix') / helper_folder / 'identify'},
  install_dir: 'lib/udev/rules.d',
)

install_data(
  'platterfs-defrag@.service',
  'platterfs-defrag@.timer',
  'platterfs-health.timer',
  'platterfs-scrub.timer',
  'platterfs-scrub@.service',
  'platterfs-scrub@.timer',
  'platterfs-status@.service',
  'platterfs-status@.timer',
  install_dir: 'lib/systemd/system',
)
foreach unit : ['platterfs-health.service', 'platterfs-scrub.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'look_after': get_option('prefix') / helper_folder / 'look-after'},
    install_dir: 'lib/systemd/system',
  )
endforeach

# bash loads a completion by the command's name.
foreach program : ['platterfs', 'platterfs-bench', 'mkfs.platterfs', 'mount.platterfs', 'fsck.platterfs']
  install_data('completion.bash', rename: program, install_dir: get_option('datadir') / 'bash-completion/completions')
endforeach
