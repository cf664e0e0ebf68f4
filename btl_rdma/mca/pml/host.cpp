#include "btl_rdma/mca/pml/host.hpp"

#include "btl_rdma/mca/pml/request.hpp"

mca_pml_comm_t::mca_pml_comm_t(ompi_communicator_t& owner)
    : Context(btl_rdma::pml::index_of(owner) + btl_rdma::pml::epoch_of(owner) * (kIndexMask + 1),
              owner.c_my_rank, owner.c_remote_group->grp_proc_count, btl_rdma::pml::name_of(owner)),
      comm(owner),
      group(owner.c_remote_group) {}

namespace btl_rdma::pml {
namespace {

mca_pml_comm_t& own_of(matching::Context& context) { return static_cast<mca_pml_comm_t&>(context); }

// Null if no BTL reaches the process, which Open MPI has then said.
std::unique_ptr<Route> make_route(ompi_proc_t& process) {
    if (is_dead(process)) return std::make_unique<BtlRoute>(nullptr);
    if (OPAL_ENABLE_HETEROGENEOUS_SUPPORT != 0 && process.super.proc_arch != opal_local_arch)
        end_job("the job's hosts differ in byte order or in the sizes of types. Use --mca pml ob1");
    mca_bml_base_endpoint_t* const endpoint = mca_bml_base_get_endpoint(&process);
    if (endpoint == nullptr || endpoint->btl_eager.arr_size == 0) return nullptr;
    const mca_bml_base_btl_t& first = endpoint->btl_eager.bml_btls[0];
    if (first.btl != state().own_btl) return std::make_unique<BtlRoute>(endpoint);
    return std::make_unique<DirectRoute>(*state().transport, *reinterpret_cast<Peer*>(first.btl_endpoint));
}

void complete_request(Request& request) {
    state().threading == Threading::kSingle ? request.complete<Threading::kSingle>()
                                            : request.complete<Threading::kMultiple>();
}

}  // namespace

Route* OpenMpiHost::add(std::uint64_t process, std::unique_ptr<Route> route) {
    if (!route) return nullptr;
    route->update_opening();
    const std::lock_guard lock(mutex_);
    return routes_.try_emplace(process, Entry{std::move(route)}).first->second.route.get();
}

matching::Link* OpenMpiHost::find_link(std::uint64_t process) {
    const std::lock_guard lock(mutex_);
    const auto found = routes_.find(process);
    return found != routes_.end() ? found->second.route.get() : nullptr;
}

matching::Link* OpenMpiHost::link_to(matching::Context& context, std::uint32_t rank) {
    ompi_proc_t* const process = ompi_group_peer_lookup(own_of(context).group, static_cast<int>(rank));
    if (process == nullptr) return nullptr;
    const std::uint64_t name = packed(process->super.proc_name);
    matching::Link* const known = find_link(name);
    return known != nullptr ? known : add(name, make_route(*process));
}

// The service thread cannot ask the BML, but a peer that has come by the transport is reached by it too.
Route* OpenMpiHost::route_from(Peer& peer) {
    const std::uint64_t name = peer.name.packed();
    if (name == state().own_name) return nullptr;
    matching::Link* link = find_link(name);
    if (link == nullptr) link = add(name, std::make_unique<DirectRoute>(*state().transport, peer));
    return link->is_direct ? &Route::of(*link) : nullptr;
}

void OpenMpiHost::keep_retired(std::unique_ptr<mca_pml_comm_t> context) {
    OBJ_RETAIN(context->group);
    const std::lock_guard lock(mutex_);
    retired_.push_back(std::move(context));
}

std::vector<Route*> OpenMpiHost::take_newly_dead() {
    std::vector<Route*> dead;
    const std::lock_guard lock(mutex_);
    for (auto& [name, entry] : routes_) {
        if (entry.is_dead) continue;
        const opal_proc_t* const process =
            opal_proc_for_name({static_cast<std::uint32_t>(name >> 32), static_cast<std::uint32_t>(name)});
        entry.is_dead = process != nullptr && is_dead(*reinterpret_cast<const ompi_proc_t*>(process));
        if (entry.is_dead) dead.push_back(entry.route.get());
    }
    return dead;
}

std::byte* OpenMpiHost::take_staging_buffer() { return state().transport->take_staging_buffer(); }

void OpenMpiHost::give_back_staging_buffer(std::byte* buffer) {
    state().transport->give_back_staging_buffer(buffer);
}

bool OpenMpiHost::is_revoked(matching::Context& context, std::int32_t tag) {
    return is_revoked_for(own_of(context).comm, tag);
}

void OpenMpiHost::end_job(const std::string& reason) { pml::end_job(reason); }

void OpenMpiHost::complete(matching::Send& send) {
    Request& request = Request::of(send);
    request.note(send.outcome);
    complete_request(request);
}

void OpenMpiHost::complete(matching::Receive& receive) {
    Request& request = Request::of(receive);
    receive.outcome == matching::Outcome::kDone ? request.note_message() : request.note(receive.outcome);
    complete_request(request);
}

}  // namespace btl_rdma::pml
