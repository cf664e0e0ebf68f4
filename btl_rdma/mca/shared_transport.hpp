// How mca_pml_rdma.so uses the transport that mca_btl_rdma.so owns. Neither links against the other, so each
// loads alone, and a process has one transport whichever is loaded first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "btl_rdma/matching/link.hpp"
#include "btl_rdma/transport/worker/assistant.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma {

// What the BTL's `progress` calls for messages and transfers with the tags of matching::Kind.
struct PmlUpcalls {
    void (*on_eager)(const std::byte* message, std::size_t size) noexcept;
    void (*on_message)(std::uint8_t tag, Pieces message) noexcept;
    void (*on_sent)(Outgoing& outgoing) noexcept;
    void (*on_transferred)(Transfer& transfer) noexcept;
};

// In its members, `service` is null on an application thread.
class SharedTransport {
  public:
    // Call this first. It may make the lock kSingle. Throws Error.
    virtual void set_assistant(Assistant* assistant, bool has_one_thread) = 0;
    // Before the first peer is added.
    virtual void attach(const PmlUpcalls& upcalls) = 0;
    // What is still under way then finishes unreported.
    virtual void detach() = 0;

    virtual BiasedLock& lock() = 0;
    using Progress = int (*)();
    [[nodiscard]] virtual Progress progress() const = 0;
    virtual void keep_watch() = 0;

    // Sets the members of a link that say how to reach the peer.
    virtual void describe(matching::Link& link, Peer& peer) const = 0;
    // Fetches the peer's modex entry, which may block.
    virtual void prepare(Peer& peer) = 0;
    virtual bool send(Peer& peer, Outgoing& outgoing, const ServiceGuard* service) = 0;
    // Null if the bytes are not to be read, or cannot be pinned. It may shorten them. It does not take the
    // transport's lock.
    virtual const Keys* register_source(Peer& peer, Bytes& bytes) = 0;
    // False if the read cannot start. Otherwise `end_fetch` must follow its end, or for a staged one
    // `give_back_staging_buffer`.
    virtual bool fetch(Peer& peer, matching::Fetch& fetch, const ServiceGuard* service) = 0;
    virtual void end_fetch(matching::Fetch& fetch) = 0;
    virtual void release(const Keys* keys) = 0;
    // Only for a link that takes GPU memory. Null if none is free.
    virtual std::byte* take_staging_buffer() = 0;
    virtual void give_back_staging_buffer(std::byte* buffer) = 0;
    // For bytes that the PML has copied to or from GPU memory.
    virtual void count_staged(std::size_t bytes) = 0;
    virtual void give_up(Peer& peer, const std::string& reason) = 0;

  protected:
    ~SharedTransport() = default;
};

// The two components share these classes' layouts, so they must come from one build.
inline std::string build_stamp() {
    return BTL_RDMA_VERSION " " + std::to_string(sizeof(matching::Link)) + " " +
           std::to_string(sizeof(matching::Fetch)) + " " + std::to_string(sizeof(BiasedLock));
}

}  // namespace btl_rdma

extern "C" {
// Null if the stamp is not the BTL's own. The BTL must be running.
[[gnu::visibility("default")]] btl_rdma::SharedTransport* mca_btl_rdma_shared_transport(const char* stamp);
}
