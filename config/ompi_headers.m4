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
        ompi_flags="$ompi_flags -I$(pwd)/build-aux/include"])
])

AC_DEFUN([BTL_RDMA_USE_INSTALLED_HEADERS], [
    ompi_headers=$ompi_incdir/openmpi
    AS_IF([test ! -e "$ompi_headers/opal/mca/btl/btl.h"], [
        AC_MSG_ERROR([Open MPI $ompi_version has no development headers in $ompi_headers, so its source is needed. Get
    https://download.open-mpi.org/release/open-mpi/v${ompi_version%.*}/$ompi_tarball
or your vendor's source of that version, and add --with-ompi-source=$ompi_tarball])])
    # The wrapper compiler knows where the headers of the libraries that are built into Open MPI are.
    ompi_flags="-I$ompi_incdir -I$ompi_headers $("$(dirname "$OMPI_INFO")/mpicc" --showme:compile 2>&AS_MESSAGE_LOG_FD)"
    BTL_RDMA_COMPLETE_OMPI_HEADERS
])

AC_DEFUN([BTL_RDMA_MAKE_HEADERS], [
    AC_MSG_CHECKING([for headers from Open MPI's source, which can take minutes])
    ompi_headers=$(pwd)/build-aux/ompi
    # The source's own copy stands in for a library that has no headers. An external PMIx needs the other two external.
    pmix_choice=${pmix_headers:+${hwloc_headers:+${libevent_headers:+$pmix_prefix}}}
    hwloc_choice=${hwloc_headers:+$hwloc_prefix} libevent_choice=${libevent_headers:+$libevent_prefix}
    ompi_flags=$("$srcdir/config/ompi-headers" "$OMPI_INFO" "$with_ompi_source" "$ompi_headers" \
        --with-pmix="${pmix_choice:-internal}" --with-hwloc="${hwloc_choice:-internal}" \
        --with-libevent="${libevent_choice:-internal}" 2>&AS_MESSAGE_LOG_FD) ||
        AC_MSG_ERROR([--with-ompi-source=$with_ompi_source: $ompi_flags
The source for $OMPI_INFO is $ompi_tarball.])
    AC_MSG_RESULT([$ompi_headers])
])

# Finds Open MPI's internal headers, or makes them from its source. Sets OPAL_CPPFLAGS.
AC_DEFUN([BTL_RDMA_CHECK_OMPI_HEADERS], [
    AC_ARG_WITH([ompi-source], [AS_HELP_STRING([--with-ompi-source=TARBALL-OR-DIRECTORY],
        [the source of the installed Open MPI, if that has no development headers])])
    BTL_RDMA_ABSOLUTE_PATH([with_ompi_source])
    ompi_tarball=openmpi-$ompi_version.tar.bz2
    AS_CASE([$with_ompi_source],
        [no|""], [with_ompi_source=
            BTL_RDMA_USE_INSTALLED_HEADERS],
        [yes], [AC_MSG_ERROR([--with-ompi-source needs a value, such as --with-ompi-source=$ompi_tarball])],
        [BTL_RDMA_MAKE_HEADERS])
    BTL_RDMA_SYSTEM_INCLUDES([OPAL_CPPFLAGS], [$ompi_flags])

    BTL_RDMA_TRY_LINK([opal], [Open MPI's development headers], [$OPAL_CPPFLAGS], [$OPAL_LIBS],
        [@%:@include <opal_config.h>
         @%:@include <opal/runtime/opal_progress.h>], [opal_progress();])
    AS_IF([test $have_opal = no],
        [AC_MSG_ERROR([cannot use Open MPI's development headers in $ompi_headers; config.log says why])])
    AC_SUBST([OPAL_CPPFLAGS])
])
