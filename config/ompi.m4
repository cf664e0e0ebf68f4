# BTL_RDMA_OMPI_INFO(KEY): a value from the output of ompi_info, kept in $ompi_facts.
AC_DEFUN([BTL_RDMA_OMPI_INFO], [$(echo "$ompi_facts" | sed -n 's/^$1://p' | sed 1q)])

# Finds the installed Open MPI. Sets OMPI_SERIES and the ompi_* directories, OPAL_LIBS for the BTL, PML_LIBS for the
# PML, and MPI_CPPFLAGS and MPI_LIBS for MPI programs.
AC_DEFUN([BTL_RDMA_CHECK_OMPI], [
    AC_ARG_WITH([ompi], [AS_HELP_STRING([--with-ompi=PREFIX],
        [build for the Open MPI under PREFIX (default: the one on PATH)])])
    BTL_RDMA_ABSOLUTE_PATH([with_ompi])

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
    AS_CASE([$ompi_version], [4.1.*], [OMPI_SERIES=4], [5.0.*], [OMPI_SERIES=5], [6.0.*], [OMPI_SERIES=6],
        [AC_MSG_ERROR([$OMPI_INFO reports version "$ompi_version"; Open MPI 4.1, 5.0 or 6.0 is needed (see --with-ompi)])])
    AC_DEFINE_UNQUOTED([BTL_RDMA_OMPI_SERIES], [$OMPI_SERIES], [The major version of Open MPI.])
    AC_DEFINE_UNQUOTED([BTL_RDMA_OMPI_VERSION], ["$ompi_version"], [The whole version of Open MPI.])

    ompi_prefix=BTL_RDMA_OMPI_INFO([path:prefix])
    ompi_bindir=BTL_RDMA_OMPI_INFO([path:bindir])
    ompi_incdir=BTL_RDMA_OMPI_INFO([path:incdir])
    ompi_libdir=BTL_RDMA_OMPI_INFO([path:libdir])
    ompi_pkglibdir=BTL_RDMA_OMPI_INFO([path:pkglibdir])
    AS_IF([test ! -e "$ompi_libdir/libopen-pal.so"],
        [BTL_RDMA_MISSING([$ompi_libdir/libopen-pal.so], [libopenmpi-dev], [openmpi-devel])])

    BTL_RDMA_SYSTEM_INCLUDES([MPI_CPPFLAGS], [-I$ompi_incdir])
    MPI_CPPFLAGS="$MPI_CPPFLAGS -DOMPI_SKIP_MPICXX"
    OPAL_LIBS="-L$ompi_libdir -lopen-pal"
    MPI_LIBS="-L$ompi_libdir -lmpi"
    # 6.0 keeps all but the MPI functions themselves in a library of its own.
    AS_IF([test -e "$ompi_libdir/libopen_mpi.so"], [MPI_LIBS="$MPI_LIBS -lopen_mpi"])
    BTL_RDMA_ADD_RUN_PATHS([$MPI_LIBS])
    # In 4.1 the MPI layer's headers call the run-time environment, which is a library of its own.
    PML_LIBS="$MPI_LIBS -lopen-pal"
    AS_IF([test $OMPI_SERIES = 4], [PML_LIBS="$PML_LIBS -lopen-rte"])
    # Where Open MPI's prefix has its own rdma-core or libnl, as conda's has, a job loads those.
    export PKG_CONFIG_PATH="${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$ompi_libdir/pkgconfig"

    AC_SUBST([OMPI_SERIES])
    AC_SUBST([OPAL_LIBS])
    AC_SUBST([MPI_CPPFLAGS])
    AC_SUBST([MPI_LIBS])
    AC_SUBST([PML_LIBS])
])
