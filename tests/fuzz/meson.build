# Only clang links these. tests/run builds them with the sanitizers and libFuzzer's coverage.
fuzzers = []
foreach name : ['catalogue', 'checkpoint', 'control', 'frame', 'item', 'label', 'node', 'search', 'volume']
  fuzzers += executable('fuzz-' + name, name + '.c', 'expectations.c',
    dependencies: unit_dependencies,
    link_with: harness,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
alias_target('fuzzers', fuzzers)
