// The path records from one port. Each is asked for when it is first needed, and by one process of the host.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "btl_rdma/base/log.hpp"
#include "btl_rdma/base/timer.hpp"
#include "connect/sa/host_paths.hpp"
#include "connect/sa/path_source.hpp"

namespace btl_rdma::sa {

// However many processes doubt a record, or find no path, their host asks for it only this often.
inline constexpr Clock::duration kLeastLife = std::chrono::seconds(2);

class PathCaches;
class PathLookup;

enum class Need : bool {
    kOptional,   // the caller can do without a record, and waits only for a moment
    kEssential,  // the caller waits for the administrator's answer
};

struct PathResult {
    std::optional<PathRecord> record;
    // There is no record, and doing without one would be wrong: the administrator has said that there is no
    // path, or the subnet's routing needs each path's own service level.
    bool is_refused = false;
};

class PathCache {
  public:
    // `port` is kept up to date by its owner.
    PathCache(const Port& port, PathCaches& caches);
    PathCache(const PathCache&) = delete;
    PathCache& operator=(const PathCache&) = delete;

    // False if this process has no way to reach the administrator.
    [[nodiscard]] bool can_ask() { return source() != nullptr; }
    // The record may be out of date. The next lookup asks again, unless some process has just done so.
    void forget(const Gid& destination);
    // The subnet manager or the port's own address has changed.
    void forget_all();

  private:
    friend class PathLookup;
    using Entry = HostPaths::Entry;

    PathSource* source();
    void serve();
    std::optional<Entry> look_up(const Gid& destination);
    [[nodiscard]] bool is_fresh(const Entry& entry) const;
    void ask();
    void on_answer(const PathAnswer& answer);
    void deliver(const Entry& entry);

    const Port& port_;
    PathCaches& caches_;
    HostPaths shared_;
    std::unique_ptr<PathSource> umad_;
    bool may_open_umad_ = true;
    std::list<PathLookup*> waiting_;
    std::optional<Gid> asked_;  // this process holds that destination's lock, unless its holder is stuck
    unsigned tries_ = 0;
    std::map<Gid, Clock::time_point> locked_out_since_;
    std::map<Gid, Clock::time_point> wanted_after_;
    Clock::time_point all_wanted_after_;
    // The administrator has kept a lookup waiting, so until then those that can do without it do not wait.
    Clock::time_point slow_until_;
    bool has_service_levels_ = false;
    Timer poll_;
    Timer retry_;
};

// One request for a path record. It calls the handler once, from the event loop. Destroying the lookup
// cancels that call, and the handler may destroy it.
class PathLookup {
  public:
    using Handler = std::function<void(const PathResult&)>;

    PathLookup(PathCache& cache, const Gid& destination, Need need, Handler handler);
    PathLookup(const PathLookup&) = delete;
    PathLookup& operator=(const PathLookup&) = delete;
    ~PathLookup();

  private:
    friend class PathCache;

    void deliver(const PathResult& result);

    PathCache& cache_;
    Gid destination_;
    Handler handler_;
    Timer timer_;
};

// The PathCache of each port that has needed one, and what they share.
class PathCaches {
  public:
    PathCaches(EventLoop& loop, Log& log, std::string shared_directory)
        : loop_(loop), log_(log), shared_directory_(std::move(shared_directory)) {}

    PathCache& of(const Port& port) { return caches_.try_emplace(port.index, port, *this).first->second; }
    void forget_all(std::uint8_t port_index);

  private:
    friend class PathCache;
    friend class PathLookup;

    // Null if the kernel cannot be asked.
    PathSource* kernel();

    EventLoop& loop_;
    Log& log_;
    std::string shared_directory_;
    std::map<std::uint8_t, PathCache> caches_;
    std::unique_ptr<PathSource> kernel_;
    bool may_open_kernel_ = true;
};

}  // namespace btl_rdma::sa
