# BTL_RDMA_MISSING(WHAT, DEBIAN-PACKAGE, RPM-PACKAGE)
AC_DEFUN([BTL_RDMA_MISSING],
    [AC_MSG_ERROR([cannot find $1; install $2 (Debian, Ubuntu) or $3 (Fedora, RHEL)])])

# BTL_RDMA_FEATURE(name)
# Defines BTL_RDMA_HAVE_NAME as 1 if $have_name begins with "yes", else as 0.
AC_DEFUN([BTL_RDMA_FEATURE], [
    AS_CASE([$have_$1], [yes*], [feature=1], [feature=0])
    AC_DEFINE_UNQUOTED(m4_toupper([BTL_RDMA_HAVE_$1]), [$feature], [1 if $1 is available, else 0.])
])

# BTL_RDMA_TRY_LINK(name, DESCRIPTION, CPPFLAGS, LIBS, INCLUDES, BODY)
# Sets have_name to yes or no.
AC_DEFUN([BTL_RDMA_TRY_LINK], [
    AC_MSG_CHECKING([for $2])
    saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $3" LIBS="$4 $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[$5]], [[$6]])], [have_$1=yes], [have_$1=no])
    CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS
    AC_MSG_RESULT([$have_$1])
])

# BTL_RDMA_OPTIONAL_LIBRARY(name, NAME, PKG-CONFIG-MODULE, DEBIAN-PACKAGE, RPM-PACKAGE)
# Adds --without-name. Sets have_name, NAME_CFLAGS, NAME_LIBS, HAVE_NAME and BTL_RDMA_HAVE_NAME.
AC_DEFUN([BTL_RDMA_OPTIONAL_LIBRARY], [
    AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [do not use $3, even if it is installed])])
    AS_CASE([$with_$1],
        [no], [have_$1="no (switched off)" $2_CFLAGS= $2_LIBS=],
        [yes|""], [PKG_CHECK_MODULES([$2], [$3], [have_$1="yes ($($PKG_CONFIG --modversion $3))"], [
            AS_IF([test "$with_$1" = yes], [BTL_RDMA_MISSING([$3], [$4], [$5])])
            have_$1="no (install $4 or $5)" $2_CFLAGS= $2_LIBS=])],
        [AC_MSG_ERROR([--with-$1 takes no value; set PKG_CONFIG_PATH to choose a copy of $3])])
    BTL_RDMA_ADD_RUN_PATHS([$$2_LIBS])
    BTL_RDMA_FEATURE([$1])
    AM_CONDITIONAL([HAVE_$2], [test "$feature" = 1])
])

# BTL_RDMA_SYSTEM_INCLUDES(VARIABLE, FLAGS)
# Keeps the -I options of FLAGS, as -isystem, so that warnings in foreign headers stay quiet.
AC_DEFUN([BTL_RDMA_SYSTEM_INCLUDES], [
    $1=
    for flag in $2; do
        AS_CASE([$flag], [-I/usr/include], [], [-I*], [$1="$$1 -isystem ${flag@%:@-I}"])
    done
])

# BTL_RDMA_ADD_RUN_PATHS(FLAGS)
# Makes programs and components find the libraries in the -L directories of FLAGS, unless those are the system's.
# Debian links the libraries of its subdirectories into those.
AC_DEFUN([BTL_RDMA_ADD_RUN_PATHS], [
    for flag in $1; do
        AS_CASE([$flag], [-L/lib | -L/lib64 | -L/usr/lib | -L/usr/lib64 | -L/lib/*-linux-* | -L/usr/lib/*-linux-*], [],
            [-L*], [
            AS_CASE(["$LIBS "], [*"-rpath,${flag@%:@-L} "*], [], [LIBS="$LIBS -Wl,-rpath,${flag@%:@-L}"])])
    done
])

# BTL_RDMA_ABSOLUTE_PATH(VARIABLE)
# Spells out the path that an option has been given. The shell leaves the ~ of --with-name=~/path as it is.
AC_DEFUN([BTL_RDMA_ABSOLUTE_PATH], [
    AS_CASE([$$1], [yes | no | "" | /*], [], [\~/*], [$1=$HOME${$1@%:@\~}], [$1=$(pwd)/$$1])
])
