libbtl_rdma_core_la_SOURCES += \
    btl_rdma/parameters/number.cpp \
    btl_rdma/parameters/number.hpp \
    btl_rdma/parameters/settings.cpp \
    btl_rdma/parameters/settings.hpp \
    btl_rdma/parameters/table.cpp \
    btl_rdma/parameters/table.hpp \
    btl_rdma/parameters/text.cpp \
    btl_rdma/parameters/text.hpp \
    btl_rdma/parameters/unexpected_limit.hpp \
    btl_rdma/parameters/unknown_name.cpp \
    btl_rdma/parameters/unknown_name.hpp \
    btl_rdma/parameters/values.cpp \
    btl_rdma/parameters/values.hpp

test_unit_units_SOURCES += test/unit/parameters_test.cpp

check_PROGRAMS += test/unit/parameter_rows
test_unit_parameter_rows_SOURCES = test/unit/parameter_rows.cpp
test_unit_parameter_rows_CXXFLAGS = $(TEST_CXXFLAGS)
test_unit_parameter_rows_LDADD = libbtl_rdma_core.la
