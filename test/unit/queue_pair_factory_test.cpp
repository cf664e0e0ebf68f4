// The factory on a mock provider, since real ones differ in how they refuse an inline size.
#include "btl_rdma/verbs/queue_pair_factory.hpp"

#include <gtest/gtest.h>

#include "btl_rdma_config.h"

namespace {

struct Provider {
    std::uint32_t most_inline_bytes = 256;
    int error_for_too_large = EINVAL;  // 0 leaves errno as it was
    bool has_extended = true;
    int shortages = 0;  // so many of the next attempts fail
    int attempts = 0;
    int live = 0;
};
Provider provider;

ibv_qp* make(const ibv_qp_cap& wanted, bool extended) {
    ++provider.attempts;
    if (provider.shortages > 0) {
        --provider.shortages;
        errno = ENOMEM;
    } else if (extended && !provider.has_extended) {
        errno = EOPNOTSUPP;
    } else if (wanted.max_inline_data <= provider.most_inline_bytes) {
        ++provider.live;
        return &(new ibv_qp_ex{})->qp_base;
    } else if (provider.error_for_too_large != 0) {
        errno = provider.error_for_too_large;
    }
    return nullptr;
}

}  // namespace

// These take the place of the library's in the whole program, which has no device to use them on.
ibv_qp* ibv_create_qp(ibv_pd* /*pd*/, ibv_qp_init_attr* qp_init_attr) {
    return make(qp_init_attr->cap, false);
}
ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) { return reinterpret_cast<ibv_qp_ex*>(qp); }
int ibv_destroy_qp(ibv_qp* qp) {
    --provider.live;
    delete ibv_qp_to_qp_ex(qp);
    return 0;
}

namespace btl_rdma {
namespace {

class QueuePairs : public testing::Test {
  protected:
    void SetUp() override {
        context_.sz = sizeof context_;
        context_.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
        context_.create_qp_ex = [](ibv_context* /*context*/, ibv_qp_init_attr_ex* wanted) {
            return make(wanted->cap, true);
        };
        domain_.context = &context_.context;
        start({});
    }
    void TearDown() override { EXPECT_EQ(provider.live, 0); }

    void start(const Provider& settings) {
        provider = settings;
        factory_ = std::make_unique<QueuePairFactory>(&domain_);
    }
    QpWithCaps create() {
        provider.attempts = 0;
        return factory_->create({nullptr, nullptr, nullptr, 16, 16});
    }
    void create_in_a_shortage(int attempts) {
        provider.shortages = attempts;
        try {
            create();
        } catch (const Error& error) {
            // Whether it outlasts the shortage depends on how many attempts it makes.
            EXPECT_EQ(error.error_number(), ENOMEM);
        }
        provider.shortages = 0;
    }
    void expect_the_best(std::uint32_t inline_bytes) {
        const QpWithCaps made = create();
        EXPECT_EQ(made.inline_bytes, inline_bytes);
        EXPECT_EQ(made.extended != nullptr, provider.has_extended && BTL_RDMA_HAVE_WR_API);
    }

  private:
    verbs_context context_{};
    ibv_pd domain_{};
    std::unique_ptr<QueuePairFactory> factory_;
};

TEST_F(QueuePairs, PassingShortageLeavesNoTrace) {
    for (const int error : {EINVAL, ENOMEM, 0}) {
        for (const std::uint32_t most : {208, 64}) {
            for (int length = 1; length <= 10; ++length) {
                SCOPED_TRACE(testing::Message() << "errno " << error << ", shortage of " << length);
                start({.most_inline_bytes = most, .error_for_too_large = error});
                create_in_a_shortage(length);
                expect_the_best(most);
                create_in_a_shortage(length);
                expect_the_best(most);
            }
        }
    }
}

TEST_F(QueuePairs, ShortageCostsOneAttemptOnceASizeHasWorked) {
    for (const int error : {EINVAL, ENOMEM}) {
        start({.most_inline_bytes = 128, .error_for_too_large = error});
        expect_the_best(128);
        provider.shortages = 100;
        EXPECT_THROW(create(), Error);
        EXPECT_EQ(provider.attempts, 1);
    }
}

TEST_F(QueuePairs, WhatIsUnsupportedIsNotTriedAgain) {
    start({.most_inline_bytes = 0, .has_extended = false});
    create_in_a_shortage(3);
    expect_the_best(0);
    expect_the_best(0);
    EXPECT_EQ(provider.attempts, 1);
}

TEST_F(QueuePairs, StepDownWhenASizeThatWorkedIsRefused) {
    expect_the_best(208);
    provider.most_inline_bytes = 48;
    expect_the_best(48);
}

}  // namespace
}  // namespace btl_rdma
