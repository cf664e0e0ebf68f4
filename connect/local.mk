libbtl_rdma_core_la_SOURCES += \
    connect/acceptor.cpp \
    connect/cm/kernel_paths.hpp \
    connect/connection.hpp \
    connect/connections.cpp \
    connect/connections.hpp \
    connect/connector.cpp \
    connect/connector.hpp \
    connect/dispatch.cpp \
    connect/dispatch.hpp \
    connect/handshake.cpp \
    connect/handshake.hpp \
    connect/ibcm/ibcm.hpp \
    connect/initiator.cpp \
    connect/modex_entry.cpp \
    connect/modex_entry.hpp \
    connect/oob/frame.cpp \
    connect/oob/frame.hpp \
    connect/oob/oob.cpp \
    connect/oob/oob.hpp \
    connect/oob/oob_attempt.cpp \
    connect/oob/oob_attempt.hpp \
    connect/oob/side_addresses.cpp \
    connect/oob/side_addresses.hpp \
    connect/oob/stream.cpp \
    connect/oob/stream.hpp \
    connect/path_list.cpp \
    connect/path_list.hpp \
    connect/path_order.cpp \
    connect/path_order.hpp \
    connect/peer_name.hpp \
    connect/port_range.cpp \
    connect/port_range.hpp \
    connect/queue_pair_setup.cpp \
    connect/queue_pair_setup.hpp \
    connect/rdmacm/rdmacm.hpp \
    connect/route_memory.cpp \
    connect/route_memory.hpp \
    connect/sa/host_paths.cpp \
    connect/sa/host_paths.hpp \
    connect/sa/path_cache.cpp \
    connect/sa/path_cache.hpp \
    connect/sa/path_record.cpp \
    connect/sa/path_record.hpp \
    connect/sa/path_source.hpp \
    connect/sa/sa_client.cpp \
    connect/sa/sa_client.hpp \
    connect/sa/umad_port.hpp \
    connect/sa/umad_source.cpp \
    connect/settings.hpp \
    connect/state_machine.cpp \
    connect/state_machine.hpp

if HAVE_RDMACM
libbtl_rdma_core_la_SOURCES += \
    connect/cm/background_call.cpp \
    connect/cm/background_call.hpp \
    connect/cm/cm_attempt.cpp \
    connect/cm/cm_attempt.hpp \
    connect/cm/cm_connector.cpp \
    connect/cm/cm_connector.hpp \
    connect/cm/kernel_paths.cpp \
    connect/cm/tcp_probe.hpp \
    connect/ibcm/ibcm.cpp \
    connect/rdmacm/rdmacm.cpp
test_unit_units_SOURCES += test/unit/background_call_test.cpp
endif

if HAVE_UMAD
libbtl_rdma_core_la_SOURCES += connect/sa/path_mad.cpp connect/sa/path_mad.hpp connect/sa/umad_port.cpp
test_unit_units_SOURCES += test/unit/path_mad_test.cpp
endif

test_unit_units_SOURCES += \
    test/unit/connect_formats_test.cpp \
    test/unit/fake_network.hpp \
    test/unit/path_list_test.cpp \
    test/unit/state_machine_test.cpp
test_unit_sim_units_SOURCES += test/unit/connect_peer.hpp test/unit/connectors_test.cpp

check_PROGRAMS += test/sa/paths
test_sa_paths_SOURCES = test/sa/paths.cpp
test_sa_paths_CXXFLAGS = $(TEST_CXXFLAGS)
test_sa_paths_LDADD = libbtl_rdma_core.la

