# nlohmann/json, which has only headers. btl-rdma-report is left out without it.
AC_DEFUN([BTL_RDMA_CHECK_JSON], [
    PKG_CHECK_MODULES([JSON], [nlohmann_json], [], [JSON_CFLAGS=])
    BTL_RDMA_SYSTEM_INCLUDES([JSON_CPPFLAGS], [$JSON_CFLAGS])
    AC_LANG_PUSH([C++])
    BTL_RDMA_TRY_LINK([report], [nlohmann/json 3.9 or later], [$JSON_CPPFLAGS], [],
        [@%:@include <nlohmann/json_fwd.hpp>], [nlohmann::ordered_json* json = nullptr; return json != nullptr;])
    AC_LANG_POP([C++])
    AM_CONDITIONAL([HAVE_JSON], [test $have_report = yes])
    AS_IF([test $have_report = no], [have_report="no (install nlohmann-json3-dev or json-devel)"])
    AC_SUBST([JSON_CPPFLAGS])
])
