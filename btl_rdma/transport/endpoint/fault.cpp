#include "btl_rdma/transport/endpoint/fault.hpp"

#include <system_error>

namespace btl_rdma {

std::string Fault::describe() const {
    switch (kind) {
        case Kind::kCompletion:
            return "completion status " + std::to_string(code) + ", " +
                   ibv_wc_status_str(static_cast<ibv_wc_status>(code));
        case Kind::kRefusedPost:
            return "the device refused a work request: " + std::generic_category().message(code);
        case Kind::kDeviceEvent:
            return std::string("no completion, but the device event \"") +
                   ibv_event_type_str(static_cast<ibv_event_type>(code)) + '"';
        case Kind::kSilence:
            return "no completion: the peer's adapter stopped answering";
        case Kind::kOutOfSequence:
            return "fragments arrived out of sequence";
        case Kind::kOtherRail:
            return "another rail to the peer failed";
        case Kind::kNone:
            break;
    }
    return "no completion: the other end disconnected";
}

const char* Fault::likely_cause() const {
    if (blames_memory()) {
        return "a buffer or window was freed while in use, or an access went beyond it; check the program";
    }
    if (is_event(IBV_EVENT_PORT_ERR)) return "the link is down; check the cable and the switch port";
    if (blames_link()) {
        return "packets are not getting through; check cables, switch ports, firewalls and the MTU along the "
               "path";
    }
    return "the peer ended, or an adapter or its driver failed; check the kernel log on both hosts";
}

}  // namespace btl_rdma
