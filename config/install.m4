# Where "make install" puts the components and the module file, and whether it repairs PMIx's settings.
AC_DEFUN([BTL_RDMA_CHOOSE_DIRECTORIES], [
    AC_ARG_WITH([component-dir], [AS_HELP_STRING([--with-component-dir=DIR],
        [install the components in DIR (default: Open MPI's component directory, or LIBDIR/btl-rdma if both
         --prefix and --with-ompi-source are given)])])
    AC_ARG_WITH([module-dir], [AS_HELP_STRING([--with-module-dir=DIR],
        [install the environment module file under DIR (default: DATADIR/modulefiles)])])

    componentdir=$ompi_pkglibdir
    AS_IF([test -n "$with_ompi_source" && test "$prefix" != NONE], [componentdir='${libdir}/btl-rdma'])
    BTL_RDMA_CHOOSE_DIRECTORY([component], [$componentdir])
    BTL_RDMA_CHOOSE_DIRECTORY([module], ['${datadir}/modulefiles'])

    # See tools/unhide-plugins. The module file serves every other install, and changes nothing of the system.
    AS_CASE([$OMPI_SERIES:$ompi_prefix:$pmix_prefix:$componentdir],
        [5:/usr:/usr/lib/*/pmix2:"$ompi_pkglibdir"], [is_hidden=yes], [is_hidden=no])
    AM_CONDITIONAL([UNHIDE_PLUGINS], [test $is_hidden = yes])

    AC_SUBST([ompi_version])
    AC_SUBST([ompi_bindir])
    AC_SUBST([ompi_pkglibdir])
])

# BTL_RDMA_CHOOSE_DIRECTORY(name, DEFAULT): sets namedir from --with-name-dir.
AC_DEFUN([BTL_RDMA_CHOOSE_DIRECTORY], [
    AS_CASE([$with_$1_dir],
        [""], [$1dir=$2],
        [/* | \@S|@*], [$1dir=$with_$1_dir],
        [AC_MSG_ERROR([--with-$1-dir=$with_$1_dir: an absolute path is needed])])
    AC_SUBST([$1dir])
])
