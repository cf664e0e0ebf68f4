// The job, through PMIx alone: what coordinates the check must not depend on the links that it checks.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "btl_rdma/base/error.hpp"

namespace btl_rdma::tools {

// All members throw Error.
class Launch {
  public:
    Launch();
    ~Launch();
    Launch(const Launch&) = delete;
    Launch& operator=(const Launch&) = delete;

    [[nodiscard]] std::uint32_t rank() const { return rank_; }
    [[nodiscard]] std::uint32_t size() const { return size_; }
    [[nodiscard]] std::string host() const;

    // Every rank offers its bytes and waits for all others.
    void share(const std::string& bytes);
    // What a rank offered in the last `share`.
    [[nodiscard]] std::string fetch(std::uint32_t rank) const;
    void barrier() const;
    // From now on, a wait for the other ranks that lasts this long ends the job. With nothing, there is no
    // limit.
    void set_patience(std::optional<std::chrono::seconds> patience) { patience_ = patience; }

  private:
    void fence(bool collects) const;

    std::string job_;
    std::uint32_t rank_ = 0;
    std::uint32_t size_ = 0;
    unsigned shares_ = 0;
    std::optional<std::chrono::seconds> patience_;
};

// All ranks run the same program on the same kind of machine, so values cross as they lie in memory.
template <class T>
std::string pack(const std::vector<T>& values) {
    static_assert(std::is_trivially_copyable_v<T>);
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
std::vector<T> unpack(const std::string& bytes) {
    if (bytes.size() % sizeof(T) != 0) throw Error("the hosts have different releases of this tool");
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!bytes.empty()) std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
}

}  // namespace btl_rdma::tools
