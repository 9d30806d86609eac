cli_sources = files('main.c', 'cli.c', 'check.c')
cli_deps = [base_dep]

tierce_exe = executable('tierce', cli_sources, dependencies: cli_deps, install: true)
