libbtl_rdma_core_la_SOURCES += \
    btl_rdma/verbs/capabilities.cpp \
    btl_rdma/verbs/capabilities.hpp \
    btl_rdma/verbs/completion_poller.cpp \
    btl_rdma/verbs/completion_poller.hpp \
    btl_rdma/verbs/handles.hpp \
    btl_rdma/verbs/mlx5/completion_ring.cpp \
    btl_rdma/verbs/mlx5/completion_ring.hpp \
    btl_rdma/verbs/mlx5/doorbell.hpp \
    btl_rdma/verbs/mlx5/formats.hpp \
    btl_rdma/verbs/mlx5/provider.cpp \
    btl_rdma/verbs/mlx5/provider.hpp \
    btl_rdma/verbs/mlx5/queue_pair_rings.hpp \
    btl_rdma/verbs/mlx5/receive_ring.cpp \
    btl_rdma/verbs/mlx5/receive_ring.hpp \
    btl_rdma/verbs/mlx5/send_ring.cpp \
    btl_rdma/verbs/mlx5/send_ring.hpp \
    btl_rdma/verbs/pipe_signal.cpp \
    btl_rdma/verbs/pipe_signal.hpp \
    btl_rdma/verbs/queue_pair_factory.cpp \
    btl_rdma/verbs/queue_pair_factory.hpp \
    btl_rdma/verbs/receive_poster.cpp \
    btl_rdma/verbs/receive_poster.hpp \
    btl_rdma/verbs/self_test.cpp \
    btl_rdma/verbs/self_test.hpp \
    btl_rdma/verbs/send_queue.cpp \
    btl_rdma/verbs/send_queue.hpp \
    btl_rdma/verbs/work.hpp

test_unit_units_SOURCES += \
    test/unit/capabilities_test.cpp \
    test/unit/pipe_signal_test.cpp \
    test/unit/queue_pair_factory_test.cpp \
    test/unit/recorded_queue_pair.hpp \
    test/unit/send_queue_test.cpp

test_unit_sim_units_SOURCES += test/unit/direct_path_test.cpp test/unit/looped_queue_pair.hpp
