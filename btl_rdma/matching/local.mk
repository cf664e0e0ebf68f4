# MPI's matching rules and send protocols. They never see Open MPI's headers, and only the PML links them.
noinst_LTLIBRARIES += libbtl_rdma_matching.la
libbtl_rdma_matching_la_SOURCES = \
    btl_rdma/matching/arrivals.cpp \
    btl_rdma/matching/block_pool.cpp \
    btl_rdma/matching/block_pool.hpp \
    btl_rdma/matching/context.hpp \
    btl_rdma/matching/context_table.hpp \
    btl_rdma/matching/engine.cpp \
    btl_rdma/matching/engine.hpp \
    btl_rdma/matching/formats.hpp \
    btl_rdma/matching/handle_table.hpp \
    btl_rdma/matching/held_store.hpp \
    btl_rdma/matching/host.hpp \
    btl_rdma/matching/keyed_queues.hpp \
    btl_rdma/matching/link.hpp \
    btl_rdma/matching/matcher.cpp \
    btl_rdma/matching/matcher.hpp \
    btl_rdma/matching/operations.hpp \
    btl_rdma/matching/outbox.hpp \
    btl_rdma/matching/receiver.cpp \
    btl_rdma/matching/receiver.hpp \
    btl_rdma/matching/sender.cpp \
    btl_rdma/matching/sender.hpp \
    btl_rdma/matching/sender_staging.cpp

# The fake network and the random sequences are optimised, unlike other test code, since there are 100,000 of those.
check_LTLIBRARIES += test/unit/libmatching_fakes.la
test_unit_libmatching_fakes_la_SOURCES = \
    test/unit/matching_network.cpp \
    test/unit/matching_network.hpp \
    test/unit/matching_sequence.cpp \
    test/unit/matching_sequence.hpp
test_unit_libmatching_fakes_la_CXXFLAGS = $(TEST_CXXFLAGS) -O2
test_unit_units_SOURCES += test/unit/block_pool_test.cpp test/unit/matching_test.cpp
