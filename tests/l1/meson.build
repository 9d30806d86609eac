l1_rig_dep = declare_dependency(
  link_with: static_library('l1_rig', 'rig.c', dependencies: [l1_dep, support_dep]),
  dependencies: [l1_dep, command_dep])

foreach name, link_args : {
  'allocation': ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=mmap64'],
  'entries': [],
  'memory': [],
  'model': [],
  'threads': ['-Wl,--wrap=syscall'],
  'traces': [],
}
  test('l1_' + name,
    executable('l1_' + name + '_test', name + '_test.c', dependencies: l1_rig_dep,
      link_args: link_args),
    suite: 'l1', timeout: 300)
endforeach
