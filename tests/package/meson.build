# These link the library into programs that have no sanitizer.
if get_option('b_sanitize') == 'none'
  package_test = find_program('python3')
  arguments = [files('package_test.py'), meson.project_source_root(), meson.project_build_root()]
  test('package_installed', package_test, args: arguments + 'Staged', depends: product,
    suite: 'package')
  test('package_archive', package_test, args: arguments + 'Archive', suite: 'slow', timeout: 120)
  test('package_subproject', package_test, args: arguments + 'Subproject', suite: 'slow',
    timeout: 120)
endif

# Debian's python3-zmq serves the system's Python, which may not be first on the PATH.
test('package_pyzmq', find_program('/usr/bin/python3', 'python3'),
  args: [files('pyzmq_test.py'), tierce_exe], suite: 'package')
if wanted['extras'].allowed()
  test('package_demo', demo_exe, args: tierce_exe, suite: 'package')
endif
