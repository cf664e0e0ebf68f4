libbtl_rdma_core_la_SOURCES += \
    btl_rdma/report/record.hpp \
    btl_rdma/report/record_json.cpp \
    btl_rdma/report/record_json.hpp
