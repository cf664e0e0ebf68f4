// Completion queues and their channels.
#include <sched.h>

#include "test/sim/core/creation.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/pinning.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/verbs/handles.hpp"

namespace btl_rdma::sim {

int poll_cq(ibv_cq* visible, int most, ibv_wc* wc) {
    Cq& cq = shared(visible);
    // The supervisor would do this too, but later, since it has to be scheduled first.
    if (const Nanoseconds due = __atomic_load_n(&fabric().next_delayed, __ATOMIC_RELAXED);
        due && now() >= due) {
        const Guard guard;
        run_delayed();
    }
    if (cq.entries.size() == 0) {
        // The awaited peer may need this very core.
        constexpr uint32_t kPollsPerYield = 256;
        static thread_local uint32_t empty_polls = 0;
        if (++empty_polls % kPollsPerYield == 0) sched_yield();
        return cq.overrun ? -EOVERFLOW : 0;
    }
    const Guard guard;
    int count = 0;
    for (; count < most && cq.entries.size() != 0; ++count) {
        Completion& entry = *cq.entries.pop();
        wc[count] = entry.wc;
        retire(cq, entry);
    }
    cq.owner->counts.completions += count;
    return count;
}

int arm_cq(ibv_cq* visible, int solicited_only) {
    const Guard guard;
    const Device& device = device_of(visible->context);
    if (device.removed) return EIO;
    if (solicited_only && device.has(kNoSolicitedArming)) return -EOPNOTSUPP;  // negative, as MANA has it
    Armed& armed = shared(visible).armed;
    armed = std::max(armed, solicited_only ? Armed::kSolicited : Armed::kAny);
    return 0;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    return create_on<ibv_comp_channel, ChannelHandle>(context, [&](ChannelHandle& handle) {
        handle.shared = open_mailbox(Kind::kCompChannel, &handle);
        if (!handle.shared) return errno;
        handle.shared->device = &device_of(context);
        handle.visible = {context, handle.shared->fd, 0};
        return 0;
    });
}

// This only closes a descriptor, so it works on a removed device too.
int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    const int error = destroy_shared(shared(channel));
    if (!error) delete &handle_of(channel);
    return report(error);
}

ibv_cq* ibv_create_cq(ibv_context* context, int depth, void* user, ibv_comp_channel* channel, int vector) {
    const Device& device = device_of(context);
    if (depth < 1 || depth > device.limits.cq_depth || vector != 0) return refuse(EINVAL);
    return create_on<ibv_cq, CqHandle>(context, [&](CqHandle& handle) {
        if (channel && channel->context != context) {
            return broken(Rule::kForeignObject, "the completion channel belongs to another context");
        }
        Mailbox* events = channel ? &shared(channel) : nullptr;
        if (const int error = make_cq(shared(context), events, depth, cq_bytes(depth), handle.shared))
            return error;
        handle.shared->handle = &handle;
        handle.visible.context = context;
        handle.visible.channel = channel;
        handle.visible.cq_context = user;
        handle.visible.cqe = depth;
        return 0;
    });
}

int ibv_resize_cq(ibv_cq* visible, int depth) {
    const Guard guard;
    Cq& cq = shared(visible);
    const int least = std::max(1, static_cast<int>(cq.entries.size()));
    if (depth < least || depth > device_of(visible->context).limits.cq_depth) return report(EINVAL);
    if (device_of(visible->context).removed) return report(EIO);
    if (!can_pin_more(cq_bytes(depth))) return report(ENOMEM);  // the old and the new exist side by side
    set_pinned(cq, cq_bytes(depth));
    cq.depth = visible->cqe = depth;
    return 0;
}

int ibv_destroy_cq(ibv_cq* cq) { return destroy(cq); }

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** user) {
    return receive_letter(shared(channel), [&](const Letter& letter) {
        *cq = static_cast<ibv_cq*>(letter.subject->handle);
        *user = (*cq)->cq_context;
    });
}

void ibv_ack_cq_events(ibv_cq* visible, unsigned count) {
    const Guard guard;
    Cq& cq = shared(visible);
    if (count > cq.unacked) broken(Rule::kUnackedEvents, "%u events acknowledged of %u", count, cq.unacked);
    cq.unacked -= std::min(count, cq.unacked);
}

}  // extern "C"
}  // namespace btl_rdma::sim
