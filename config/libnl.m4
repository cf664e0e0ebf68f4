# libnl's routing library, for routes and VLANs. libibverbs loads the same one.
AC_DEFUN([BTL_RDMA_CHECK_LIBNL], [
    PKG_CHECK_MODULES([LIBNL], [libnl-route-3.0 >= 3.4],
        [have_libnl="yes ($($PKG_CONFIG --modversion libnl-route-3.0))"],
        [BTL_RDMA_MISSING([libnl-route-3 3.4 or later], [libnl-route-3-dev], [libnl3-devel])])
    BTL_RDMA_SYSTEM_INCLUDES([LIBNL_CPPFLAGS], [$LIBNL_CFLAGS])
    BTL_RDMA_ADD_RUN_PATHS([$LIBNL_LIBS])
    AC_SUBST([LIBNL_CPPFLAGS])
])
