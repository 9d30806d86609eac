# Only the tierce command links this.
broker_lib = static_library('broker',
  'broker.c',
  'confirm.c',
  'log.c',
  'ports.c',
  'relays.c',
  'report.c',
  'requests.c',
  'seal.c',
  'subscribers.c',
  dependencies: [bus_dep, lmdb])
broker_dep = declare_dependency(link_with: broker_lib, dependencies: [bus_dep, lmdb])
