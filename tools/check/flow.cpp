#include "tools/check/flow.hpp"

#include <arpa/inet.h>

#include <algorithm>

#include "tools/check/pattern.hpp"

namespace btl_rdma::tools {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kMostControls = 4;
constexpr std::uint64_t kReceiveBit = 1ULL << 63, kControlId = 1ULL << 62, kPartialReadId = 1ULL << 61;
constexpr std::uint64_t kReadableRequest = UINT32_MAX;  // whose pattern all reads find
// A question is the number of requests sent, above a count that makes each repetition a change.
constexpr unsigned kRepeatBits = 16;

constexpr std::array kOpcodes{IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM};

struct Comparison {
    std::size_t missing = 0;
    std::size_t wrong = 0;
};

Comparison compare_and_clear(std::span<std::uint64_t> words, Place place) {
    Comparison comparison;
    for (std::uint64_t& word : words) {
        if (word != pattern_at(place)) ++(word == 0 ? comparison.missing : comparison.wrong);
        word = 0;
        ++place.word;
    }
    return comparison;
}

void fill(std::span<std::uint64_t> words, Place place) {
    for (std::uint64_t& word : words) word = pattern_at({place.request, place.word++});
}

}  // namespace

bool FlowPlan::has(Operation operation) const { return std::ranges::count(operations, operation) != 0; }

std::uint32_t FlowPlan::work_requests_for(Operation operation) const {
    const std::uint32_t most = operation == Operation::kRead ? segments_per_read : segments_per_send;
    return (segments + most - 1) / most;
}

QueueShape FlowPlan::shape() const {
    std::uint32_t work_requests = 0;
    for (const Operation operation : operations)
        work_requests = std::max(work_requests, work_requests_for(operation));
    return {is_reliable ? IBV_QPT_RC : IBV_QPT_UC, outstanding * work_requests + kMostControls,
            outstanding * (has(Operation::kSend) ? work_requests_for(Operation::kSend) : 1),
            std::min(segments, std::max(segments_per_send, segments_per_read))};
}

void FlowCounts::operator+=(const FlowCounts& other) {
    requests += other.requests;
    checked += other.checked;
    lost += other.lost;
    wrong += other.wrong;
}

Flow::Flow(const FlowPlan& plan, const Port& port, std::shared_ptr<CheckQp> qp)
    : plan_(plan),
      segment_words_(plan.segment_bytes / 8),
      request_words_(segment_words_ * plan.segments),
      receive_words_(
          plan.has(Operation::kSend) ? segment_words_ * std::min(plan.segments, plan.segments_per_send) : 1),
      readable_(kControlWords),
      local_(readable_ + request_words_),
      writable_(local_ + plan.outstanding * request_words_),
      receivable_(writable_ + (plan.has(Operation::kWrite) || plan.has(Operation::kWriteWithImmediate)
                                   ? plan.outstanding * request_words_
                                   : 0)),
      region_(port, receivable_ + plan.shape().receives * receive_words_),
      qp_(std::move(qp)),
      spare_reads_(port.device->most_posted_reads(qp_->agreed_read_depth)),
      announced_words_(plan.outstanding) {
    fill(region_.words().subspan(readable_, request_words_), {kReadableRequest, 0});
}

void Flow::prepare(const FlowTarget& peer, bool initiates, bool waits) {
    peer_ = peer;
    goal_ = initiates ? plan_.iterations : 0;
    waits_ = waits;
    for (std::uint32_t index = 0; index < plan_.shape().receives; ++index) post_receive(index);
}

bool Flow::step() {
    bool has_worked = false;
    for (ibv_wc completion{}; qp_->poll(completion); has_worked = true) take_completion(completion);
    has_worked = answer() || has_worked;
    return initiate() || has_worked;
}

Operation Flow::operation_of(std::uint64_t request) const {
    return plan_.operations[request % plan_.operations.size()];
}

std::size_t Flow::offset_of(std::size_t area, std::uint64_t request) const {
    return area + request % plan_.outstanding * request_words_;
}

// A request's segments lie in reverse order, so that the device really has to gather and scatter.
std::size_t Flow::local_segment(std::uint64_t request, std::size_t segment) const {
    return offset_of(local_, request) + (plan_.segments - 1 - segment) * segment_words_;
}

std::uint64_t Flow::load(Word word) {
    return std::atomic_ref(region_.words()[word]).load(std::memory_order_acquire);
}

void Flow::tell(Word from, Word to, std::uint64_t value) {
    region_.words()[from] = value;
    ibv_send_wr request{};
    request.wr_id = kControlId;
    request.opcode = IBV_WR_RDMA_WRITE;
    request.send_flags = IBV_SEND_SIGNALED;
    request.wr.rdma = {peer_.address + 8 * to, peer_.key};
    ibv_sge entry = region_.entry(from, 1);
    qp_->post(request, {&entry, 1});
    ++controls_in_flight_;
}

bool Flow::initiate() {
    if (phase_ == Phase::kIdle) {
        if (begun_ == goal_ || (waits_ && load(kAsked) == 0)) return false;
        begun_ = std::min(goal_, begun_ + plan_.outstanding);
        phase_ = Phase::kPosting;
    }
    if (posted_ < begun_) {
        const bool has_posted = post_work_request();
        while (posted_ < begun_ && post_work_request()) {
        }
        return has_posted;
    }
    if (phase_ == Phase::kAsking && load(kAnswered) == begun_) {
        phase_ = Phase::kIdle;
        return true;
    }
    const bool is_due = phase_ == Phase::kPosting ? counts_.requests == begun_
                                                  : !plan_.is_reliable && Clock::now() > ask_again_;
    if (!is_due || controls_in_flight_ == kMostControls) return false;
    tell(kOwnQuestion, kAsked, begun_ << kRepeatBits | static_cast<std::uint16_t>(++questions_));
    ask_again_ = Clock::now() + 50ms;
    return std::exchange(phase_, Phase::kAsking) == Phase::kPosting;
}

bool Flow::post_work_request() {
    const std::uint64_t request = posted_;
    const Operation operation = operation_of(request);
    const bool is_read = operation == Operation::kRead;
    if (is_read && spare_reads_ == 0) return false;
    const std::size_t first = next_segment_,
                      most = is_read ? plan_.segments_per_read : plan_.segments_per_send;
    const std::size_t end = std::min<std::size_t>(first + most, plan_.segments);
    std::vector<ibv_sge> entries;
    for (std::size_t segment = first; segment < end; ++segment) {
        const std::size_t start = local_segment(request, segment);
        if (!is_read)
            fill(region_.words().subspan(start, segment_words_), {request, segment * segment_words_});
        entries.push_back(region_.entry(start, segment_words_));
    }
    const bool is_last = end == plan_.segments;
    const std::size_t remote = is_read ? readable_ : offset_of(writable_, request);
    ibv_send_wr work_request{};
    work_request.wr_id = is_read && !is_last ? kPartialReadId : request;
    work_request.opcode = operation == Operation::kWriteWithImmediate && !is_last
                              ? IBV_WR_RDMA_WRITE
                              : kOpcodes.at(static_cast<std::size_t>(operation));
    work_request.send_flags = is_last || is_read ? IBV_SEND_SIGNALED : 0;
    work_request.imm_data = htonl(static_cast<std::uint32_t>(request));
    work_request.wr.rdma = {peer_.address + 8 * (remote + first * segment_words_), peer_.key};
    qp_->post(work_request, entries);
    if (is_read) --spare_reads_;
    if (is_last) ++posted_;
    next_segment_ = is_last ? 0 : end;
    return true;
}

void Flow::check_read(std::uint64_t request) {
    std::size_t faults = 0;
    for (std::size_t segment = 0; segment < plan_.segments; ++segment) {
        const auto [missing, wrong] =
            compare_and_clear(region_.words().subspan(local_segment(request, segment), segment_words_),
                              {kReadableRequest, segment * segment_words_});
        faults += missing + wrong;
    }
    ++counts_.checked;
    if (faults != 0) ++counts_.wrong;
}

void Flow::take_completion(const ibv_wc& completion) {
    if ((completion.wr_id & kReceiveBit) != 0) {
        take_receive(completion);
        post_receive(completion.wr_id - kReceiveBit);
    } else if (completion.wr_id == kControlId) {
        --controls_in_flight_;
    } else if (completion.wr_id == kPartialReadId) {
        ++spare_reads_;
    } else {
        ++counts_.requests;
        if (operation_of(completion.wr_id) != Operation::kRead) return;
        ++spare_reads_;
        check_read(completion.wr_id);
    }
}

void Flow::post_receive(std::uint64_t index) {
    qp_->post_receive(kReceiveBit + index,
                      region_.entry(receivable_ + index * receive_words_, receive_words_));
}

void Flow::take_receive(const ibv_wc& completion) {
    Place place{ntohl(completion.imm_data), 0};
    std::size_t words = request_words_;
    bool is_right = true;
    const bool is_send = completion.opcode == IBV_WC_RECV;
    if (is_send) {
        words = completion.byte_len / 8;
        const auto data = region_.words().subspan(
            receivable_ + (completion.wr_id - kReceiveBit) * receive_words_, receive_words_);
        place = place_of(data.front());
        const auto [missing, wrong] = compare_and_clear(data.first(std::min(words, receive_words_)), place);
        is_right = missing + wrong == 0 && words == std::min(receive_words_, request_words_ - place.word);
    }
    if (is_right && !plan_.is_reliable && place.request < checked_until_) return;  // already counted as lost
    if (is_right && place.request - checked_until_ < plan_.outstanding &&
        operation_of(place.request) == (is_send ? Operation::kSend : Operation::kWriteWithImmediate)) {
        announced_words_[place.request % plan_.outstanding] += words;
    } else {
        ++counts_.wrong;
    }
}

bool Flow::has_all_receives(std::uint64_t end) const {
    for (std::uint64_t request = checked_until_; request < end; ++request) {
        const Operation operation = operation_of(request);
        const bool is_announced =
            operation == Operation::kSend || operation == Operation::kWriteWithImmediate;
        if (is_announced && announced_words_[request % plan_.outstanding] < request_words_) return false;
    }
    return true;
}

bool Flow::answer() {
    const std::uint64_t question = load(kAsked), end = question >> kRepeatBits;
    const bool is_next = end == std::min<std::uint64_t>(checked_until_ + plan_.outstanding, plan_.iterations);
    // A question that fits neither this batch nor the last is a word that has landed only in part, and is
    // ignored.
    if (question == last_question_ || (!is_next && end != checked_until_) ||
        controls_in_flight_ == kMostControls)
        return false;
    for (ibv_wc completion{}; qp_->poll(completion);) take_completion(completion);
    // A completion can show later than a write that followed it.
    if (plan_.is_reliable && counts_.wrong == 0 && !has_all_receives(end)) return false;
    while (checked_until_ < end) check_request(checked_until_++);
    last_question_ = question;
    tell(kOwnAnswer, kAnswered, end);
    return true;
}

void Flow::check_request(std::uint64_t request) {
    const Operation operation = operation_of(request);
    if (operation == Operation::kRead) return;
    const std::size_t announced = std::exchange(announced_words_[request % plan_.outstanding], 0);
    Comparison data;
    if (operation != Operation::kSend)
        data = compare_and_clear(region_.words().subspan(offset_of(writable_, request), request_words_),
                                 {request, 0});
    // Immediate data proves the arrival of its own work request only, so it covers a request only if that was
    // not split.
    const bool was_vouched_for = announced != 0 && plan_.work_requests_for(operation) == 1;
    ++counts_.checked;
    if (data.wrong != 0 || announced > request_words_ || (data.missing != 0 && was_vouched_for)) {
        ++counts_.wrong;
    } else if (data.missing != 0 || (operation != Operation::kWrite && announced < request_words_)) {
        ++counts_.lost;
    }
}

}  // namespace btl_rdma::tools
