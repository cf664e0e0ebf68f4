#include "connect/sa/path_cache.hpp"

#include <algorithm>

namespace btl_rdma::sa {
namespace {

// Connections do without a path record, so they do not wait long for one.
constexpr std::chrono::seconds kLongestWait{1};

}  // namespace

PathCache::PathCache(const Port& port, EventLoop& loop, Log& log)
    : port_(port), loop_(loop), log_(log), retry_(loop) {
    try {
        administrator_ = open_administrator(querier_for(port));
        loop_.watch(administrator_->descriptor(), EventLoop::Readiness::kReadable, [this] {
            if (std::optional<PathAnswer> answer = administrator_->receive({})) on_answer(std::move(*answer));
        });
    } catch (const Error& error) {
        administrator_.reset();
        log_.explain("no path records on " + port.name() + ": " + error.what());
    }
}

PathCache::~PathCache() { close(); }

void PathCache::close() {
    if (administrator_) loop_.unwatch(administrator_->descriptor());
    administrator_.reset();
}

void PathCache::forget(const Gid& destination) {
    paths_.erase(std::ranges::lower_bound(paths_, destination, {}, &PathRecord::destination),
                 std::ranges::upper_bound(paths_, destination, {}, &PathRecord::destination));
}

std::optional<PathRecord> PathCache::find(const Gid& destination) const {
    const auto found = std::ranges::lower_bound(paths_, destination, {}, &PathRecord::destination);
    if (found == paths_.end() || found->destination() != destination) return std::nullopt;
    return *found;
}

void PathCache::ask_next() {
    if (is_asking_ || waiting_.empty()) return;
    is_asking_ = true;
    tries_ = 0;
    question_.reset();
    if (std::exchange(has_asked_for_table_, true)) question_ = waiting_.front()->destination_;
    ask();
}

void PathCache::ask() {
    ++tries_;
    try {
        administrator_->ask(question_);
    } catch (const Error& error) {
        retry_.set({}, [this, fault = std::string(error.what())] {
            on_answer({0, PathAnswer::Status::kFailed, fault, {}});
        });
    }
}

void PathCache::on_answer(PathAnswer answer) {
    if (!is_asking_) return;
    const auto delay = retry_delay(tries_);
    if (answer.status == PathAnswer::Status::kTryAgain && delay) return retry_.set(*delay, [this] { ask(); });
    is_asking_ = is_slow_ = false;
    retry_.cancel();
    if (answer.status != PathAnswer::Status::kAnswered) {
        log_.explain("no path records on " + port_.name() +
                     " from the subnet administrator: " + answer.fault);
        // One that will not give a whole table may still give single paths.
        if (question_) close();
    } else if (!question_) {
        log_.explain("the subnet administrator gave " + std::to_string(answer.paths.size()) + " paths from " +
                     port_.name());
    }
    std::ranges::stable_sort(answer.paths, {}, &PathRecord::destination);
    const auto added = paths_.insert(paths_.end(), answer.paths.begin(), answer.paths.end());
    std::ranges::inplace_merge(paths_, added, {}, &PathRecord::destination);

    std::erase_if(waiting_, [this](PathLookup* lookup) {
        const bool is_settled =
            !administrator_ || lookup->destination_ == question_ || find(lookup->destination_);
        if (is_settled) lookup->finish();
        return is_settled;
    });
    ask_next();
}

PathLookup::PathLookup(PathCache& cache, const Gid& destination, Handler handler)
    : cache_(cache), destination_(destination), handler_(std::move(handler)), timer_(cache.loop_) {
    if (!cache.administrator_ || cache.is_slow_ || cache.find(destination)) {
        finish();
        return;
    }
    timer_.set(kLongestWait, [this] {
        cache_.is_slow_ = cache_.is_asking_;
        cache_.waiting_.remove(this);
        finish();
    });
    cache.waiting_.push_back(this);
    cache.ask_next();
}

PathLookup::~PathLookup() { cache_.waiting_.remove(this); }

void PathLookup::finish() {
    timer_.set({}, [handler = std::move(handler_), path = cache_.find(destination_)] { handler(path); });
}

}  // namespace btl_rdma::sa
