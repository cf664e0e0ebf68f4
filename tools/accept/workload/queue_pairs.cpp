#include "tools/accept/workload/queue_pairs.hpp"

#include <infiniband/verbs.h>

#include <mutex>
#include <set>

#include "tools/accept/workload/next_definition.hpp"

namespace btl_rdma::workload {
namespace {

struct Registry {
    std::mutex mutex;
    std::set<ibv_qp*> queue_pairs;
};

// Never destroyed: the plugin's thread may outlast the static objects.
Registry& registry() {
    static auto* const instance = new Registry;
    return *instance;
}

int modify(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    static auto* const next = next_definition<decltype(ibv_modify_qp)>("ibv_modify_qp");
    return next(qp, attributes, mask);
}

void remember(ibv_qp* qp) {
    const std::lock_guard lock(registry().mutex);
    registry().queue_pairs.insert(qp);
}

void forget(ibv_qp* qp) {
    const std::lock_guard lock(registry().mutex);
    registry().queue_pairs.erase(qp);
}

}  // namespace

int count_queue_pairs() {
    const std::lock_guard lock(registry().mutex);
    return static_cast<int>(registry().queue_pairs.size());
}

int break_queue_pairs() {
    const std::lock_guard lock(registry().mutex);
    int broken = 0;
    for (ibv_qp* qp : registry().queue_pairs) {
        ibv_qp_attr attributes{};
        attributes.qp_state = IBV_QPS_ERR;
        if (modify(qp, &attributes, IBV_QP_STATE) == 0) ++broken;
    }
    return broken;
}

}  // namespace btl_rdma::workload

namespace workload = btl_rdma::workload;

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    static auto* const next = workload::next_definition<decltype(ibv_create_qp)>("ibv_create_qp");
    ibv_qp* qp = next(pd, qp_init_attr);
    if (qp != nullptr) workload::remember(qp);
    return qp;
}

// ibv_create_qp_ex is inline and cannot be replaced, so its queue pairs are first seen here.
int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    workload::remember(qp);
    return workload::modify(qp, attr, attr_mask);
}

int ibv_destroy_qp(ibv_qp* qp) {
    static auto* const next = workload::next_definition<decltype(ibv_destroy_qp)>("ibv_destroy_qp");
    workload::forget(qp);
    return next(qp);
}
