// Makes the shared half of verbs objects, with a kernel's checks. Each function returns an error number.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

struct Region {
    uint64_t start;
    uint64_t length;
    uint64_t iova;
    unsigned access;
    bool is_on_gpu = false;  // `start` is then the device's own mapping, which is not charged as pinned
};

struct QpParts {
    Mailbox* context;
    Object* pd;
    Cq* send_cq;
    Cq* receive_cq;
    Srq* srq;
};

int make_context(Device& device, Mailbox*& made);
// The slow part of a registration, which is done without the lock. It may find GPU memory.
int fault_in(Region& region);
int make_mr(Device& device, Object& pd, const Region& region, Mr*& made);
int make_cq(Mailbox& context, Mailbox* channel, uint32_t depth, uint64_t pinned, Cq*& made);
int make_srq(Mailbox& context, Object& pd, const ibv_srq_attr& attr, uint64_t pinned, Srq*& made);
// The queues are those of `parts`, and not those of `init`.
int make_qp(const QpParts& parts, ibv_qp_init_attr& init, uint64_t pinned, Qp*& made);

}  // namespace btl_rdma::sim
