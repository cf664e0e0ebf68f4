# BTL_RDMA_LOCATE(name, LIBRARY, HEADER)
# Finds the copy of a library that Open MPI loads, or the one under --with-name=PREFIX. Sets name_library, which is
# empty if there is none, name_prefix, and name_headers, which is empty if that prefix lacks HEADER.
AC_DEFUN([BTL_RDMA_LOCATE], [
    AC_MSG_CHECKING([for Open MPI's $1])
    BTL_RDMA_ABSOLUTE_PATH([with_$1])
    $1_prefix= $1_headers=
    AS_CASE([$with_$1],
        [yes|no|""], [
            # In 4.1 only a component is linked with an external PMIx.
            $1_library=$(ldd "$ompi_libdir/libopen-pal.so" "$ompi_pkglibdir"/mca_pmix_ext*.so 2>&AS_MESSAGE_LOG_FD |
                sed -n 's,^.*$2\.so[[.0-9]]* => \(/.*\) (0x.*,\1,p' | sed 's,/\(\./\)*,/,g; 1q')
            AS_IF([test -n "$$1_library"],
                [$1_prefix=$(readlink -f "$$1_library" | sed -E 's,/lib(64)?(/[[^/]]*-linux-[[^/]]*)?/[[^/]]*$,,')])],
        [$1_prefix=$with_$1 $1_library=
         for file in "$with_$1"/lib/$($CC -print-multiarch 2>/dev/null)/$2.so "$with_$1"/lib64/$2.so; do
             AS_IF([test -e "$file"], [$1_library=$file])
         done
         AS_IF([test -e "$with_$1/lib/$2.so"], [$1_library=$with_$1/lib/$2.so])
         AS_IF([test -z "$$1_library" || test ! -e "$with_$1/include/$3"],
             [AC_MSG_ERROR([--with-$1=$with_$1: there is no lib/$2.so and include/$3 under that prefix])])])
    AS_IF([test -n "$$1_library" && test -e "$$1_prefix/include/$3"], [$1_headers=$$1_prefix/include])
    AC_MSG_RESULT([${$1_library:-built into Open MPI}])
])

# BTL_RDMA_USE_LOCATED(name, NAME): sets NAME_CFLAGS and NAME_LIBS for what BTL_RDMA_LOCATE has found.
AC_DEFUN([BTL_RDMA_USE_LOCATED], [
    $2_CFLAGS=${$1_headers:+-I$$1_headers}
    AS_CASE([$(dirname "$$1_library")],
        [/lib | /lib64 | /usr/lib | /usr/lib64 | /lib/*-gnu | /usr/lib/*-gnu], [$2_LIBS=],
        [$2_LIBS=-L$(dirname "$$1_library")])
    $2_LIBS="$$2_LIBS -l:$(basename "$$1_library")"
])

# Two copies of one of these libraries do not mix in a process, so the plugin takes Open MPI's.
AC_DEFUN([BTL_RDMA_LOCATE_OMPI_LIBRARIES], [
    AC_ARG_WITH([pmix], [AS_HELP_STRING([--with-pmix=PREFIX],
        [use the PMIx under PREFIX (default: the one that Open MPI uses)])])
    AC_ARG_WITH([hwloc], [AS_HELP_STRING([--with-hwloc=PREFIX],
        [use the hwloc under PREFIX (default: the one that Open MPI uses); --without-hwloc uses none])])
    BTL_RDMA_LOCATE([pmix], [libpmix], [pmix.h])
    BTL_RDMA_LOCATE([hwloc], [libhwloc], [hwloc.h])
    BTL_RDMA_LOCATE([libevent], [libevent_core[[-.0-9]]*], [event.h])
])
