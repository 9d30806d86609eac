origin_lib = static_library('origin', 'flight.c', 'pool.c', 'reply.c', dependencies: base_dep)
origin_dep = declare_dependency(link_with: origin_lib, dependencies: base_dep)
