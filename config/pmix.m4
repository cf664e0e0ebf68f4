# Open MPI 5.0's modex macros call PMIx directly; those of 4.1 go through libopen-pal.
AC_DEFUN([BTL_RDMA_CHECK_PMIX], [
    AC_REQUIRE([BTL_RDMA_CHECK_OMPI])
    AS_IF([test "$OMPI_SERIES" = 4], [have_pmix="yes (through Open MPI)"], [
        PKG_CHECK_MODULES([PMIX], [pmix], [], [BTL_RDMA_MISSING([PMIx], [libpmix-dev], [pmix-devel])])
        have_pmix="yes ($($PKG_CONFIG --modversion pmix))"
        BTL_RDMA_SYSTEM_INCLUDES([pmix_includes], [$PMIX_CFLAGS])
        OPAL_CPPFLAGS="$OPAL_CPPFLAGS $pmix_includes"
        OPAL_LIBS="$OPAL_LIBS $PMIX_LIBS"])
])
