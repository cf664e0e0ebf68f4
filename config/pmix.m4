# The modex macros of Open MPI 5.0 and later call PMIx directly; those of 4.1 go through libopen-pal.
# btl-rdma-check always calls it directly, and is left out without it.
AC_DEFUN([BTL_RDMA_CHECK_PMIX], [
    AC_ARG_VAR([PMIX_CFLAGS], [compiler flags for PMIx, in place of those that configure finds])
    AC_ARG_VAR([PMIX_LIBS], [linker flags for PMIx, in place of those that configure finds])
    pmix_place=$pmix_library
    AS_IF([test "$with_pmix" = no], [pmix_place= PMIX_CFLAGS= PMIX_LIBS=],
        [test -n "$PMIX_LIBS"], [pmix_place=$PMIX_LIBS],
        [test -n "$pmix_library"], [
            BTL_RDMA_USE_LOCATED([pmix], [PMIX])
            # conda's PMIx has no headers. Its interface is a standard, so the copy in Open MPI's source serves.
            AS_IF([test -z "$pmix_headers" && test -n "$with_ompi_source" && test $OMPI_SERIES != 4],
                [PMIX_CFLAGS=-I$ompi_headers/3rd-party/openpmix/include
                 pmix_place="$pmix_place, with the headers of Open MPI's source"],
                [test -z "$pmix_headers"], [pmix_place= PMIX_LIBS=])],
        # The PMIx that is built into 4.1 is closed to other programs, but it answers the clients of any other.
        # Open MPI's directory is left off the path, since it has a pmix.pc for that closed one.
        [test $OMPI_SERIES = 4], [
            saved_path=$PKG_CONFIG_PATH
            PKG_CONFIG_PATH=$(echo "$saved_path" | tr : '\n' | grep -vxF "$ompi_libdir/pkgconfig" | paste -sd:)
            PKG_CHECK_MODULES([PMIX], [pmix], [pmix_place="$($PKG_CONFIG --variable=prefix pmix), for btl-rdma-check"],
                [PMIX_CFLAGS= PMIX_LIBS=])
            PKG_CONFIG_PATH=$saved_path])

    BTL_RDMA_SYSTEM_INCLUDES([PMIX_CPPFLAGS], [$PMIX_CFLAGS])
    have_check=no
    AS_IF([test -n "$pmix_place"], [BTL_RDMA_TRY_LINK([check], [PMIx], [$PMIX_CPPFLAGS], [$PMIX_LIBS],
        [@%:@include <pmix.h>], [return PMIx_Commit();])])
    AS_IF([test $have_check = yes], [
            have_pmix="yes ($pmix_place)"
            BTL_RDMA_ADD_RUN_PATHS([$PMIX_LIBS])],
        [test $OMPI_SERIES = 4],
            [have_pmix="yes (through Open MPI)" have_check="no (install libpmix-dev or pmix-devel, or see --with-pmix)"],
        [BTL_RDMA_MISSING([the headers of Open MPI's PMIx (see --with-pmix)], [libpmix-dev], [pmix-devel])])
    AS_IF([test $OMPI_SERIES != 4], [OPAL_CPPFLAGS="$PMIX_CPPFLAGS $OPAL_CPPFLAGS" OPAL_LIBS="$OPAL_LIBS $PMIX_LIBS"])
    AC_SUBST([PMIX_CPPFLAGS])
    AM_CONDITIONAL([HAVE_PMIX], [test "$have_check" = yes])
])
