# hwloc, for the distance between a process and a device.
AC_DEFUN([BTL_RDMA_CHECK_HWLOC], [
    AC_ARG_VAR([HWLOC_CFLAGS], [compiler flags for hwloc, in place of those that configure finds])
    AC_ARG_VAR([HWLOC_LIBS], [linker flags for hwloc, in place of those that configure finds])
    AS_IF([test "$with_hwloc" = no], [hwloc_place=],
        [test -n "$HWLOC_LIBS"], [hwloc_place=$HWLOC_LIBS],
        [test -n "$hwloc_headers"], [
            hwloc_place=$hwloc_library
            BTL_RDMA_USE_LOCATED([hwloc], [HWLOC])],
        [test -n "$hwloc_library"], [hwloc_place=],
        # 4.1 has its hwloc inside libopen-pal, and that copy's header knows what its functions are called.
        [hwloc_place="built into Open MPI" HWLOC_LIBS="-L$ompi_libdir -lopen-pal"
         HWLOC_CFLAGS=-I$ompi_headers/opal/mca/hwloc/hwloc201/hwloc/include])

    BTL_RDMA_SYSTEM_INCLUDES([HWLOC_CPPFLAGS], [$HWLOC_CFLAGS])
    have_hwloc=no
    AS_IF([test -n "$hwloc_place"], [BTL_RDMA_TRY_LINK([hwloc], [hwloc 2], [$HWLOC_CPPFLAGS], [$HWLOC_LIBS],
        [@%:@include <hwloc.h>], [return hwloc_topology_set_all_types_filter(0, HWLOC_TYPE_FILTER_KEEP_NONE);])])
    AS_CASE([$have_hwloc:$with_hwloc],
        [yes:*], [have_hwloc="yes ($hwloc_place)"],
        [no:no], [have_hwloc="no (switched off)" HWLOC_CPPFLAGS= HWLOC_LIBS=],
        [no:], [have_hwloc="no (install libhwloc-dev or hwloc-devel, or see --with-hwloc)" HWLOC_CPPFLAGS= HWLOC_LIBS=],
        [BTL_RDMA_MISSING([hwloc 2.0 or later], [libhwloc-dev], [hwloc-devel])])
    BTL_RDMA_ADD_RUN_PATHS([$HWLOC_LIBS])
    BTL_RDMA_FEATURE([hwloc])
    AC_SUBST([HWLOC_CPPFLAGS])
])
