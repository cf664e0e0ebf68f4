#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <string>

namespace btl_rdma {

// Why a queue pair was given up.
struct Fault {
    enum class Kind : std::uint8_t {
        kNone,           // or the peer disconnected
        kCompletion,     // `code` is an ibv_wc_status
        kRefusedPost,    // an error number
        kDeviceEvent,    // an ibv_event_type
        kSilence,        // iWARP has no retry limit of its own
        kOutOfSequence,  // packets went missing on a reliable connection
        kOtherRail,      // a new handshake is the proof that no stripe of the failed rail can still land
    };

    Kind kind = Kind::kNone;
    int code = 0;

    explicit operator bool() const { return kind != Kind::kNone; }
    // A flush only follows from the real cause.
    [[nodiscard]] bool is_vague() const {
        return kind == Kind::kNone || is_status(IBV_WC_WR_FLUSH_ERR) ||
               is_event(IBV_EVENT_QP_LAST_WQE_REACHED);
    }
    [[nodiscard]] bool blames_link() const {
        return kind == Kind::kSilence || is_status(IBV_WC_RETRY_EXC_ERR) || is_event(IBV_EVENT_PORT_ERR) ||
               is_event(IBV_EVENT_DEVICE_FATAL);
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
