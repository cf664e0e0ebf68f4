// A cache of the path records from one port. It queries the whole table on first use, and later a single
// record for each destination that the table lacks.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "btl_rdma/base/log.hpp"
#include "btl_rdma/base/timer.hpp"
#include "connect/sa/sa_client.hpp"

namespace btl_rdma::sa {

class PathLookup;

class PathCache {
  public:
    PathCache(const Port& port, EventLoop& loop, Log& log);
    PathCache(const PathCache&) = delete;
    PathCache& operator=(const PathCache&) = delete;
    ~PathCache();

    // Drops a record that may have gone stale. The next lookup asks for it again.
    void forget(const Gid& destination);

  private:
    friend class PathLookup;

    [[nodiscard]] std::optional<PathRecord> find(const Gid& destination) const;
    void send_next_query();
    void send_query();
    void on_answer(PathAnswer answer);
    void close();

    const Port& port_;
    EventLoop& loop_;
    Log& log_;
    std::unique_ptr<SaClient> client_;  // null if the SA cannot be reached
    std::vector<PathRecord> paths_;     // sorted by destination
    std::list<PathLookup*> waiting_;
    bool has_queried_table_ = false;
    bool is_query_out_ = false;
    // A lookup has timed out on the query that is out, so later lookups do not wait for it.
    bool is_slow_ = false;
    // The destination of the query that is out; nothing for the whole table.
    std::optional<Gid> queried_gid_;
    unsigned tries_ = 0;
    Timer retry_;
};

// One request for a path record. It calls the handler once, from the event loop, within a second; with no
// record if there is none by then. Destroying the lookup cancels that call, and the handler may destroy it.
class PathLookup {
  public:
    using Handler = std::function<void(const std::optional<PathRecord>&)>;

    PathLookup(PathCache& cache, const Gid& destination, Handler handler);
    PathLookup(const PathLookup&) = delete;
    PathLookup& operator=(const PathLookup&) = delete;
    ~PathLookup();

  private:
    friend class PathCache;

    void deliver();

    PathCache& cache_;
    Gid destination_;
    Handler handler_;
    Timer timer_;
};

// The PathCache of each port that has needed one.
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
