#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <string>

namespace btl_rdma {

// Why a queue pair was given up.
struct Fault {
    enum class Kind : std::uint8_t {
        kNone,           // none is known, as when the peer disconnected
        kCompletion,     // `code` is an ibv_wc_status
        kRefusedPost,    // `code` is an error number
        kDeviceEvent,    // `code` is an ibv_event_type
        kSilence,        // the peer stopped answering, on a device without a retry limit
        kOutOfSequence,  // frags went missing on a reliable connection
        kOtherRail,  // a secondary connection broke, and only a new handshake proves that its stripes cannot
                     // land
    };

    Kind kind = Kind::kNone;
    int code = 0;

    explicit operator bool() const { return kind != Kind::kNone; }
    // A vague fault, such as a flush, only follows from the real cause, which may yet be reported.
    [[nodiscard]] bool is_vague() const {
        return kind == Kind::kNone || is_status(IBV_WC_WR_FLUSH_ERR) ||
               is_event(IBV_EVENT_QP_LAST_WQE_REACHED);
    }
    [[nodiscard]] bool blames_local_port() const {
        return is_event(IBV_EVENT_PORT_ERR) || is_event(IBV_EVENT_DEVICE_FATAL);
    }
    [[nodiscard]] bool blames_link() const {
        return kind == Kind::kSilence || is_status(IBV_WC_RETRY_EXC_ERR) || blames_local_port();
    }
    [[nodiscard]] bool blames_memory() const {
        return is_status(IBV_WC_REM_ACCESS_ERR) || is_status(IBV_WC_LOC_PROT_ERR);
    }
    [[nodiscard]] std::string describe() const;
    [[nodiscard]] const char* likely_cause() const;

  private:
    [[nodiscard]] bool is_event(ibv_event_type event) const {
        return kind == Kind::kDeviceEvent && code == event;
    }
    [[nodiscard]] bool is_status(ibv_wc_status status) const {
        return kind == Kind::kCompletion && code == status;
    }
};

}  // namespace btl_rdma
