libbtl_rdma_core_la_SOURCES += \
    btl_rdma/base/biased_lock.cpp \
    btl_rdma/base/biased_lock.hpp \
    btl_rdma/base/clock.hpp \
    btl_rdma/base/error.hpp \
    btl_rdma/base/error_line.hpp \
    btl_rdma/base/event_loop.hpp \
    btl_rdma/base/fifo.hpp \
    btl_rdma/base/file_lock.hpp \
    btl_rdma/base/json.hpp \
    btl_rdma/base/little_endian.hpp \
    btl_rdma/base/log.hpp \
    btl_rdma/base/mutex.hpp \
    btl_rdma/base/random.hpp \
    btl_rdma/base/readable.hpp \
    btl_rdma/base/service_thread.cpp \
    btl_rdma/base/signals_blocked.hpp \
    btl_rdma/base/thread.hpp \
    btl_rdma/base/threading.hpp \
    btl_rdma/base/timer.hpp \
    btl_rdma/base/unique_fd.hpp

test_unit_units_SOURCES += \
    test/unit/biased_lock_test.cpp \
    test/unit/service_thread_test.cpp
