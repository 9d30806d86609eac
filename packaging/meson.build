# The man page is made from the command's own help, so it cannot drift from it.
if meson.can_run_host_binaries()
  product += custom_target(input: ['man_page.py', 'tierce.1.in'], output: 'tierce.1',
    command: [find_program('python3'), '@INPUT@', tierce_exe], capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endif
