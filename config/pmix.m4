# Open MPI 5.0's modex macros call PMIx directly; those of 4.1 go through libopen-pal.
# btl-rdma-check always calls it directly, and is left out without it.
AC_DEFUN([BTL_RDMA_CHECK_PMIX], [
    AC_REQUIRE([BTL_RDMA_CHECK_OMPI])
    PKG_CHECK_MODULES([PMIX], [pmix], [have_pmix="yes ($($PKG_CONFIG --modversion pmix))" have_check=yes], [
        AS_IF([test "$OMPI_SERIES" != 4], [BTL_RDMA_MISSING([PMIx], [libpmix-dev], [pmix-devel])])
        have_pmix="yes (through Open MPI)" have_check="no (install libpmix-dev or pmix-devel)"])
    BTL_RDMA_SYSTEM_INCLUDES([PMIX_CPPFLAGS], [$PMIX_CFLAGS])
    # Debian's flags name a run path that its packages must not have, and do not need.
    PMIX_LIBS=$(echo "$PMIX_LIBS" | sed -E 's,-Wl.-rpath( -Wl)?./usr/lib/[[^ ]]*-linux-[[^ ]]*,,')
    AS_IF([test "$OMPI_SERIES" != 4],
        [OPAL_CPPFLAGS="$OPAL_CPPFLAGS $PMIX_CPPFLAGS" OPAL_LIBS="$OPAL_LIBS $PMIX_LIBS"])
    # See tools/unhide-plugins.
    pmix_prefix=$($PKG_CONFIG --variable=prefix pmix 2>/dev/null) pmix_settings=
    AS_CASE([$OMPI_SERIES:$pmix_prefix], [5:/usr/lib/*/pmix2], [pmix_settings=$pmix_prefix/share/pmix-mca-params.conf])
    AC_DEFINE_UNQUOTED([BTL_RDMA_PMIX_SETTINGS], ["$pmix_settings"], [PMIx's settings, if they can hide the plugin.])
    AM_CONDITIONAL([UNHIDE_PLUGINS], [test -n "$pmix_settings" && test -z "$with_component_dir"])
    AC_SUBST([PMIX_CPPFLAGS])
    AM_CONDITIONAL([HAVE_PMIX], [test "$have_check" = yes])
])
