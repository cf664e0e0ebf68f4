# BTL_RDMA_TRY_CXX_FLAGS(FLAGS, IF-ACCEPTED, IF-NOT)
AC_DEFUN([BTL_RDMA_TRY_CXX_FLAGS], [
    AC_MSG_CHECKING([whether $CXX accepts $1])
    saved_CXXFLAGS=$CXXFLAGS
    CXXFLAGS="$CXXFLAGS -Werror $1"
    AC_LINK_IFELSE([AC_LANG_PROGRAM()], [accepted=yes], [accepted=no])
    CXXFLAGS=$saved_CXXFLAGS
    AC_MSG_RESULT([$accepted])
    AS_IF([test $accepted = yes], [$2], [$3])
])

# BTL_RDMA_TRY_LTO(IF-IT-WORKS, IF-NOT)
# It goes through an archive, since the system's ar often cannot read the objects of a compiler that a site has added.
AC_DEFUN([BTL_RDMA_TRY_LTO], [
    AC_MSG_CHECKING([whether $CXX and $AR can do link-time optimisation])
    echo 'int answer() { return 0; }' >conftest1.cpp
    echo 'int answer(); int main() { return answer(); }' >conftest2.cpp
    AS_IF([{ $CXX $CXXFLAGS -Werror -flto=auto -c conftest1.cpp && $AR cr conftest.a conftest1.o && $RANLIB conftest.a &&
             $CXX $CXXFLAGS $LDFLAGS -flto=auto conftest2.cpp conftest.a -o conftest; } >&AS_MESSAGE_LOG_FD 2>&1],
        [accepted=yes], [accepted=no])
    rm -f conftest*
    AC_MSG_RESULT([$accepted])
    AS_IF([test $accepted = yes], [$1], [$2])
])

# Sets COMMON_CXXFLAGS (all code), OPTIMIZE_CXXFLAGS (the product), LTO_LDFLAGS, SANITIZER_FLAGS and
# NO_UNDEFINED_LDFLAGS.
AC_DEFUN([BTL_RDMA_CHECK_COMPILER], [
    AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
    AC_ARG_ENABLE([debug],
        [AS_HELP_STRING([--enable-debug], [check that each call is made on the right thread (default with a sanitizer)])])
    AC_ARG_ENABLE([lto], [AS_HELP_STRING([--disable-lto], [build without link-time optimisation])])
    AC_ARG_ENABLE([sanitizer],
        [AS_HELP_STRING([--enable-sanitizer=LIST], [build with address,undefined or with thread])],
        [], [enable_sanitizer=no])
    AC_LANG_PUSH([C++])

    BTL_RDMA_TRY_LINK([cxx20], [C++20], [-std=c++20], [], [@%:@include <span>],
        [int one@<:@1@:>@{}; return std::span<int>(one).front();])
    AS_IF([test $have_cxx20 = no], [BTL_RDMA_MISSING([a C++20 compiler], [g++], [gcc-c++])])

    COMMON_CXXFLAGS="-std=c++20 -Wall -Wextra"
    # Not -pthread, which has no effect in the way that libtool links a component.
    AC_SEARCH_LIBS([pthread_create], [pthread])
    AS_IF([test "$enable_werror" = yes], [COMMON_CXXFLAGS="$COMMON_CXXFLAGS -Werror"])
    OPTIMIZE_CXXFLAGS="-O2 -g -fvisibility=hidden -fvisibility-inlines-hidden"
    BTL_RDMA_TRY_CXX_FLAGS([-fno-plt], [OPTIMIZE_CXXFLAGS="$OPTIMIZE_CXXFLAGS -fno-plt"])

    # A sanitizer's run-time library comes with the program, so the plugin's calls to it stay undefined.
    AS_CASE([$enable_sanitizer],
        [no], [NO_UNDEFINED_LDFLAGS=-Wl,-z,defs],
        [address|undefined|address,undefined|undefined,address|thread], [
            SANITIZER_FLAGS="-fsanitize=$enable_sanitizer -fno-sanitize-recover=all -fno-omit-frame-pointer"
            # The check of virtual tables opens a pipe, and so accuses any process that is out of descriptors.
            SANITIZER_FLAGS="$SANITIZER_FLAGS -fno-sanitize=vptr"
            BTL_RDMA_TRY_CXX_FLAGS([$SANITIZER_FLAGS], [],
                [AC_MSG_ERROR([$CXX cannot build with -fsanitize=$enable_sanitizer])])
            # The one fence, which ThreadSanitizer ignores, orders reads against a device's writes.
            AS_IF([test "$enable_sanitizer" = thread],
                [BTL_RDMA_TRY_CXX_FLAGS([-Wtsan], [SANITIZER_FLAGS="$SANITIZER_FLAGS -Wno-tsan"])])
            OPTIMIZE_CXXFLAGS="$OPTIMIZE_CXXFLAGS -O1"
            : "${enable_lto=no}" "${enable_debug=yes}"],
        [AC_MSG_ERROR([--enable-sanitizer=$enable_sanitizer: allowed are address, undefined, address,undefined and thread])])

    AS_IF([test "$enable_lto" != no], [
        BTL_RDMA_TRY_LTO([enable_lto=yes OPTIMIZE_CXXFLAGS="$OPTIMIZE_CXXFLAGS -flto=auto" LTO_LDFLAGS=-flto=auto],
            [AS_IF([test "$enable_lto" = yes], [AC_MSG_ERROR([$CXX and $AR cannot do link-time optimisation])])
             enable_lto="no (set AR and RANLIB to the compiler's own, such as llvm-ar and llvm-ranlib)"])])

    AS_IF([test "$enable_debug" = yes], [debug=1], [debug=0])
    AC_DEFINE_UNQUOTED([BTL_RDMA_DEBUG], [$debug], [Whether the rules for threads are checked at run time.])

    AC_LANG_POP([C++])
    AC_SUBST([COMMON_CXXFLAGS])
    AC_SUBST([OPTIMIZE_CXXFLAGS])
    AC_SUBST([LTO_LDFLAGS])
    AC_SUBST([SANITIZER_FLAGS])
    AC_SUBST([NO_UNDEFINED_LDFLAGS])
])
