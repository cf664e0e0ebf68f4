#include "test/sim/core/calls.hpp"

#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {

int destroy_shared(Object& object) {
    const auto remove = [&object] { return remove_if_unused(object); };
    if (object.users == 0) return once_acknowledged(object, remove);
    const Guard guard;
    return remove();
}

}  // namespace btl_rdma::sim
