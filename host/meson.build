host_lib = static_library('host',
  'control.c',
  'figures.c',
  'host.c',
  'journal.c',
  'loads.c',
  'open.c',
  'outbox.c',
  'registry.c',
  'relay.c',
  dependencies: base_dep)
host_dep = declare_dependency(link_with: host_lib, dependencies: base_dep)
