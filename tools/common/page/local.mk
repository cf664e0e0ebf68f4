tools_libcommon_la_SOURCES += \
    tools/common/page/document.cpp \
    tools/common/page/document.hpp \
    tools/common/page/heat_map.cpp \
    tools/common/page/heat_map.hpp \
    tools/common/page/html.cpp \
    tools/common/page/html.hpp \
    tools/common/page/style.hpp \
    tools/common/page/time_line.cpp \
    tools/common/page/time_line.hpp
