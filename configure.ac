AC_PREREQ([2.69])
AC_INIT([btl-rdma], [0.1.0])
AC_CONFIG_SRCDIR([config/btl_rdma_config.h.in])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4 config])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects nostdinc no-define tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

# The first header collects all that Autoconf defines, and nothing includes it: its PACKAGE_* macros
# would clash with those of opal_config.h. The second has a fixed template.
AC_CONFIG_HEADERS([build-aux/probes.h btl_rdma_config.h:config/btl_rdma_config.h.in])
AC_DEFINE_UNQUOTED([BTL_RDMA_VERSION], ["$PACKAGE_VERSION"], [The plugin's version.])

# Optimisation is set per target, ahead of the user's flags, so these start empty.
: "${CFLAGS=}" "${CXXFLAGS=}"
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [BTL_RDMA_MISSING([pkg-config], [pkgconf], [pkgconf-pkg-config])])

BTL_RDMA_CHECK_COMPILER
BTL_RDMA_CHECK_OMPI
BTL_RDMA_LOCATE_OMPI_LIBRARIES
BTL_RDMA_CHECK_VERBS
BTL_RDMA_CHECK_LIBNL
BTL_RDMA_CHECK_RDMACM
BTL_RDMA_CHECK_UMAD
# Last, since it can take minutes, and a user should hear of a missing package before that.
BTL_RDMA_CHECK_OMPI_HEADERS
BTL_RDMA_CHECK_PMIX
BTL_RDMA_CHECK_HWLOC
BTL_RDMA_CHECK_USERFAULTFD
BTL_RDMA_CHECK_JSON
BTL_RDMA_CHECK_GTEST
BTL_RDMA_CHOOSE_DIRECTORIES

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

# These may be given in terms of other directories, up to three deep.
for _ in 1 2 3; do eval "componentdir=\"$componentdir\" moduledir=\"$moduledir\""; done

cat <<SUMMARY

$PACKAGE_STRING
  Open MPI                  $ompi_version (series $OMPI_SERIES)
  development headers       $ompi_headers
  installs into             $componentdir
  module file under         $moduledir
  PMIx                      $have_pmix
  libibverbs                $have_verbs
  libnl-route-3             $have_libnl
  librdmacm                 $have_rdmacm
  libibumad                 $have_umad
  hwloc                     $have_hwloc
  RoCE                      $have_roce
  iWARP                     $have_iwarp
  AF_IB                     $have_af_ib
  GID table query           $have_gid_table
  extended work requests    $have_wr_api
  direct path for mlx5      $have_mlx5dv
  userfaultfd               $have_userfaultfd
  btl-rdma-check            $have_check
  btl-rdma-report           $have_report
  GoogleTest (make check)   $have_gtest
  link-time optimisation    $enable_lto
  sanitizers                $enable_sanitizer

SUMMARY
