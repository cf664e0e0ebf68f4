#include "btl_rdma/fabric/current_ports.hpp"

#include "btl_rdma/fabric/port_choice.hpp"

namespace btl_rdma {

const Port& CurrentPorts::at(std::size_t index) {
    Port& port = ports_.at(index);
    if (port.device->is_retired) {
        port.is_up = false;
    } else if (!port.is_up && Clock::now() >= next_query_.at(index)) {
        next_query_.at(index) = Clock::now() + std::chrono::seconds(1);
        refresh(index);
    }
    return port;
}

bool CurrentPorts::refresh(std::size_t index) {
    Port& port = ports_.at(index);
    const std::pair before(port.lid, port.pkey_index);
    const PortFacts facts = query_ports(*port.device, true).at(port.number - 1);
    // The tables of a port that is down may be empty, and what it had before is the better guess.
    if (why_inactive(facts)) {
        port.is_up = false;
        return false;
    }
    update_port(port, facts);
    return before != std::pair(port.lid, port.pkey_index);
}

}  // namespace btl_rdma
