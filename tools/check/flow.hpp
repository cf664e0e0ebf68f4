// Checked traffic on one queue pair.
//
// Requests go in batches. After each, a write on the same queue pair tells the target to check what it got,
// and the target answers in the same way. Both are repeated until heard, so this works under loss too.
#pragma once

#include <atomic>
#include <memory>

#include "btl_rdma/base/event_loop.hpp"
#include "tools/check/check_qp.hpp"

namespace btl_rdma::tools {

enum class Operation : std::uint8_t { kSend, kRead, kWrite, kWriteWithImmediate };

struct FlowPlan {
    std::vector<Operation> operations;  // taken in turn
    bool is_reliable = true;
    std::uint32_t outstanding = 32;
    std::uint32_t iterations = 1000;
    std::uint32_t segments = 1;
    std::uint32_t segment_bytes = 4096;
    // What both devices allow in one work request. More are split over several.
    std::uint32_t segments_per_send = 1;
    std::uint32_t segments_per_read = 1;

    [[nodiscard]] bool has(Operation operation) const;
    [[nodiscard]] std::uint32_t work_requests_for(Operation operation) const;
    [[nodiscard]] QueueShape shape() const;
};

struct FlowCounts {
    std::uint64_t requests = 0;  // completed by this end
    // Verified by this end: its own reads, and all that the other end sent or wrote.
    std::uint64_t checked = 0;
    std::uint64_t lost = 0;
    std::uint64_t wrong = 0;

    void operator+=(const FlowCounts& other);
};

struct FlowTarget {
    std::uint64_t address;
    std::uint32_t key;
};

// All members throw Error.
class Flow {
  public:
    Flow(const FlowPlan& plan, const Port& port, std::shared_ptr<CheckQp> qp);
    ~Flow() { qp_->stop(); }
    Flow(const Flow&) = delete;
    Flow& operator=(const Flow&) = delete;

    [[nodiscard]] FlowTarget target() const { return {region_.address(), region_.remote_key()}; }
    // Call this once the queue pair is connected, and before either end steps. An end that `waits` sends
    // nothing until it has heard from the other.
    void prepare(const FlowTarget& peer, bool initiates, bool waits);
    // Polls and posts what is due. Returns false if there was nothing to do.
    bool step();
    [[nodiscard]] bool is_done() const { return begun_ == goal_ && phase_ == Phase::kIdle; }
    [[nodiscard]] const FlowCounts& counts() const { return counts_; }

  private:
    enum class Phase { kIdle, kPosting, kAsking };
    // The region's first words.
    enum Word : std::size_t { kAsked, kAnswered, kOwnQuestion, kOwnAnswer, kControlWords = 8 };

    [[nodiscard]] Operation operation_of(std::uint64_t request) const;
    [[nodiscard]] std::size_t offset_of(std::size_t area, std::uint64_t request) const;
    [[nodiscard]] std::size_t local_segment(std::uint64_t request, std::size_t segment) const;
    std::uint64_t load(Word word);
    void tell(Word from, Word to, std::uint64_t value);

    bool initiate();
    // Posts the next work request of the batch. Returns false if that must wait for a read to complete.
    bool post_work_request();
    void check_read(std::uint64_t request);

    bool answer();
    void take_completion(const ibv_wc& completion);
    void take_receive(const ibv_wc& completion);
    void post_receive(std::uint64_t index);
    [[nodiscard]] bool has_all_receives(std::uint64_t end) const;
    void check_request(std::uint64_t request);

    const FlowPlan& plan_;
    std::size_t segment_words_, request_words_, receive_words_;
    // Where each area of the region starts.
    std::size_t readable_, local_, writable_, receivable_;
    Region region_;
    std::shared_ptr<CheckQp> qp_;
    FlowTarget peer_{};
    FlowCounts counts_;
    unsigned controls_in_flight_ = 0;
    std::uint32_t spare_reads_;

    bool waits_ = false;
    Phase phase_ = Phase::kIdle;
    std::uint64_t goal_ = 0, begun_ = 0, posted_ = 0, questions_ = 0;
    std::size_t next_segment_ = 0;  // of the first request that is not yet posted whole
    Clock::time_point ask_again_;

    std::uint64_t checked_until_ = 0, last_question_ = 0;
    // For each outstanding request, how many words its receive completions have announced.
    std::vector<std::size_t> announced_words_;
};

}  // namespace btl_rdma::tools
