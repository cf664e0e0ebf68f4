// The windows of two ends against each other, over a link that the test plays and breaks.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "btl_rdma/transport/flow/message.hpp"
#include "btl_rdma/transport/flow/rx_window.hpp"
#include "btl_rdma/transport/flow/tx_window.hpp"
#include "btl_rdma/transport/wire/ack_word.hpp"

namespace btl_rdma {
namespace {

using Target = TxWindow::Target;
using Loan = RxWindow::Loan;
using Octets = std::vector<std::byte>;

// One end. Its messages are numbered from 0, and each is filled with its number.
class End {
  public:
    End() : frags_(kMaxFragsInFlight) {
        for (Buffer& buffer : frags_) (new (&buffer.frag) Frag{nullptr, nullptr, &free_, {0}})->release();
    }

    // The handshake. Whatever was on the link is lost.
    static void connect(End& one, End& other, std::uint32_t credits) {
        one.peer_ = &other;
        other.peer_ = &one;
        for (End* end : {&one, &other}) end->stop();
        for (End* end : {&one, &other}) {
            const RxWindow::Resync resync = end->rx.resync(credits);
            ASSERT_TRUE(end->peer_->tx.resync(
                {resync.received, 0, 0, static_cast<std::uint8_t>(credits), resync.is_paused, 1}));
        }
        for (End* end : {&one, &other}) end->tx.start(end->credit_slot_);
    }

    bool send_message(std::size_t bytes) {
        const Octets body(bytes, static_cast<std::byte>(messages_sent));
        if (!send(FragKind::kMessage, FragClass::kData, {bytes_of(messages_sent), body})) return false;
        ++messages_sent;
        return true;
    }
    void lend_ring(std::uint32_t credits = kCreditsWithRing) {
        if (rx.loan() != Loan::kNone) return;
        reader_ = RingReader(ring_->data());
        rx.grant(credits);
    }
    // Resends, control frags and acknowledgements.
    void post_pending() {
        tx.reclaim();
        while (tx.next_resend() != nullptr && tx.target_for(kFragBytes, FragClass::kControl) != Target::kNone)
            post(tx.take_resend(), Target::kReceiveBuffer);
        if (must_release_ && send(FragKind::kReleased, FragClass::kControl, {})) {
            must_release_ = false;
            tx.give_up_grant();
        }
        const Grant grant{reinterpret_cast<std::uintptr_t>(ring_->data()), 0, rx.credits()};
        if (rx.has_loan_news() &&
            (rx.loan() == Loan::kToGrant ? send(FragKind::kGrant, FragClass::kControl, {bytes_of(grant), {}})
                                         : send(FragKind::kRevoke, FragClass::kControl, {}))) {
            rx.on_loan_news_sent();
        }
        if (rx.must_acknowledge())
            link_.push_back(
                {&peer_->credit_slot_.acknowledged, octets_of(Le64(encode_ack(rx.acknowledge())))});
    }

    // Lets the oldest request on the link land at the peer. False if there is none.
    bool land() {
        if (link_.empty()) return false;
        const Request request = std::move(link_.front());
        link_.pop_front();
        auto* to = static_cast<std::byte*>(request.to);
        if (to == nullptr) {
            peer_->receive_buffers_.push_back(request.bytes);
            EXPECT_LE(peer_->receive_buffers_.size(), peer_->rx.credits())
                << "a send found no receive buffer";
            return true;
        }
        if (request.bytes.size() > sizeof(Le64)) {
            EXPECT_EQ(Octets(to, to + request.bytes.size()), Octets(request.bytes.size()))
                << "a write hit an unread frag";
        }
        std::ranges::copy(request.bytes, to);
        return true;
    }
    // Consumes the next frag. False if it has not landed.
    bool consume() {
        std::byte* const slot = reader_.next();
        if (const std::size_t length = rx.loan() == Loan::kNone ? 0 : landed_length(slot);
            length != 0 && rx.expects(read_as<FragHeader>(slot))) {
            take({slot, length});
            clear_slot(slot, length);
            reader_.advance(length);
            rx.consumed_from_ring(length);
            ++frags_from_ring;
            return true;
        }
        if (receive_buffers_.empty()) return false;
        EXPECT_TRUE(rx.expects(read_as<FragHeader>(receive_buffers_.front().data())));
        take(receive_buffers_.front());
        receive_buffers_.pop_front();
        rx.consumed_receive_buffer();
        return true;
    }
    [[nodiscard]] std::size_t free_frags() const {
        std::size_t count = 0;
        for (const Frag* frag = free_; frag != nullptr; frag = frag->next) ++count;
        return count;
    }

    TxWindow tx;
    RxWindow rx;
    std::uint64_t messages_sent = 0, messages_received = 0, frags_from_ring = 0;

  private:
    struct Buffer {
        Frag frag;
        std::array<std::byte, kFragBytes> bytes;
    };
    struct Request {
        void* to;  // null for a send
        Octets bytes;
    };
    struct alignas(64) RingBlock : std::array<std::byte, kRingBlockBytes> {};

    template <class T>
    static Octets octets_of(const T& value) {
        return {bytes_of(value).begin(), bytes_of(value).end()};
    }
    void stop() {
        link_.clear();
        receive_buffers_.clear();
        tx.requeue();
        ring_->fill({});
        credit_slot_ = {};
        must_release_ = false;
    }
    bool send(FragKind kind, FragClass frag_class, const Message& body) {
        const Target target = tx.target_for(kHeaderBytes + body.size(), frag_class);
        if (tx.next_resend() != nullptr || target == Target::kNone) return false;
        Frag& frag = *std::exchange(free_, free_->next);
        frag.header().describe(kind, 0, kHeaderBytes + body.size());
        body.copy_to(frag.body());
        post(frag, target);
        return true;
    }
    void post(Frag& frag, Target target) {
        const std::size_t length = frag.header().length;
        if (target == Target::kRing) {
            auto* to = reinterpret_cast<void*>(tx.commit_to_ring(frag, length, rx.acknowledge()));
            return link_.push_back({to, {frag.bytes(), frag.bytes() + sealed_bytes(length)}});
        }
        tx.commit_to_receive_buffer(frag, rx.acknowledge());
        link_.push_back({nullptr, {frag.bytes(), frag.bytes() + length}});
    }
    void take(Bytes frag) {
        const auto header = read_as<FragHeader>(frag.data());
        const Bytes body = frag.subspan(kHeaderBytes);
        tx.note_acknowledgement(header);
        if (header.plain_kind() == FragKind::kMessage) {
            EXPECT_EQ(read_as<std::uint64_t>(body.data()), messages_received);
            const Bytes rest = body.subspan(sizeof messages_received);
            EXPECT_EQ(std::ranges::count(rest, static_cast<std::byte>(messages_received)), std::ssize(rest));
            ++messages_received;
        } else if (header.plain_kind() == FragKind::kGrant) {
            EXPECT_TRUE(tx.accept(read_as<Grant>(body.data())));
        } else if (header.plain_kind() == FragKind::kRevoke) {
            must_release_ = true;
        } else if (header.plain_kind() == FragKind::kReleased) {
            rx.end_loan();
        }
    }

    End* peer_ = nullptr;
    std::vector<Buffer> frags_;
    Frag* free_ = nullptr;
    std::unique_ptr<RingBlock> ring_ = std::make_unique<RingBlock>();
    RingReader reader_;
    alignas(8) CreditSlot credit_slot_{};
    bool must_release_ = false;
    std::deque<Request> link_;
    std::deque<Octets> receive_buffers_;
};

class TwoWindows : public testing::Test {
  protected:
    // Runs until nothing moves.
    void settle() {
        for (bool has_moved = true; has_moved;) {
            has_moved = false;
            for (End* end : {&one, &other}) {
                end->post_pending();
                while (end->land() || end->consume()) has_moved = true;
            }
        }
    }
    int send_until_blocked(std::size_t bytes) {
        int count = 0;
        while (one.send_message(bytes)) ++count;
        return count;
    }

    End one, other;
};

TEST_F(TwoWindows, TheLastCreditIsKeptForAnUrgentFrag) {
    End::connect(one, other, kCreditsSrq);
    EXPECT_EQ(send_until_blocked(0), kCreditsSrq - 1);
    EXPECT_EQ(one.tx.target_for(kHeaderBytes, FragClass::kControl), Target::kNone);
    EXPECT_EQ(one.tx.target_for(kHeaderBytes, FragClass::kUrgent), Target::kReceiveBuffer);
}

// Nothing here forces an acknowledgement, as the tick does in the product.
TEST_F(TwoWindows, ASenderThatHasRunOutAlwaysGetsCreditAgain) {
    for (const std::uint32_t credits : {kCreditsPrivateRq, kCreditsSrq}) {
        for (const bool has_ring : {false, true}) {
            for (const std::size_t bytes : {0UL, 500UL, 2000UL, kMaxBodyBytes - 8}) {
                End::connect(one, other, credits);
                if (has_ring) other.lend_ring();
                for (int lap = 0; lap < 5; ++lap) {
                    settle();
                    ASSERT_GT(send_until_blocked(bytes), 0) << credits << " credits, " << bytes << " bytes";
                }
            }
        }
    }
}

TEST_F(TwoWindows, AGrantAddsARingAndCreditsUntilItIsRevoked) {
    End::connect(one, other, kCreditsPrivateRq);
    other.lend_ring();
    settle();
    EXPECT_EQ(other.rx.lent_credits(), kCreditsWithRing - kCreditsPrivateRq);
    EXPECT_EQ(one.tx.target_for(100, FragClass::kData), Target::kRing);
    EXPECT_EQ(one.tx.target_for(4000, FragClass::kData), Target::kReceiveBuffer);
    EXPECT_EQ(one.tx.sends_allowed(), kMaxFragsInFlight - 2);
    other.rx.revoke();
    settle();
    EXPECT_EQ(other.rx.loan(), Loan::kNone);
    EXPECT_EQ(other.rx.credits(), kCreditsPrivateRq);
    EXPECT_FALSE(one.tx.ring().has_straight_room_for(100));
    EXPECT_EQ(one.tx.target_for(100, FragClass::kData), Target::kReceiveBuffer);
}

TEST_F(TwoWindows, WhatNoPeerCanMeanIsRefused) {
    End::connect(one, other, kCreditsSrq);
    EXPECT_FALSE(one.tx.accept({0, 0, kCreditsWithRing}));
    EXPECT_FALSE(one.tx.accept({4096, 0, kMostCredits + 1}));
    EXPECT_TRUE(one.tx.accept({4096, 0, kCreditsWithRing}));
    EXPECT_FALSE(one.tx.accept({8192, 0, kCreditsBulk}));
    ASSERT_TRUE(one.send_message(2000));
    one.tx.requeue();
    EXPECT_FALSE(one.tx.resync({2, 0, 0, kCreditsSrq, 0, 1}));
    EXPECT_FALSE(one.tx.resync({1, 0, 0, 1, 0, 1}));
    EXPECT_TRUE(one.tx.resync({1, 0, 0, kCreditsSrq, 0, 1}));
    EXPECT_FALSE(one.tx.resync({0, 0, 0, kCreditsSrq, 0, 1}));
}

TEST_F(TwoWindows, APauseOutlastsTheConnection) {
    other.rx.backpressure().pause();
    EXPECT_TRUE(other.rx.backpressure().withholds_credit(0));
    End::connect(one, other, kCreditsSrq);
    EXPECT_TRUE(one.tx.is_paused());
    EXPECT_FALSE(other.rx.backpressure().withholds_credit(0));
}

class SeededLoss : public TwoWindows, public testing::WithParamInterface<unsigned> {};

TEST_P(SeededLoss, EveryMessageArrivesOnceAndInOrder) {
    std::mt19937 random(GetParam());
    const auto connect = [&] {
        End::connect(one, other, random() % 2 == 0 ? kCreditsPrivateRq : kCreditsSrq);
    };
    connect();
    const unsigned steps_between_losses = 20U << GetParam() % 6;
    for (int step = 0; step < 4000 && !HasFailure(); ++step) {
        End& end = random() % 2 == 0 ? one : other;
        const unsigned choice = random() % 100;
        for (unsigned burst = 1 + random() % 8; burst > 0; --burst) {
            if (choice < 25) end.send_message(random() % (random() % 8 == 0 ? kMaxBodyBytes - 8 : 300));
            if (choice >= 25 && choice < 55) end.land();
            if (choice >= 55 && choice < 80) end.consume();
        }
        if (choice >= 80) end.post_pending();
        if (choice >= 96) end.lend_ring(choice % 2 == 0 ? kCreditsWithRing : kMostCredits);
        if (choice == 95 && end.rx.loan() == Loan::kGranted) end.rx.revoke();
        if (random() % steps_between_losses == 0) connect();
    }
    settle();
    for (End* end : {&one, &other}) end->rx.force_ack();
    settle();
    EXPECT_EQ(other.messages_received, one.messages_sent);
    EXPECT_EQ(one.messages_received, other.messages_sent);
    EXPECT_GT(one.messages_sent, 100U);
    if (steps_between_losses > 100) {
        EXPECT_GT(other.frags_from_ring, 0U);
    }
    for (End* end : {&one, &other}) {
        end->tx.reclaim();
        EXPECT_EQ(end->free_frags(), kMaxFragsInFlight);
    }
}

INSTANTIATE_TEST_SUITE_P(Seeds, SeededLoss, testing::Range(1U, 25U));

TEST(Message, APartMayLieInTheHeadInTheTailOrInBoth) {
    const std::array<std::uint8_t, 9> all{0, 1, 2, 3, 4, 5, 6, 7, 8};
    const Bytes bytes = bytes_of(all);
    const Octets tail(bytes.begin() + 4, bytes.end());
    for (std::size_t offset = 0; offset <= all.size(); ++offset) {
        for (std::size_t count = 0; offset + count <= all.size(); ++count) {
            Octets copy(count);
            Message{bytes.first(4), tail}.part(offset, count).copy_to(copy.data());
            ASSERT_TRUE(std::ranges::equal(copy, bytes.subspan(offset, count))) << offset << " " << count;
        }
    }
}

}  // namespace
}  // namespace btl_rdma
