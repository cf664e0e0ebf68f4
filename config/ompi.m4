# BTL_RDMA_OMPI_INFO(KEY): a value from the output of ompi_info, kept in $ompi_facts.
AC_DEFUN([BTL_RDMA_OMPI_INFO], [$(echo "$ompi_facts" | sed -n 's/^$1://p' | sed 1q)])

# Open MPI 5.0 installs headers that include three which it does not install.
AC_DEFUN([BTL_RDMA_COMPLETE_OMPI_HEADERS], [
    threads=opal/mca/threads/pthreads/threads_pthreads
    rm -rf build-aux/include
    AS_IF([test ! -e "$ompi_headers/${threads}_mutex.h" &&
           grep -qs "${threads}_mutex.h" "$ompi_headers/opal_config.h" "$ompi_incdir/opal_config.h"], [
        AS_MKDIR_P([build-aux/include/opal/mca/threads/pthreads])
        for part in mutex threads tsd; do
            echo "@%:@include \"$(cd "$srcdir" && pwd)/config/opal_threads.h\"" >build-aux/include/${threads}_$part.h
        done
        OPAL_CPPFLAGS="$OPAL_CPPFLAGS -isystem $(pwd)/build-aux/include"])
])

# Finds Open MPI and its development headers. Sets OMPI_SERIES and componentdir,
# OPAL_CPPFLAGS and OPAL_LIBS for the BTL, PML_LIBS for the PML, and MPI_CPPFLAGS and MPI_LIBS for MPI programs.
AC_DEFUN([BTL_RDMA_CHECK_OMPI], [
    AC_ARG_WITH([ompi], [AS_HELP_STRING([--with-ompi=PREFIX],
        [build for the Open MPI under PREFIX (default: the one on PATH)])])
    AC_ARG_WITH([component-dir], [AS_HELP_STRING([--with-component-dir=DIR],
        [install the components in DIR (default: Open MPI's component directory)])])

    AS_CASE([$with_ompi],
        [no], [AC_MSG_ERROR([the plugin cannot be built without Open MPI])],
        [yes|""], [
            AC_PATH_PROG([OMPI_INFO], [ompi_info])
            AS_IF([test -z "$OMPI_INFO"], [BTL_RDMA_MISSING([Open MPI's ompi_info on PATH],
                [openmpi-bin and libopenmpi-dev], [openmpi-devel])])],
        [OMPI_INFO=$with_ompi/bin/ompi_info
         AS_IF([test ! -x "$OMPI_INFO"], [AC_MSG_ERROR([--with-ompi=$with_ompi: there is no $OMPI_INFO])])])

    AC_MSG_CHECKING([the version of Open MPI])
    ompi_facts=$("$OMPI_INFO" --parsable --path all 2>&AS_MESSAGE_LOG_FD)
    ompi_version=$("$OMPI_INFO" --version 2>&AS_MESSAGE_LOG_FD | sed -n 's/^Open MPI v//p')
    AC_MSG_RESULT([$ompi_version])
    AS_CASE([$ompi_version], [4.1.*], [OMPI_SERIES=4], [5.0.*], [OMPI_SERIES=5],
        [AC_MSG_ERROR([$OMPI_INFO reports version "$ompi_version"; Open MPI 4.1 or 5.0 is needed (see --with-ompi)])])
    AC_DEFINE_UNQUOTED([BTL_RDMA_OMPI_SERIES], [$OMPI_SERIES], [The major version of Open MPI.])

    ompi_incdir=BTL_RDMA_OMPI_INFO([path:incdir])
    ompi_libdir=BTL_RDMA_OMPI_INFO([path:libdir])
    ompi_headers=$ompi_incdir/openmpi
    AS_CASE([$with_component_dir],
        [""], [componentdir=BTL_RDMA_OMPI_INFO([path:pkglibdir])],
        [/* | \@S|@*], [componentdir=$with_component_dir],
        [AC_MSG_ERROR([--with-component-dir=$with_component_dir: an absolute path is needed])])

    # The wrapper compiler knows where Open MPI's own hwloc, libevent and PMIx are.
    wrapper_flags=$("$(dirname "$OMPI_INFO")/mpicc" --showme:compile 2>&AS_MESSAGE_LOG_FD)
    BTL_RDMA_SYSTEM_INCLUDES([OPAL_CPPFLAGS], [-I$ompi_incdir -I$ompi_headers $wrapper_flags])
    BTL_RDMA_COMPLETE_OMPI_HEADERS
    BTL_RDMA_SYSTEM_INCLUDES([MPI_CPPFLAGS], [-I$ompi_incdir])
    MPI_CPPFLAGS="$MPI_CPPFLAGS -DOMPI_SKIP_MPICXX"
    OPAL_LIBS="-L$ompi_libdir -lopen-pal"
    MPI_LIBS="-L$ompi_libdir -lmpi"
    AS_CASE([$ompi_libdir], [/usr/lib*], [], [MPI_LIBS="$MPI_LIBS -Wl,-rpath,$ompi_libdir"])
    # In 4.1 the MPI layer's headers call the run-time environment, which is a library of its own.
    PML_LIBS="$MPI_LIBS -lopen-pal"
    AS_IF([test $OMPI_SERIES = 4], [PML_LIBS="$PML_LIBS -lopen-rte"])
    export PKG_CONFIG_PATH="${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$ompi_libdir/pkgconfig"

    BTL_RDMA_TRY_LINK([opal], [Open MPI's development headers], [$OPAL_CPPFLAGS], [$OPAL_LIBS],
        [@%:@include <opal_config.h>
         @%:@include <opal/runtime/opal_progress.h>], [opal_progress();])
    AS_IF([test $have_opal = no || test ! -e "$ompi_headers/opal/mca/btl/btl.h"],
        [AC_MSG_ERROR([cannot use Open MPI's development headers in $ompi_headers; install libopenmpi-dev (Debian, Ubuntu), or configure Open MPI with --with-devel-headers])])

    AC_SUBST([OMPI_SERIES])
    AC_SUBST([OPAL_CPPFLAGS])
    AC_SUBST([OPAL_LIBS])
    AC_SUBST([MPI_CPPFLAGS])
    AC_SUBST([MPI_LIBS])
    AC_SUBST([PML_LIBS])
    AC_SUBST([componentdir])
])
