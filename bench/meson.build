# Nothing here is built by default. bench/run builds these, and links the C++ and Rust peers
# against liblocal.a and libplayer.a.
player_dep = declare_dependency(include_directories: includes, dependencies: threads,
  link_with: static_library('player', 'player.c', 'workload.c',
    include_directories: includes, build_by_default: false))
local_dep = declare_dependency(
  link_with: static_library('local', 'local.c', dependencies: player_dep, build_by_default: false))
client_dep = declare_dependency(dependencies: [tierce_dep, zmq],
  link_with: static_library('client', 'client.c',
    dependencies: [player_dep, zmq], build_by_default: false))

# A player whose peer is not installed is left out.
hiredis = dependency('hiredis', required: false, include_type: 'system')
memcached = dependency('libmemcached', required: false, include_type: 'system')

players = {
  'generate': [['generate.c'], [cc.find_library('m')]],
  'cores': [['cores.c'], []],
  'local-tierce': [['local_tierce.c'], [local_dep, client_dep]],
  'shared-tierce': [['shared.c', 'store_tierce.c'], [client_dep]],
  'events-tierce': [['events.c'], [client_dep]],
  'events-proxy': [['peers/proxy.c'], [client_dep]],
  'operations': [['operations.c'], [client_dep]],
  'limits': [['limits.c'], [client_dep]],
}
if libpq.found()
  players += {'workers-tierce': [['workers.c', 'store_tierce.c'], [client_dep, libpq]]}
endif
if memcached.found()
  players += {'shared-memcached': [['shared.c', 'peers/memcached_store.c'], [memcached]]}
endif
if hiredis.found()
  players += {
    'local-redis': [['peers/redis.c', 'peers/redis_local.c'], [local_dep, hiredis]],
    'shared-redis': [['shared.c', 'peers/redis.c', 'peers/redis_store.c'], [hiredis]],
    'events-redis': [['peers/redis.c', 'peers/redis_events.c'], [hiredis]],
  }
endif
if hiredis.found() and libpq.found()
  players += {
    'workers-redis': [['workers.c', 'peers/redis.c', 'peers/redis_store.c'], [hiredis, libpq]],
  }
endif

programs = []
foreach name, parts : players
  programs += executable(name, parts[0], dependencies: parts[1] + player_dep,
    build_by_default: false)
endforeach
alias_target('players', programs)
