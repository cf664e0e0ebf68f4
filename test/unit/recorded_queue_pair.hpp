// A queue pair over no device, which records what is posted to it.
#pragma once

#include <tuple>
#include <vector>

#include "btl_rdma/verbs/queue_pair_factory.hpp"

namespace btl_rdma {

class RecordedQueuePair {
  public:
    struct Request {
        ibv_wr_opcode opcode;
        bool is_signaled;
        std::uint64_t id;
        std::uint64_t local;
        std::uint64_t remote;
        std::uint32_t length;
    };

    RecordedQueuePair() {
        context_.ops.post_send = record;
        queue_pair_.context = &context_;
        queue_pair_.qp_context = this;
    }
    ~RecordedQueuePair() { std::ignore = made.handle.release(); }
    RecordedQueuePair(const RecordedQueuePair&) = delete;
    RecordedQueuePair& operator=(const RecordedQueuePair&) = delete;

    QpWithCaps made{nullptr, QueuePair(&queue_pair_)};
    std::vector<Request> posted;
    int doorbells = 0;
    int refusal = 0;  // the error number with which it answers every post

  private:
    static int record(ibv_qp* queue_pair, ibv_send_wr* request, ibv_send_wr** /*refused*/) {
        auto& self = *static_cast<RecordedQueuePair*>(queue_pair->qp_context);
        ++self.doorbells;
        for (; request != nullptr && self.refusal == 0; request = request->next) {
            self.posted.push_back({request->opcode, (request->send_flags & IBV_SEND_SIGNALED) != 0,
                                   request->wr_id, request->sg_list->addr, request->wr.rdma.remote_addr,
                                   request->sg_list->length});
        }
        return self.refusal;
    }

    ibv_context context_{};
    ibv_qp queue_pair_{};
};

}  // namespace btl_rdma
