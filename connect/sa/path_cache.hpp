// The paths from one port: one table query on first use, then a single query for each port that it lacks.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "btl_rdma/base/log.hpp"
#include "btl_rdma/base/timer.hpp"
#include "connect/sa/administrator.hpp"

namespace btl_rdma::sa {

class PathLookup;

class PathCache {
  public:
    PathCache(const Port& port, EventLoop& loop, Log& log);
    PathCache(const PathCache&) = delete;
    PathCache& operator=(const PathCache&) = delete;
    ~PathCache();

    // For a path that may have gone stale. The next lookup asks for it again.
    void forget(const Gid& destination);

  private:
    friend class PathLookup;

    [[nodiscard]] std::optional<PathRecord> find(const Gid& destination) const;
    void ask_next();
    void ask();
    void on_answer(PathAnswer answer);
    void close();

    const Port& port_;
    EventLoop& loop_;
    Log& log_;
    std::unique_ptr<Administrator> administrator_;  // null if it cannot be reached
    std::vector<PathRecord> paths_;                 // by destination
    std::list<PathLookup*> waiting_;
    bool has_asked_for_table_ = false;
    bool is_asking_ = false;
    bool is_slow_ = false;  // a lookup has tired of the question that is out
    std::optional<Gid> question_;
    unsigned tries_ = 0;
    Timer retry_;
};

// Calls the handler once, from the loop, within a second: with nothing if there is no path to be had by then.
// Destroying it cancels that. The handler may destroy it.
class PathLookup {
  public:
    using Handler = std::function<void(const std::optional<PathRecord>&)>;

    PathLookup(PathCache& cache, const Gid& destination, Handler handler);
    PathLookup(const PathLookup&) = delete;
    PathLookup& operator=(const PathLookup&) = delete;
    ~PathLookup();

  private:
    friend class PathCache;

    void finish();

    PathCache& cache_;
    Gid destination_;
    Handler handler_;
    Timer timer_;
};

// One for each port that has needed one.
class PathCaches {
  public:
    PathCaches(EventLoop& loop, Log& log) : loop_(loop), log_(log) {}
    PathCache& of(const Port& port) {
        return caches_.try_emplace(port.index, port, loop_, log_).first->second;
    }

  private:
    EventLoop& loop_;
    Log& log_;
    std::map<std::uint8_t, PathCache> caches_;
};

}  // namespace btl_rdma::sa
