#include "btl_rdma/base/biased_lock.hpp"

#include <gtest/gtest.h>

#include <future>
#include <vector>

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

static_assert(!std::is_default_constructible_v<Locked>, "only a guard proves that the lock is held");
static_assert(!std::is_convertible_v<AppGuard<Threading::kSingle>&, const OnServiceThread&>);

template <Threading Value>
using ModeOf = std::integral_constant<Threading, Value>;

template <class Mode>
class Lock : public testing::Test {
  protected:
    static constexpr Threading kMode = Mode::value;

    void SetUp() override { ASSERT_EQ(lock.threading(), kMode); }
    template <class Work>
    std::future<void> on_service_thread(Work work) {
        return std::async(std::launch::async, [this, work] {
            lock.become_service_thread();
            work();
        });
    }
    // Two holders at once would meet in here.
    void use_guarded_state() {
        if (holders_.fetch_add(1, std::memory_order_relaxed) != 0) ++overlaps;
        ++uses;
        holders_.fetch_sub(1, std::memory_order_relaxed);
    }

    BiasedLock lock{kMode};
    std::atomic<int> overlaps = 0;
    std::uint64_t uses = 0;

  private:
    std::atomic<int> holders_ = 0;
};

using Modes = testing::Types<ModeOf<Threading::kSingle>, ModeOf<Threading::kMultiple>>;
TYPED_TEST_SUITE(Lock, Modes);

TYPED_TEST(Lock, HasOneHolderAtATime) {
    constexpr Threading kMode = TestFixture::kMode;
    constexpr int kServiceUses = 100;
    std::atomic<bool> is_over = false;
    const auto application = [&] {
        std::uint64_t count = 0;
        const auto use = [&](const Locked& /*proof*/) {
            this->use_guarded_state();
            return ++count != 0;
        };
        while (!is_over) {
            this->lock.with(use);
            this->lock.template try_with<kMode>(use);
            if (const ProgressGuard<kMode> guard(this->lock); guard) use(guard);
        }
        return count;
    };
    std::vector<std::future<std::uint64_t>> threads(kMode == Threading::kSingle ? 1 : 2);
    for (auto& thread : threads) thread = std::async(std::launch::async, application);
    this->on_service_thread([&] {
            for (int count = 0; count < kServiceUses; ++count, std::this_thread::sleep_for(50us)) {
                const ServiceGuard guard(this->lock);
                this->use_guarded_state();
            }
        })
        .get();
    is_over = true;
    std::uint64_t expected = kServiceUses;
    for (auto& thread : threads) expected += thread.get();
    EXPECT_EQ(this->overlaps, 0);
    EXPECT_EQ(this->uses, expected);
}

TYPED_TEST(Lock, ACallbackMaySendButNotPollAndTheServiceThreadWaitsForIt) {
    constexpr Threading kMode = TestFixture::kMode;
    std::future<void> service;
    {
        const ProgressGuard<kMode> guard(this->lock);
        ASSERT_TRUE(guard);
        service = this->on_service_thread([&] { const ServiceGuard visit(this->lock); });
        this->lock.template unlocked<kMode>(guard, [&] {
            EXPECT_EQ(service.wait_for(20ms), std::future_status::timeout);
            EXPECT_FALSE(ProgressGuard<kMode>(this->lock));
            EXPECT_TRUE(this->lock.with([](const Locked& /*proof*/) { return true; }));
            EXPECT_TRUE(this->lock.may_be_in_callback());
        });
    }
    service.get();
    EXPECT_TRUE(ProgressGuard<kMode>(this->lock));
}

#if BTL_RDMA_DEBUG
TEST(LockDeathTest, ACallOnTheWrongThreadOrInTheWrongModeAborts) {
    BiasedLock lock(Threading::kMultiple);
    EXPECT_DEATH(ServiceGuard{lock}, "for the service thread only");
    EXPECT_DEATH(AppGuard<Threading::kSingle>{lock}, "another threading mode");
    lock.become_service_thread();
    EXPECT_DEATH(AppGuard<Threading::kMultiple>{lock}, "for the application's threads only");
    EXPECT_DEATH(ProgressGuard<Threading::kMultiple>{lock}, "for the application's threads only");
    const ServiceGuard guard(lock);
    EXPECT_DEATH(ServiceGuard{lock}, "holds the lock already");
}
#endif

}  // namespace
}  // namespace btl_rdma
