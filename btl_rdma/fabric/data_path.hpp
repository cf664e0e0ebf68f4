#pragma once

#include <string>

#include "btl_rdma/fabric/port.hpp"
#include "btl_rdma/verbs/completion_poller.hpp"
#include "btl_rdma/verbs/self_test.hpp"

namespace btl_rdma {

struct DataPathChoice {
    DataPath path = DataPath::kProvider;
    std::string reason;  // why a device that could have the direct path has not; otherwise empty
    bool has_failed_test = false;

    [[nodiscard]] const char* name() const { return path == DataPath::kDirect ? "direct" : "provider"; }
    [[nodiscard]] std::string describe() const;
};

// Throws Error.
Loopback loopback_of(const Port& port);

// Chooses for the port's whole device. The port must be up, since the direct path is tested through it.
DataPathChoice choose_data_path(const Port& port);

}  // namespace btl_rdma
