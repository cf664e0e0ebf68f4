// The answers of the subnet administrator for one port, in a file that the job's processes on this host
// share. Each destination has a lock, whose holder may read and write its entry, and is the one to ask.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/base/unique_fd.hpp"
#include "connect/sa/path_record.hpp"

namespace btl_rdma::sa {

class HostPaths {
  public:
    struct Entry {
        enum class Kind : std::uint64_t { kPath, kNoPath, kNoAnswer };

        PathRecord path;  // its destination is set for every kind
        Kind kind = Kind::kNoAnswer;
        Clock::time_point time;
    };

    // Where the file cannot be made in `directory`, this process keeps its answers to itself.
    HostPaths(const std::string& directory, const Port& port);

    // False if another process holds the lock. The kernel frees the locks of a process that ends.
    bool try_lock(const Gid& destination);
    void unlock(const Gid& destination);
    std::optional<Entry> read(const Gid& destination);
    void write(const Entry& entry);

  private:
    int set_lock(const Gid& destination, short type);
    std::optional<off_t> find(const Gid& destination);

    UniqueFd file_;
    off_t indexed_bytes_ = 0;
    std::map<Gid, off_t> offsets_;  // an entry never moves
};

}  // namespace btl_rdma::sa
