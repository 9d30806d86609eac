bus_lib = static_library('bus',
  'keys.c',
  'line.c',
  'link.c',
  'request.c',
  'socket.c',
  'wire.c',
  dependencies: [base_dep, zmq])
bus_dep = declare_dependency(link_with: bus_lib, dependencies: [base_dep, zmq])

subdir('broker')
