libbtl_rdma_core_la_SOURCES += \
    btl_rdma/verbs/capabilities.cpp \
    btl_rdma/verbs/capabilities.hpp \
    btl_rdma/verbs/completion_poller.cpp \
    btl_rdma/verbs/completion_poller.hpp \
    btl_rdma/verbs/handles.hpp \
    btl_rdma/verbs/pipe_signal.cpp \
    btl_rdma/verbs/pipe_signal.hpp \
    btl_rdma/verbs/queue_pair_factory.cpp \
    btl_rdma/verbs/queue_pair_factory.hpp \
    btl_rdma/verbs/send_queue.cpp \
    btl_rdma/verbs/send_queue.hpp

test_unit_units_SOURCES += \
    test/unit/capabilities_test.cpp \
    test/unit/pipe_signal_test.cpp \
    test/unit/queue_pair_factory_test.cpp \
    test/unit/recorded_queue_pair.hpp \
    test/unit/send_queue_test.cpp
