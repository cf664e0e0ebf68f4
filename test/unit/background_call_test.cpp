#include "connect/cm/background_call.hpp"
#include "btl_rdma/base/unique_fd.hpp"

#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <list>

#include "test/mpi/holdings.hpp"

namespace btl_rdma::cpc {
namespace {

using namespace std::chrono_literals;

class BackgroundCalls : public testing::Test {
  protected:
    void SetUp() override { loop->start(); }
    void TearDown() override {
        on_loop([this] { calls.clear(); });
    }

    void on_loop(const std::function<void()>& work) {
        std::packaged_task<void()> task(work);
        std::future<void> done = task.get_future();
        loop->post([task = std::make_shared<decltype(task)>(std::move(task))] { (*task)(); });
        done.get();
    }
    std::future<int> start(std::chrono::milliseconds limit, const std::function<int()>& call) {
        const auto result = std::make_shared<std::promise<int>>();
        std::future<int> future = result->get_future();
        on_loop([&] {
            calls.emplace_back(*loop, BackgroundCall::Life{0ms, limit}, call,
                               [result](int error) { result->set_value(error); });
        });
        return future;
    }

    const UniqueFd silent{eventfd(0, EFD_CLOEXEC)};
    eventfd_t never_read = 0;
    const std::function<int()> blocks = [this] { return eventfd_read(silent.get(), &never_read); };
    const std::unique_ptr<ServiceThread> loop =
        ServiceThread::create([](const char* text) { FAIL() << text; });
    std::list<BackgroundCall> calls;
};

TEST_F(BackgroundCalls, OneThatBlocksHoldsUpNoOther) {
    const std::future<int> blocked = start(1h, blocks);
    EXPECT_EQ(start(1h, [] { return ECONNREFUSED; }).get(), ECONNREFUSED);
    EXPECT_EQ(start(1h, [] { return 0; }).get(), 0);
    EXPECT_EQ(blocked.wait_for(0s), std::future_status::timeout);
}

// Cutting off a call that is about to connect destroys a Soft-iWARP peer's listener.
TEST_F(BackgroundCalls, OneThatIsDroppedYoungMayStillFinish) {
    bool has_finished = false;
    const auto takes_a_while = [&] {
        usleep(50'000);
        has_finished = true;
        return 0;
    };
    on_loop([&] { const BackgroundCall call(*loop, {1h, 1h}, takes_a_while, [](int) { ADD_FAILURE(); }); });
    EXPECT_TRUE(has_finished);
}

TEST_F(BackgroundCalls, OneThatIsDroppedEndsWithItsShortestLife) {
    const long before = test::count_descriptors();
    on_loop([&] { const BackgroundCall call(*loop, {20ms, 1h}, blocks, [](int) { ADD_FAILURE(); }); });
    EXPECT_EQ(test::count_descriptors(), before);
}

[[noreturn]] void exit_with_signal(int number) { _exit(number); }

TEST_F(BackgroundCalls, TimeOutWithoutTheProgramsSignals) {
    std::array<struct sigaction, NSIG> before{};
    struct sigaction action {};
    action.sa_handler = exit_with_signal;
    action.sa_flags = SA_RESTART;
    for (int number = 1; number < NSIG; ++number) sigaction(number, &action, &before.at(number));
    EXPECT_EQ(start(20ms, blocks).get(), ETIMEDOUT);
    for (int number = 1; number < NSIG; ++number) {
        if (sigaction(number, &before.at(number), &action) != 0) continue;
        EXPECT_EQ(action.sa_handler, &exit_with_signal) << number;
    }
}

TEST_F(BackgroundCalls, DescriptorsAreBoundedAndGivenBack) {
    const long before = test::count_descriptors();
    for (int count = 0; count < BackgroundCall::kMostAtOnce; ++count) start(1h, blocks);
    for (int count = 0; count < 3; ++count) {
        std::future<int> surplus = start(100ms, blocks);
        EXPECT_EQ(test::count_descriptors(), before + BackgroundCall::kMostAtOnce);
        EXPECT_EQ(surplus.get(), ETIMEDOUT);
    }
    EXPECT_EQ(start(1h, [] { return 0; }).get(), 0);
    on_loop([this] { calls.clear(); });
    EXPECT_EQ(test::count_descriptors(), before);
}

}  // namespace
}  // namespace btl_rdma::cpc
