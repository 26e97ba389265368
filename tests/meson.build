subdir('unit')
subdir('fuzz')

shared_module('syslog_to_file', 'syslog_to_file.c', name_prefix: '', override_options: ['b_sanitize=none'])
