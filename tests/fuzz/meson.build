fuzz_lib = static_library('fuzz', 'fuzz.c', dependencies: base_dep)

foreach name, parts_used : {
  'broker': broker_dep,
  'config': base_dep,
  'control': core_dep,
  'event': base_dep,
  'lmdb': [base_dep, lmdb],
  'record': l2_dep,
  'wire': bus_dep,
}
  target = declare_dependency(link_with: fuzz_lib, dependencies: parts_used,
    link_whole: static_library(name + '_target', name + '.c', dependencies: parts_used))
  test('fuzz_' + name,
    executable(name + '_test', 'replay.c', dependencies: [target, support_dep],
      c_args: '-DFUZZ_CORPUS="@0@"'.format(meson.current_source_dir() / 'corpus' / name)),
    suite: 'fuzz', timeout: 120)

  # Only clang can link this, and ./run fuzz asks for it.
  executable(name + '_fuzzer', dependencies: target, link_args: '-fsanitize=fuzzer',
    build_by_default: false)
endforeach
