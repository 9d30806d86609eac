# A user's project, with Tierce as its subproject.
project('user', 'c', default_options: ['c_std=c11'])
executable('shared_user', 'user.c', dependencies: dependency('tierce'))
executable('static_user', 'user.c', dependencies: dependency('tierce', static: true))
