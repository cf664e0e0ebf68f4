#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "btl_rdma/matching/host.hpp"
#include "btl_rdma/mca/compat/open_mpi_pml.hpp"
#include "btl_rdma/mca/pml/route.hpp"
#include "btl_rdma/transport/endpoint/peer.hpp"

// Open MPI leaves this type to the PML.
struct mca_pml_comm_t : btl_rdma::matching::Context {
    explicit mca_pml_comm_t(ompi_communicator_t& owner);
    ompi_communicator_t& comm;  // gone once the context has been retired
    ompi_group_t* group;        // of the members
};

namespace btl_rdma::pml {

// Open MPI, as the engine sees it. It owns the routes, and makes each when its process is first addressed.
class OpenMpiHost final : public matching::Host {
  public:
    // For a peer whose message the service thread has taken in. Null if that thread may not answer it.
    Route* route_from(Peer& peer);
    // Keeps a revoked communicator's context, and the group that its refusals are addressed by.
    void keep_retired(std::unique_ptr<mca_pml_comm_t> context);
    // The routes to processes that have died since the last call.
    std::vector<Route*> take_newly_dead();

    matching::Link* link_to(matching::Context& context, std::uint32_t rank) override;
    matching::Link* find_link(std::uint64_t process) override;
    matching::Offer offer(matching::Link& link, Bytes bytes) override { return Route::of(link).offer(bytes); }
    void withdraw(matching::Link& link, const matching::Offer& offer) override {
        Route::of(link).withdraw(offer);
    }
    std::byte* take_staging_buffer() override;
    void give_back_staging_buffer(std::byte* buffer) override;
    bool is_revoked(matching::Context& context, std::int32_t tag) override;
    [[noreturn]] void end_job(const std::string& reason) override;
    bool send(matching::Parcel& parcel, const ServiceGuard* service) override {
        return Route::of(*parcel.link).send(parcel, service);
    }
    bool fetch(matching::Fetch& fetch, const ServiceGuard* service) override {
        return Route::of(*fetch.link).fetch(fetch, service);
    }
    void complete(matching::Send& send) override;
    void complete(matching::Receive& receive) override;

  private:
    struct Entry {
        std::unique_ptr<Route> route;
        bool is_dead = false;
    };
    Route* add(std::uint64_t process, std::unique_ptr<Route> route);

    std::mutex mutex_;
    std::vector<std::unique_ptr<mca_pml_comm_t>> retired_;
    std::unordered_map<std::uint64_t, Entry> routes_;  // by PeerName::packed
};

inline std::uint64_t packed(opal_process_name_t name) { return PeerName{name.jobid, name.vpid}.packed(); }

}  // namespace btl_rdma::pml
