#pragma once

#include <functional>
#include <memory>

#include "btl_rdma/base/event_loop.hpp"
#include "connect/sa/path_record.hpp"

namespace btl_rdma::sa {

// A way to ask the subnet administrator for single path records.
class PathSource {
  public:
    using Handler = std::function<void(const PathAnswer&)>;

    virtual ~PathSource() = default;
    // Calls the handler once, from the event loop. A port has one query out at a time.
    virtual void ask(const Port& port, const Gid& destination, Handler handler) = 0;
};

// Asks through the port's umad device. Throws Error if that cannot be opened, as for most users.
std::unique_ptr<PathSource> make_umad_source(const Port& port, EventLoop& loop);

}  // namespace btl_rdma::sa
