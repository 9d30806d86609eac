demo_exe = executable('demo', 'demo.c', dependencies: tierce_dep)
if libpq.found() and libmicrohttpd.found()
  shop_exe = executable('shop', 'shop.c', dependencies: [tierce_dep, libpq, libmicrohttpd])
endif
