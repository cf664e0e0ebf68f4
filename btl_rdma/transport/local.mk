libbtl_rdma_core_la_SOURCES += \
    btl_rdma/transport/ack_word.hpp \
    btl_rdma/transport/adapter.cpp \
    btl_rdma/transport/adapter.hpp \
    btl_rdma/transport/backlog.hpp \
    btl_rdma/transport/backpressure.hpp \
    btl_rdma/transport/channel.cpp \
    btl_rdma/transport/channel.hpp \
    btl_rdma/transport/channel_life.cpp \
    btl_rdma/transport/contact_sheet.hpp \
    btl_rdma/transport/copy.hpp \
    btl_rdma/transport/counters.hpp \
    btl_rdma/transport/engine.cpp \
    btl_rdma/transport/engine.hpp \
    btl_rdma/transport/fault.cpp \
    btl_rdma/transport/fault.hpp \
    btl_rdma/transport/gate.cpp \
    btl_rdma/transport/gate.hpp \
    btl_rdma/transport/inbox.hpp \
    btl_rdma/transport/lane.cpp \
    btl_rdma/transport/lane.hpp \
    btl_rdma/transport/local_access.cpp \
    btl_rdma/transport/local_access.hpp \
    btl_rdma/transport/mailbox_pool.hpp \
    btl_rdma/transport/operations.hpp \
    btl_rdma/transport/outbox.cpp \
    btl_rdma/transport/outbox.hpp \
    btl_rdma/transport/packet_parser.hpp \
    btl_rdma/transport/packet_pool.cpp \
    btl_rdma/transport/packet_pool.hpp \
    btl_rdma/transport/peer.hpp \
    btl_rdma/transport/read_mark.hpp \
    btl_rdma/transport/receive_path.hpp \
    btl_rdma/transport/receive_queue.cpp \
    btl_rdma/transport/receive_queue.hpp \
    btl_rdma/transport/ring.hpp \
    btl_rdma/transport/ring_grant.cpp \
    btl_rdma/transport/ring_grant.hpp \
    btl_rdma/transport/seal.hpp \
    btl_rdma/transport/send_queue.cpp \
    btl_rdma/transport/send_queue.hpp \
    btl_rdma/transport/served_access.cpp \
    btl_rdma/transport/served_access.hpp \
    btl_rdma/transport/settings.hpp \
    btl_rdma/transport/shared.cpp \
    btl_rdma/transport/shared.hpp \
    btl_rdma/transport/supervisor.cpp \
    btl_rdma/transport/supervisor.hpp \
    btl_rdma/transport/tiny_packets.hpp \
    btl_rdma/transport/transfer_queue.cpp \
    btl_rdma/transport/transfer_queue.hpp \
    btl_rdma/transport/watchman.cpp \
    btl_rdma/transport/watchman.hpp \
    btl_rdma/transport/wire.hpp

test_unit_units_SOURCES += test/unit/hex.hpp test/unit/ring_test.cpp test/unit/send_queue_test.cpp test/unit/wire_test.cpp
test_unit_units_SOURCES += test/unit/local_access_test.cpp test/unit/receive_queue_test.cpp
test_unit_sim_units_SOURCES += test/unit/engine_test.cpp
