libbtl_rdma_core_la_SOURCES += \
    btl_rdma/memory/bounce.hpp \
    btl_rdma/memory/cache.cpp \
    btl_rdma/memory/cache.hpp \
    btl_rdma/memory/gpu/accelerator.hpp \
    btl_rdma/memory/gpu/cache.cpp \
    btl_rdma/memory/gpu/cache.hpp \
    btl_rdma/memory/gpu/cuda.cpp \
    btl_rdma/memory/gpu/gpu_memory.cpp \
    btl_rdma/memory/gpu/gpu_memory.hpp \
    btl_rdma/memory/gpu/level_zero.cpp \
    btl_rdma/memory/gpu/placement.cpp \
    btl_rdma/memory/gpu/placement.hpp \
    btl_rdma/memory/gpu/regions.cpp \
    btl_rdma/memory/gpu/regions.hpp \
    btl_rdma/memory/gpu/rocm.cpp \
    btl_rdma/memory/gpu/runtime.cpp \
    btl_rdma/memory/gpu/runtime.hpp \
    btl_rdma/memory/gpu/settings.hpp \
    btl_rdma/memory/gpu/staging.cpp \
    btl_rdma/memory/gpu/staging.hpp \
    btl_rdma/memory/kernel_watch.cpp \
    btl_rdma/memory/kernel_watch.hpp \
    btl_rdma/memory/lock_limit.cpp \
    btl_rdma/memory/lock_limit.hpp \
    btl_rdma/memory/mappings.cpp \
    btl_rdma/memory/mappings.hpp \
    btl_rdma/memory/memory.cpp \
    btl_rdma/memory/memory.hpp \
    btl_rdma/memory/pages.cpp \
    btl_rdma/memory/pages.hpp \
    btl_rdma/memory/range.hpp \
    btl_rdma/memory/range_index.hpp \
    btl_rdma/memory/regions.cpp \
    btl_rdma/memory/regions.hpp \
    btl_rdma/memory/registration.hpp \
    btl_rdma/memory/unmap_log.cpp \
    btl_rdma/memory/unmap_log.hpp \
    btl_rdma/memory/watch_allowance.cpp \
    btl_rdma/memory/watch_allowance.hpp \
    btl_rdma/memory/window_table.cpp \
    btl_rdma/memory/window_table.hpp

test_unit_units_SOURCES += test/unit/address_space_test.cpp test/unit/cache_test.cpp test/unit/mapped_buffer.hpp
test_unit_units_SOURCES += test/unit/window_table_test.cpp
