#include "bench/programs/grid/device.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "bench/programs/grid/open_mpi.hpp"
#include "btl_rdma/base/unique_fd.hpp"

namespace btl_rdma::bench {
namespace {

constexpr std::array kBusCounts{"doorbells",   "mmio_bytes", "dma_reads",    "dma_writes",
                                "completions", "requests",   "registrations"};

// The fourth field of the file is "RUNNABLE/ALL".
bool is_only_runnable_thread() {
    static const UniqueFd file(open("/proc/loadavg", O_RDONLY));
    std::array<char, 128> text{};
    require(pread(file.get(), text.data(), text.size() - 1, 0) > 0, "cannot read /proc/loadavg");
    return std::string_view(text.data()).find(" 1/") != std::string_view::npos;
}

// Soft-RoCE and Soft-iWARP work in kernel threads, which are runnable for as long as they have work.
void wait_for_kernel_threads() {
    while (!is_only_runnable_thread()) usleep(50);
}

}  // namespace

Device::Device(bool is_on_quiet_host)
    : is_on_quiet_host_(is_on_quiet_host),
      settle_(reinterpret_cast<decltype(settle_)>(dlsym(RTLD_DEFAULT, "btl_rdma_sim_settle"))),
      count_(reinterpret_cast<decltype(count_)>(dlsym(RTLD_DEFAULT, "btl_rdma_sim_count"))) {}

void Device::wait_until_sent() const {
    if (settle_ != nullptr) settle_();
    if (is_on_quiet_host_) wait_for_kernel_threads();
}

void Device::wait_until_delivered() const {
    if (is_on_quiet_host_) wait_for_kernel_threads();
}

Device::Counts Device::bus_counts() const {
    Counts counts;
    if (settle_ == nullptr || count_ == nullptr) return counts;
    settle_();
    for (const char* name : kBusCounts) counts[name] = count_(name, nullptr);
    return counts;
}

}  // namespace btl_rdma::bench
