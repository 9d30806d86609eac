check = dependency('check')
support_dep = declare_dependency(
  link_with: static_library('support', 'support/support.c', dependencies: [base_dep, check]),
  dependencies: [base_dep, check])

subdir('base')
subdir('l1')
subdir('l2')
subdir('bus')
subdir('core')
subdir('cli')
