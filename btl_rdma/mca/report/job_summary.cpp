#include "btl_rdma/mca/report/job_summary.hpp"

#include <array>
#include <list>
#include <thread>
#include <utility>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/mca/compat/mpi_events.hpp"
#include "btl_rdma/mca/compat/open_mpi.hpp"
#include "btl_rdma/mca/compat/pmix_store.hpp"
#include "btl_rdma/mca/say.hpp"
#include "btl_rdma/report/picture.hpp"
#include "btl_rdma/report/record_bytes.hpp"
#include "btl_rdma/report/summary.hpp"

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

constexpr const char* kPromiseKey = "btl.rdma.promise";
constexpr const char* kRecordKey = "btl.rdma.record";

// How long rank 0 goes on waiting when no record comes. A rank that is still at work cannot be told from one
// that has died unnoticed.
constexpr Clock::duration kPatience = 60s;
constexpr Clock::duration kPatienceAmongTheDead = 5s;
constexpr Clock::duration kPauseBeforeAskingAgain = 200ms;
// The launcher's daemons have room for only so many open questions.
constexpr std::size_t kMostInquiries = 64;

// The search for one rank's record.
class Inquiry {
  public:
    explicit Inquiry(PeerName rank) : rank_(rank), answer_(ask_for_value(rank, kPromiseKey)) {}

    // True once there is nothing more to wait for.
    bool advance(report::Picture& picture) {
        if (!answer_ && Clock::now() >= next_question_) answer_ = ask_for_value(rank_, kRecordKey);
        if (!answer_ || !answer_->has_come) return false;
        const std::shared_ptr<const PmixAnswer> answer = std::exchange(answer_, nullptr);
        if (!std::exchange(has_promised_, true)) return !answer->value;
        next_question_ = Clock::now() + kPauseBeforeAskingAgain;
        if (!answer->value) return false;
        if (const std::optional<report::Record> record = report::decode(*answer->value)) picture.add(*record);
        return true;
    }

  private:
    PeerName rank_;
    std::shared_ptr<const PmixAnswer> answer_;
    bool has_promised_ = false;
    Clock::time_point next_question_;
};

void collect(const report::Record& own, report::Picture& picture) {
    const Clock::duration patience = tolerates_dead_ranks() ? kPatienceAmongTheDead : kPatience;
    std::list<Inquiry> open;
    Clock::time_point last_news = Clock::now();
    for (std::uint32_t next = 1; Clock::now() - last_news < patience;) {
        for (; next < own.job_size && open.size() < kMostInquiries; ++next)
            open.emplace_back(PeerName{own.job, next});
        if (open.empty()) return;
        if (open.remove_if([&](Inquiry& each) { return each.advance(picture); }) > 0) {
            last_news = Clock::now();
        } else {
            opal_progress();  // the others may yet need this rank's messages or windows
            std::this_thread::sleep_for(100us);
        }
    }
}

}  // namespace

void promise_record() { put_value(kPromiseKey, std::array<std::uint8_t, 1>{1}); }

void contribute_to_summary(const report::Record& record) {
    if (record.rank != 0) {
        if (put_value(kRecordKey, report::encode(record))) commit_values();
        return;
    }
    report::Picture picture;
    picture.add(record);
    collect(record, picture);
    say(report::summary_text(picture));
}

}  // namespace btl_rdma
