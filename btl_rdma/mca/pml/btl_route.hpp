// The way to any other peer: through the BTL that Open MPI's BML has chosen for it.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "btl_rdma/mca/compat/open_mpi_pml.hpp"
#include "btl_rdma/mca/pml/route.hpp"

namespace btl_rdma::pml {

class BtlRoute final : public Route {
  public:
    // Null for a process that has died, to which nothing is sent.
    explicit BtlRoute(mca_bml_base_endpoint_t* endpoint);

    matching::Offer offer(Bytes bytes) override;
    void withdraw(const matching::Offer& offer) override;
    bool send(matching::Parcel& parcel, const ServiceGuard* service) override;
    bool fetch(matching::Fetch& fetch, const ServiceGuard* service) override;

    enum class Posted : std::uint8_t { kSent, kQueued, kRefused };
    Posted post(matching::Parcel& parcel);

  private:
    static bool send_eager(void* target, matching::Envelope envelope, const std::byte* payload,
                           std::size_t size) noexcept;
    bool admit(std::size_t bytes);
    bool send_inline(const Message& message) const;

    mca_bml_base_btl_t first_{};
    std::vector<mca_bml_base_btl_t> all_;  // which take the pieces of a stream in turn
    std::atomic<std::size_t> pieces_{0};
    std::atomic<std::uint32_t> polls_seen_{0};
    std::atomic<std::size_t> unpolled_bytes_{0};
};

// What the routes through BTLs share.
class BtlTraffic {
  public:
    BtlTraffic();
    // Has the BTLs hand the engine its messages. Returns an error code of Open MPI.
    static int listen(Threading threading);

    // For the BTLs' interface, which takes even contiguous bytes by a convertor. This one was prepared once.
    [[nodiscard, gnu::always_inline]] opal_convertor_t convertor_for(Bytes bytes) const {
        opal_convertor_t convertor = contiguous_;
        convertor.pBaseBuf = const_cast<unsigned char*>(reinterpret_cast<const unsigned char*>(bytes.data()));
        convertor.count = convertor.local_size = convertor.remote_size = bytes.size();
        return convertor;
    }

    // A parcel for which its BTL has no room waits for `retry`.
    void put_off(matching::Parcel& parcel);
    [[nodiscard]] bool has_put_off() const { return has_put_off_.load(std::memory_order_relaxed); }
    void retry();

  private:
    std::atomic<bool> has_put_off_{false};
    opal_convertor_t contiguous_{};
    std::mutex mutex_;
    Fifo<matching::Parcel> put_off_;
};

}  // namespace btl_rdma::pml
