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
        client_ = open_sa_client(query_source_for(port));
        loop_.watch(client_->descriptor(), EventLoop::Readiness::kReadable, [this] {
            if (std::optional<PathAnswer> answer = client_->receive({})) on_answer(std::move(*answer));
        });
    } catch (const Error& error) {
        client_.reset();
        log_.explain("no path records on " + port.name() + ": " + error.what());
    }
}

PathCache::~PathCache() { close(); }

void PathCache::close() {
    if (client_) loop_.unwatch(client_->descriptor());
    client_.reset();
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

void PathCache::send_next_query() {
    if (is_query_out_ || waiting_.empty()) return;
    is_query_out_ = true;
    tries_ = 0;
    queried_gid_.reset();
    if (std::exchange(has_queried_table_, true)) queried_gid_ = waiting_.front()->destination_;
    send_query();
}

void PathCache::send_query() {
    ++tries_;
    try {
        client_->send_query(queried_gid_);
    } catch (const Error& error) {
        retry_.set({}, [this, fault = std::string(error.what())] {
            on_answer({0, PathAnswer::Status::kFailed, fault, {}});
        });
    }
}

void PathCache::on_answer(PathAnswer answer) {
    if (!is_query_out_) return;
    const auto delay = retry_delay(tries_);
    if (answer.status == PathAnswer::Status::kTryAgain && delay)
        return retry_.set(*delay, [this] { send_query(); });
    is_query_out_ = is_slow_ = false;
    retry_.cancel();
    if (answer.status != PathAnswer::Status::kAnswered) {
        log_.explain("no path records on " + port_.name() +
                     " from the subnet administrator: " + answer.fault);
        // An SA that will not give a whole table may still give single records, so only the failure of a
        // single query closes the client.
        if (queried_gid_) close();
    } else if (!queried_gid_) {
        log_.explain("the subnet administrator gave " + std::to_string(answer.paths.size()) + " paths from " +
                     port_.name());
    }
    std::ranges::stable_sort(answer.paths, {}, &PathRecord::destination);
    const auto added = paths_.insert(paths_.end(), answer.paths.begin(), answer.paths.end());
    std::ranges::inplace_merge(paths_, added, {}, &PathRecord::destination);

    std::erase_if(waiting_, [this](PathLookup* lookup) {
        const bool is_done = !client_ || lookup->destination_ == queried_gid_ || find(lookup->destination_);
        if (is_done) lookup->deliver();
        return is_done;
    });
    send_next_query();
}

PathLookup::PathLookup(PathCache& cache, const Gid& destination, Handler handler)
    : cache_(cache), destination_(destination), handler_(std::move(handler)), timer_(cache.loop_) {
    if (!cache.client_ || cache.is_slow_ || cache.find(destination)) {
        deliver();
        return;
    }
    timer_.set(kLongestWait, [this] {
        cache_.is_slow_ = cache_.is_query_out_;
        cache_.waiting_.remove(this);
        deliver();
    });
    cache.waiting_.push_back(this);
    cache.send_next_query();
}

PathLookup::~PathLookup() { cache_.waiting_.remove(this); }

void PathLookup::deliver() {
    timer_.set({}, [handler = std::move(handler_), path = cache_.find(destination_)] { handler(path); });
}

}  // namespace btl_rdma::sa
