libbtl_rdma_core_la_SOURCES += \
    btl_rdma/fabric/current_ports.cpp \
    btl_rdma/fabric/current_ports.hpp \
    btl_rdma/fabric/data_path.cpp \
    btl_rdma/fabric/data_path.hpp \
    btl_rdma/fabric/discovery.cpp \
    btl_rdma/fabric/discovery.hpp \
    btl_rdma/fabric/host/interfaces.cpp \
    btl_rdma/fabric/host/interfaces.hpp \
    btl_rdma/fabric/host/ip_address.cpp \
    btl_rdma/fabric/host/ip_address.hpp \
    btl_rdma/fabric/host/kernel_routes.cpp \
    btl_rdma/fabric/host/kernel_routes.hpp \
    btl_rdma/fabric/host/locality.cpp \
    btl_rdma/fabric/host/locality.hpp \
    btl_rdma/fabric/host/netlink.hpp \
    btl_rdma/fabric/host/pci_tree.cpp \
    btl_rdma/fabric/host/pci_tree.hpp \
    btl_rdma/fabric/host/sysfs.hpp \
    btl_rdma/fabric/host/topology.hpp \
    btl_rdma/fabric/name_list.cpp \
    btl_rdma/fabric/name_list.hpp \
    btl_rdma/fabric/pairing.cpp \
    btl_rdma/fabric/pairing.hpp \
    btl_rdma/fabric/port.cpp \
    btl_rdma/fabric/port.hpp \
    btl_rdma/fabric/port_addresses.cpp \
    btl_rdma/fabric/port_addresses.hpp \
    btl_rdma/fabric/port_choice.cpp \
    btl_rdma/fabric/port_choice.hpp \
    btl_rdma/fabric/port_facts.cpp \
    btl_rdma/fabric/port_facts.hpp \
    btl_rdma/fabric/port_filter.cpp \
    btl_rdma/fabric/port_filter.hpp

test_unit_units_SOURCES += test/unit/fabric_test.cpp test/unit/netlink_test.cpp test/unit/pairing_test.cpp
test_unit_sim_units_SOURCES += test/unit/devices_test.cpp
