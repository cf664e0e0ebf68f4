#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <csignal>
#include <future>

#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

class ServiceThreadTest : public testing::Test {
  protected:
    void run_for(Clock::duration span) {
        std::promise<void> done;
        loop->after(span, [&] { done.set_value(); });
        loop->start();
        done.get_future().wait();
        loop->stop();
    }

    std::string seen;
    std::unique_ptr<ServiceThread> loop = ServiceThread::create([this](const char* text) { seen += text; });
};

TEST_F(ServiceThreadTest, RunsWhatWasPostedBeforeItStopsAndSurvivesExceptions) {
    loop->post([this] { seen += "a"; });
    loop->start();
    loop->post([] { throw Error("b"); });
    loop->post([this] { seen += "c"; });
    loop->stop();
    EXPECT_EQ(seen, "abc");
}

TEST_F(ServiceThreadTest, FiresTimersInOrderUnlessCancelled) {
    loop->after(1ms, [this] { seen += "a"; });
    const EventLoop::TimerId cancelled = loop->after(3ms, [this] { seen += "x"; });
    loop->after(5ms, [this] { seen += "b"; });
    loop->cancel(cancelled);
    run_for(10ms);
    EXPECT_EQ(seen, "ab");
}

TEST_F(ServiceThreadTest, DeliversNothingForADescriptorThatAHandlerHasUnwatched) {
    const std::array<UniqueFd, 2> ready{UniqueFd(eventfd(1, 0)), UniqueFd(eventfd(1, 0))};
    for (const UniqueFd& watched : ready) {
        loop->watch(watched.get(), EventLoop::Readiness::kReadable, [&] {
            for (const UniqueFd& each : ready) loop->unwatch(each.get());
            seen += "a";
        });
    }
    run_for(5ms);
    EXPECT_EQ(seen, "a");
}

TEST_F(ServiceThreadTest, BlocksSignalsOnItsThreadOnly) {
    sigset_t there;
    sigset_t here;
    loop->post([&] { pthread_sigmask(SIG_BLOCK, nullptr, &there); });
    run_for(0ms);
    pthread_sigmask(SIG_BLOCK, nullptr, &here);
    EXPECT_EQ(sigismember(&there, SIGTERM), 1);
    EXPECT_EQ(sigismember(&here, SIGTERM), 0);
}

}  // namespace
}  // namespace btl_rdma
