// The private half of each verbs object: the structure that the program sees, and where the rest is.
#pragma once

#include <vector>

#include "test/sim/core/calls.hpp"

namespace btl_rdma::sim {

struct DeviceHandle {
    ibv_device visible;
    std::array<char, 256> provider_fields;  // vendor libraries look here to see whether a device is theirs
    Device* shared;
};

struct ContextHandle {
    verbs_context visible;
    Mailbox* shared;
};

struct PdHandle {
    ibv_pd visible;
    Object* shared;
    bool parent_domain;
};

struct MrHandle {
    ibv_mr visible;
    Mr* shared;
};

struct AhHandle {
    ibv_ah visible;
    Object* shared;
    Port* port;
    bool global;
};

struct ChannelHandle {
    ibv_comp_channel visible;
    Mailbox* shared;
};

struct CqHandle {
    ibv_cq_ex visible;
    Cq* shared;
    ibv_wc current;
};

struct SrqHandle {
    ibv_srq visible;
    Srq* shared;
};

// A request being built through the extended interface.
struct Draft {
    ibv_send_wr wr;
    std::vector<ibv_sge> gather;
    std::vector<char> inline_bytes;
    unsigned flags_at_start;
};

struct QpHandle {
    ibv_qp_ex visible;
    Qp* shared;
    uint64_t extended_operations;
    std::vector<Draft> drafts;
};

inline ContextHandle& handle_of(ibv_context* context) {
    return *reinterpret_cast<ContextHandle*>(reinterpret_cast<char*>(context) -
                                             offsetof(verbs_context, context));
}
inline DeviceHandle& handle_of(ibv_device* device) { return *reinterpret_cast<DeviceHandle*>(device); }
inline PdHandle& handle_of(ibv_pd* pd) { return *reinterpret_cast<PdHandle*>(pd); }
inline MrHandle& handle_of(ibv_mr* mr) { return *reinterpret_cast<MrHandle*>(mr); }
inline AhHandle& handle_of(ibv_ah* ah) { return *reinterpret_cast<AhHandle*>(ah); }
inline ChannelHandle& handle_of(ibv_comp_channel* channel) {
    return *reinterpret_cast<ChannelHandle*>(channel);
}
inline CqHandle& handle_of(ibv_cq* cq) { return *reinterpret_cast<CqHandle*>(cq); }
inline SrqHandle& handle_of(ibv_srq* srq) { return *reinterpret_cast<SrqHandle*>(srq); }
inline QpHandle& handle_of(ibv_qp* qp) { return *reinterpret_cast<QpHandle*>(qp); }

template <class Visible>
auto& shared(Visible* visible) {
    return *handle_of(visible).shared;
}
inline Device& device_of(ibv_context* context) { return shared(context->device); }

// As `create`, for an object of a device.
template <class Visible, class Handle, class Filler>
Visible* create_on(ibv_context* context, Filler fill) {
    return create<Visible, Handle>(
        [&](Handle& handle) { return device_of(context).removed ? EIO : fill(handle); });
}

// What destroying an object yields once it is gone: EIO on a removed device, unless the program waives that.
int result_of_destroying(const Device& device);

template <class Visible>
int destroy(Visible* visible) {
    const Device& device = device_of(visible->context);
    if (const int error = destroy_shared(shared(visible))) return report(error);
    delete &handle_of(visible);
    return report(result_of_destroying(device));
}

// `operations` are those of an extended queue pair, or 0.
ibv_qp* create_queue_pair(ibv_pd* pd, ibv_qp_init_attr* init, uint64_t operations);

int post_send(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad);
int post_receive(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad);
int post_shared_receive(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad);
int poll_cq(ibv_cq* cq, int most, ibv_wc* wc);
int arm_cq(ibv_cq* cq, int solicited_only);
void add_extended_verbs(const Device& device, verbs_context& context);

}  // namespace btl_rdma::sim
