#include "tools/check/launch.hpp"

#include <pmix.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <future>
#include <memory>

#include "tools/common/command_line.hpp"

namespace btl_rdma::tools {
namespace {

void require(pmix_status_t status, const char* action) {
    if (status != PMIX_SUCCESS)
        throw Error(std::string(action) + " through PMIx: " + PMIx_Error_string(status));
}

struct ReleaseValue {
    void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};

std::unique_ptr<pmix_value_t, ReleaseValue> get(const std::string& job, pmix_rank_t rank, const char* key) {
    pmix_proc_t process{};
    job.copy(process.nspace, PMIX_MAX_NSLEN);
    process.rank = rank;
    pmix_value_t* value = nullptr;
    require(PMIx_Get(&process, key, nullptr, 0, &value), "hearing from another rank");
    return std::unique_ptr<pmix_value_t, ReleaseValue>(value);
}

std::string key_of(unsigned share) { return "btl.rdma.check." + std::to_string(share); }

}  // namespace

Launch::Launch() {
    pmix_proc_t self{};
    if (getenv("PMIX_RANK") == nullptr || PMIx_Init(&self, nullptr, 0) != PMIX_SUCCESS)
        throw Error("start it with mpirun, or with srun --mpi=pmix, with one rank on each host");
    job_ = self.nspace;
    rank_ = self.rank;
    size_ = get(job_, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32;
}

Launch::~Launch() { PMIx_Finalize(nullptr, 0); }

std::string Launch::host() const {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

void Launch::share(const std::string& bytes) {
    std::string padded = bytes + '.';  // some releases lose an empty value
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {padded.data(), padded.size()};
    require(PMIx_Put(PMIX_GLOBAL, key_of(++shares_).c_str(), &value), "publishing");
    require(PMIx_Commit(), "publishing");
    fence(true);
}

std::string Launch::fetch(std::uint32_t rank) const {
    const auto value = get(job_, rank, key_of(shares_).c_str());
    return {value->data.bo.bytes, value->data.bo.size - 1};
}

void Launch::fence(bool collects) const {
    pmix_info_t option{};
    PMIx_Info_load(&option, PMIX_COLLECT_DATA, &collects, PMIX_BOOL);
    std::future<pmix_status_t> done = std::async(std::launch::async, PMIx_Fence, nullptr, 0, &option, 1);
    // The other ranks wait longer, so that the message comes once if rank 0 is well.
    if (patience_ &&
        done.wait_for(*patience_ + std::chrono::seconds(rank_ == 0 ? 0 : 10)) != std::future_status::ready) {
        std::fprintf(
            stderr,
            "btl-rdma-check: a rank has not answered for %ld seconds, so the check ends. Look for a host "
            "that hangs, or that has lost the launcher's network.\n",
            static_cast<long>(patience_->count()));
        std::_Exit(kCannotRun);  // PMIx cannot be shut down while it waits
    }
    require(done.get(), "waiting for the other ranks");
}

void Launch::barrier() const { fence(false); }

}  // namespace btl_rdma::tools
