#include "connect/sa/path_cache.hpp"

#include <algorithm>
#include <bit>

#include "btl_rdma_config.h"
#include "connect/cm/kernel_paths.hpp"
#include "connect/sa/sa_client.hpp"

namespace btl_rdma::sa {
namespace {

using namespace std::chrono_literals;

// How long an optional lookup waits, and for how long afterwards none does.
constexpr Clock::duration kPatience = 2500ms;
constexpr Clock::duration kImpatience = 30s;
// A process that keeps a lock for longer has been stopped, or gets no answer.
constexpr Clock::duration kLongestLockOut = 2s;
constexpr Clock::duration kBetweenTriesForALock = 2ms;

}  // namespace

PathSource* PathCaches::kernel() {
    if constexpr (BTL_RDMA_HAVE_AF_IB) {
        try {
            if (std::exchange(may_open_kernel_, false)) kernel_ = cpc::make_kernel_paths(loop_);
        } catch (const Error& error) {
            log_.explain(std::string("no path records through the kernel: ") + error.what());
        }
    }
    return kernel_.get();
}

void PathCaches::forget_all(std::uint8_t port_index) {
    if (const auto found = caches_.find(port_index); found != caches_.end()) found->second.forget_all();
}

PathCache::PathCache(const Port& port, PathCaches& caches)
    : port_(port),
      caches_(caches),
      shared_(caches.shared_directory_, port),
      poll_(caches.loop_),
      retry_(caches.loop_) {}

// Only the kernel knows how to address the administrator from a port that requires a global route header.
PathSource* PathCache::source() {
    try {
        if (std::exchange(may_open_umad_, false) && !port_.requires_grh)
            umad_ = make_umad_source(port_, caches_.loop_);
    } catch (const Error& error) {
        caches_.log_.explain("path records on " + port_.name() + " come through the kernel: " + error.what());
    }
    return umad_ ? umad_.get() : caches_.kernel();
}

void PathCache::forget(const Gid& destination) { wanted_after_[destination] = Clock::now() - kLeastLife; }

void PathCache::forget_all() {
    all_wanted_after_ = Clock::now();
    // The umad source has the old subnet manager's address.
    may_open_umad_ = may_open_umad_ || umad_;
    if (!umad_) return;
    umad_.reset();
    if (asked_) ask();
}

bool PathCache::is_fresh(const Entry& entry) const {
    const auto wanted = wanted_after_.find(entry.path.destination());
    if (entry.time < all_wanted_after_ || (wanted != wanted_after_.end() && entry.time < wanted->second))
        return false;
    return entry.kind == Entry::Kind::kPath || Clock::now() - entry.time < kLeastLife;
}

// Returns the host's entry if it is fresh. Otherwise it asks, if that is this process's turn.
std::optional<PathCache::Entry> PathCache::look_up(const Gid& destination) {
    if (shared_.try_lock(destination)) {
        locked_out_since_.erase(destination);
        const std::optional<Entry> entry = shared_.read(destination);
        const bool is_known = entry && is_fresh(*entry);
        if (is_known || asked_) shared_.unlock(destination);
        if (is_known) return entry;
    } else if (Clock::now() - locked_out_since_.try_emplace(destination, Clock::now()).first->second <
               kLongestLockOut) {
        poll_.set(kBetweenTriesForALock, [this] { serve(); });
        return std::nullopt;
    }
    if (!asked_) {
        asked_ = destination;
        tries_ = 0;
        ask();
    }
    return std::nullopt;
}

void PathCache::serve() {
    std::vector<Gid> destinations;
    for (const PathLookup* lookup : waiting_) {
        if (std::ranges::count(destinations, lookup->destination_) == 0)
            destinations.push_back(lookup->destination_);
    }
    for (const Gid& destination : destinations) {
        if (destination == asked_) continue;
        if (const std::optional<Entry> entry = look_up(destination)) deliver(*entry);
    }
}

void PathCache::ask() {
    ++tries_;
    retry_.cancel();
    if (PathSource* asker = source(); asker != nullptr && asked_)
        return asker->ask(port_, *asked_, [this](const PathAnswer& answer) { on_answer(answer); });
    retry_.set({}, [this] { on_answer({0, PathAnswer::Status::kFailed, "it cannot be reached", {}}); });
}

void PathCache::on_answer(const PathAnswer& answer) {
    if (!asked_) return;
    const auto delay = retry_delay(tries_);
    if (answer.status == PathAnswer::Status::kTryAgain && delay) return retry_.set(*delay, [this] { ask(); });
    Entry entry{{}, Entry::Kind::kNoPath, Clock::now()};
    if (answer.status != PathAnswer::Status::kAnswered) {
        caches_.log_.trace("no path record from " + port_.name() + " to " + gid_text(*asked_) +
                           " from the subnet administrator: " + answer.fault);
        if (umad_ && caches_.kernel() != nullptr) {
            return retry_.set({}, [this] {
                umad_.reset();
                ask();
            });
        }
        entry.kind = Entry::Kind::kNoAnswer;
    } else if (!answer.paths.empty()) {
        entry = {answer.paths.front(), Entry::Kind::kPath, Clock::now()};
        caches_.log_.trace("the subnet administrator gave the path from " + port_.name() + " to " +
                           to_string(entry.path));
    }
    entry.path.raw.dgid = std::bit_cast<ibv_gid>(*asked_);
    if (shared_.try_lock(*asked_)) shared_.write(entry);
    shared_.unlock(*asked_);
    asked_.reset();
    deliver(entry);
    serve();
}

void PathCache::deliver(const Entry& entry) {
    PathResult result{std::nullopt, entry.kind == Entry::Kind::kNoPath || has_service_levels_};
    if (entry.kind == Entry::Kind::kPath) {
        result = {entry.path, false};
        has_service_levels_ = has_service_levels_ || entry.path.service_level() != 0;
    }
    std::erase_if(waiting_, [&](PathLookup* lookup) {
        const bool is_its = lookup->destination_ == entry.path.destination();
        if (is_its) lookup->deliver(result);
        return is_its;
    });
}

PathLookup::PathLookup(PathCache& cache, const Gid& destination, Need need, Handler handler)
    : cache_(cache), destination_(destination), handler_(std::move(handler)), timer_(cache.caches_.loop_) {
    if (need == Need::kOptional) {
        const bool is_slow = Clock::now() < cache.slow_until_;
        timer_.set(is_slow ? Clock::duration{} : kPatience, [this, is_slow] {
            if (cache_.has_service_levels_) return;
            if (!is_slow) cache_.slow_until_ = Clock::now() + kImpatience;
            cache_.waiting_.remove(this);
            deliver({});
        });
    }
    cache.waiting_.push_back(this);
    cache.serve();
}

PathLookup::~PathLookup() { cache_.waiting_.remove(this); }

void PathLookup::deliver(const PathResult& result) {
    timer_.set({}, [handler = std::move(handler_), result] { handler(result); });
}

}  // namespace btl_rdma::sa
