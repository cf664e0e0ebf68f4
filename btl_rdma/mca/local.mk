mca_btl_rdma_la_SOURCES += \
    btl_rdma/mca/component.cpp \
    btl_rdma/mca/free_list.hpp \
    btl_rdma/mca/handles.cpp \
    btl_rdma/mca/handles.hpp \
    btl_rdma/mca/memory_hooks.cpp \
    btl_rdma/mca/memory_hooks.hpp \
    btl_rdma/mca/module.cpp \
    btl_rdma/mca/module.hpp \
    btl_rdma/mca/open_mpi.hpp \
    btl_rdma/mca/parameters.cpp \
    btl_rdma/mca/parameters.hpp \
    btl_rdma/mca/plugin.cpp \
    btl_rdma/mca/plugin.hpp \
    btl_rdma/mca/remote_access.cpp \
    btl_rdma/mca/remote_access.hpp \
    btl_rdma/mca/runtime.cpp \
    btl_rdma/mca/runtime.hpp \
    btl_rdma/mca/sending.cpp \
    btl_rdma/mca/sending.hpp \
    btl_rdma/mca/variables.cpp \
    btl_rdma/mca/variables.hpp
