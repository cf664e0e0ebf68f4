# GoogleTest, which only "make check" needs.
AC_DEFUN([BTL_RDMA_CHECK_GTEST], [
    PKG_CHECK_MODULES([GTEST], [gtest_main], [have_gtest=yes],
        [have_gtest="no (install libgtest-dev or gtest-devel)"])
    AM_CONDITIONAL([HAVE_GTEST], [test "$have_gtest" = yes])
])
