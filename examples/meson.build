demo_exe = executable('demo', 'demo.c', dependencies: tierce_dep)
