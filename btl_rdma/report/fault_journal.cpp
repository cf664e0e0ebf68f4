#include "btl_rdma/report/fault_journal.hpp"

#include <algorithm>
#include <utility>

namespace btl_rdma::report {
namespace {

// The wall clock may have been set back meanwhile.
std::chrono::milliseconds length_of(const Fault& fault, Time end) {
    return std::max(end, fault.began) - fault.began;
}

}  // namespace

bool FaultJournal::begin(const Fault& fault) {
    const std::lock_guard lock(mutex_);
    History& history = links_[Link::of(fault)];
    if (history.open) return false;
    history.open = fault;
    const FaultTotal none{fault.port, fault.peer_host, fault.peer_port, fault.cause, 0, {}, fault.began, {}};
    FaultTotal& total = history.totals.try_emplace(fault.cause, none).first->second;
    ++total.count;
    total.last = fault.began;
    ++count_;
    return true;
}

std::optional<Fault> FaultJournal::end(const Link& link, Time now) {
    const std::lock_guard lock(mutex_);
    const auto found = links_.find(link);
    if (found == links_.end()) return std::nullopt;
    History& history = found->second;
    const std::optional<Fault> open = std::exchange(history.open, std::nullopt);
    if (!open) return std::nullopt;
    Fault fault = *open;
    fault.length = length_of(fault, now);
    history.totals.at(fault.cause).length += *fault.length;
    first_.size() < kListedAtEachEnd ? first_.push_back(fault) : latest_.push_back(fault);
    if (latest_.size() > kListedAtEachEnd) latest_.pop_front();
    return fault;
}

std::uint64_t FaultJournal::count() const {
    const std::lock_guard lock(mutex_);
    return count_;
}

void FaultJournal::copy_to(Record& record, Time now) const {
    const std::lock_guard lock(mutex_);
    record.faults = first_;
    record.faults.insert(record.faults.end(), latest_.begin(), latest_.end());
    record.fault_totals.clear();
    for (const auto& [link, history] : links_) {
        if (history.open) record.faults.push_back(*history.open);
        for (const auto& [cause, total] : history.totals) {
            record.fault_totals.push_back(total);
            if (history.open && history.open->cause == cause)
                record.fault_totals.back().length += length_of(*history.open, now);
        }
    }
    std::ranges::stable_sort(record.faults, {}, &Fault::began);
}

}  // namespace btl_rdma::report
