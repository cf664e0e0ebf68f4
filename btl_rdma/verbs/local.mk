libbtl_rdma_core_la_SOURCES += \
    btl_rdma/verbs/error.hpp \
    btl_rdma/verbs/handles.hpp \
    btl_rdma/verbs/little_endian.hpp \
    btl_rdma/verbs/log.hpp
