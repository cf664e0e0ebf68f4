#include "btl_rdma/mca/host_claims.hpp"

#include <fcntl.h>

#include <cerrno>

#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {

HostClaims::HostClaims() : prefix_(session_directory()) {
    if (!prefix_.empty()) prefix_ += "/btl_rdma." + std::to_string(own_name().job) + ".";
}

bool HostClaims::claim(const std::string& subject) const {
    if (prefix_.empty()) return true;
    const std::string mark = prefix_ + std::to_string(std::hash<std::string>{}(subject));
    const UniqueFd file(open(mark.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    return file || errno != EEXIST;
}

bool HostClaims::speaks_for(const std::string& subject) {
    const auto [entry, is_new] = subjects_.try_emplace(subject);
    if (is_new) entry->second = claim(subject);
    return entry->second;
}

}  // namespace btl_rdma
