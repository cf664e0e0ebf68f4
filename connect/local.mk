libbtl_rdma_core_la_SOURCES += \
    connect/acceptor.cpp \
    connect/caller.cpp \
    connect/card.cpp \
    connect/card.hpp \
    connect/connections.cpp \
    connect/connections.hpp \
    connect/connector.cpp \
    connect/connector.hpp \
    connect/dispatch.cpp \
    connect/dispatch.hpp \
    connect/event_loop.hpp \
    connect/handshake.cpp \
    connect/handshake.hpp \
    connect/itinerary.cpp \
    connect/itinerary.hpp \
    connect/link.hpp \
    connect/peer_name.hpp \
    connect/port_range.cpp \
    connect/port_range.hpp \
    connect/queue_pair_setup.cpp \
    connect/queue_pair_setup.hpp \
    connect/rdmacm/rdmacm.hpp \
    connect/service_thread.cpp \
    connect/settings.hpp \
    connect/state_machine.cpp \
    connect/state_machine.hpp \
    connect/timer.hpp

if HAVE_RDMACM
libbtl_rdma_core_la_SOURCES += \
    connect/rdmacm/cm_call.cpp \
    connect/rdmacm/cm_call.hpp \
    connect/rdmacm/cm_connector.cpp \
    connect/rdmacm/cm_connector.hpp \
    connect/rdmacm/interrupter.cpp \
    connect/rdmacm/interrupter.hpp \
    connect/rdmacm/rdmacm.cpp
endif
