// MPI_Wait and MPI_Waitall for one thread. Open MPI's own go through all components for each poll, and in 4.1
// they make and take a lock at any level above MPI_THREAD_SINGLE. These leave every unusual case to them.
#include <algorithm>
#include <utility>

#include "btl_rdma/mca/pml/calls.hpp"
#include "btl_rdma/mca/pml/state.hpp"

namespace btl_rdma::pml {
namespace {

using Requests = std::span<ompi_request_t*>;

// So often a wait looks whether one of its other requests has failed.
constexpr std::uint32_t kPollsPerLook = 4096;

ompi_request_fns_t original;
bool are_installed = false;

bool is_over(const ompi_request_t& request) {
    return REQUEST_COMPLETE(&request) || request.req_state == OMPI_REQUEST_INACTIVE;
}

bool has_error(const ompi_request_t* request) {
    return REQUEST_COMPLETE(request) && request->req_status.MPI_ERROR != MPI_SUCCESS;
}

// False if one of `all` has failed first.
[[gnu::noinline]] bool keep_waiting(const ompi_request_t& request, Requests all) {
    for (std::uint32_t polls = 1; !is_over(request); ++polls) {
        if (polls % std::max<std::size_t>(kPollsPerLook, all.size()) == 0 &&
            std::ranges::any_of(all, has_error))
            return false;
        opal_progress();
    }
    return true;
}

[[gnu::always_inline]] inline bool await(const ompi_request_t& request, Requests all) {
    while (!REQUEST_COMPLETE(&request)) {
        if (!poll_first()) return keep_waiting(request, all);
    }
    return true;
}

int wait(ompi_request_t** handle, ompi_status_public_t* status) noexcept {
    await(**handle, {});
    return original.req_wait(handle, status);
}

int wait_all(std::size_t count, ompi_request_t** handles, ompi_status_public_t* statuses) noexcept {
    const Requests all(handles, count);
    for (const ompi_request_t* request : all) {
        if (!await(*request, all) || request->req_status.MPI_ERROR != MPI_SUCCESS ||
            request->req_type == OMPI_REQUEST_GEN) [[unlikely]] {
            return original.req_wait_all(count, handles, statuses);
        }
    }
    int error = OMPI_SUCCESS;
    for (ompi_request_t*& request : all) {
        const bool is_active = request->req_state != OMPI_REQUEST_INACTIVE;
        if (statuses != MPI_STATUSES_IGNORE)
            *statuses++ = is_active ? request->req_status : ompi_status_empty;
        if (!is_active) continue;
        if (request->req_persistent) {
            request->req_state = OMPI_REQUEST_INACTIVE;
        } else if (const int result = ompi_request_free(&request); result != OMPI_SUCCESS) {
            error = result;
        }
    }
    return error;
}

}  // namespace

void install_waits(Threading threading) {
    if (threading != Threading::kSingle || tolerates_faults() || std::exchange(are_installed, true)) return;
    original = ompi_request_functions;
    ompi_request_functions.req_wait = wait;
    ompi_request_functions.req_wait_all = wait_all;
}

void remove_waits() {
    if (std::exchange(are_installed, false)) ompi_request_functions = original;
}

}  // namespace btl_rdma::pml
