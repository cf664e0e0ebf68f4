#include "btl_rdma/transport/rma/local_access.hpp"
#include "btl_rdma/base/unique_fd.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <ctime>
#include <thread>
#include <vector>

#include "test/unit/mapped_buffer.hpp"

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

// Both ends are this process.
class LocalAccessWithoutDescriptors : public testing::Test, private Log {
  protected:
    // Leaves one, for the origin's socket.
    void SetUp() override {
        ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit_), 0);
        const rlimit low{256, limit_.rlim_max};
        ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
        while (hoard.emplace_back(open("/dev/null", O_RDONLY | O_CLOEXEC))) {
        }
        hoard.resize(hoard.size() - 2);
        access_.connect(peer_, token_);
    }
    void TearDown() override { setrlimit(RLIMIT_NOFILE, &limit_); }

    std::uint64_t add_one() {
        std::uint64_t old_value = UINT64_MAX;
        access_.carry_out(peer_, {.kind = TransferKind::kFetchAdd,
                                  .local = reinterpret_cast<std::byte*>(&old_value),
                                  .remote = buffer_.range().begin,
                                  .window = keys_->window,
                                  .length = sizeof old_value,
                                  .operand = 1});
        return old_value;
    }

    std::vector<UniqueFd> hoard;

  private:
    void explain(const std::string& /*line*/) override {}
    void trace(const std::string& /*line*/) override {}
    void warn(const std::string& line) override { ADD_FAILURE() << line; }

    rlimit limit_{};
    MappedBuffer buffer_{1};
    WindowTable windows_{nullptr};
    const Keys* keys_ = windows_.open(buffer_.range(), nullptr, 0);
    std::uint64_t token_ = static_cast<std::uint64_t>(getpid());
    LocalAccess access_{windows_, token_, *this};
    PeerName peer_;
};

TEST_F(LocalAccessWithoutDescriptors, WaitsWithoutSpinningAndThenServes) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(500ms);
    EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
    hoard.clear();
    EXPECT_EQ(add_one(), 0U);
    EXPECT_EQ(add_one(), 1U);
}

TEST_F(LocalAccessWithoutDescriptors, TellsTheOriginIfTheShortageLasts) {
    std::string message;
    try {
        add_one();
    } catch (const Error& error) {
        message = error.what();
    }
    EXPECT_NE(message.find("out of file descriptors"), std::string::npos) << message;
}

}  // namespace
}  // namespace btl_rdma
