cli_sources = files('main.c', 'cli.c', 'check.c')
cli_deps = [base_dep]

cli_sources += files('replay.c', 'replay_chart.c')
cli_deps += [l1_dep, cc.find_library('m')]
cli_sources += files('broker.c', 'connect.c', 'http.c', 'http_guard.c', 'http_routes.c',
  'keygen.c', 'publish.c', 'status.c', 'watch.c')
cli_deps += [broker_dep, libmicrohttpd]
cli_sources += files('get.c', 'invalidate.c', 'put.c', 'request.c')
cli_sources += files('explain.c', 'stats.c')
cli_deps += core_dep
cli_sources += files('bridge.c', 'bridge_sql.c', 'service.c')
cli_sources += libpq.found() ? files('bridge_database.c', 'bridge_run.c') : files('bridge_absent.c')
cli_deps += libpq

tierce_exe = executable('tierce', cli_sources, dependencies: cli_deps, install: true)
