// What travels on a queue pair, pinned to literal bytes; and the parser of frags.
#include <gtest/gtest.h>

#include "btl_rdma/transport/rma/read_mark.hpp"
#include "btl_rdma/transport/rma/window_request.hpp"
#include "btl_rdma/transport/wire/ack_word.hpp"
#include "btl_rdma/transport/wire/frag_parser.hpp"
#include "btl_rdma/transport/wire/private_data.hpp"
#include "btl_rdma/transport/wire/seal.hpp"
#include "test/unit/hex.hpp"

namespace btl_rdma {
namespace {

using Octets = std::vector<std::uint8_t>;

template <class T>
Octets octets_of(const T& value) {
    const auto* first = reinterpret_cast<const std::uint8_t*>(&value);
    return {first, first + sizeof value};
}

const RemoteKeys kKeys{0x11223344, 2, 3, 4, 5, 6, 7, 8, 9, 0xa1b2c3d4};
const std::string kKeysText =
    "44332211 02000000 03000000 04000000 05000000 06000000 07000000 08000000 09000000 d4c3b2a1";

TEST(Wire, Headers) {
    const auto kind = static_cast<std::uint8_t>(static_cast<int>(FragKind::kBatch) | kAcknowledgeNow);
    EXPECT_EQ(octets_of(FragHeader{0x00aabbcc, 0x01020304, 0x05060708, 0x2010, kind, 0x41}),
              hex("ccbbaa00 04030201 08070605 1020 82 41"));
    EXPECT_EQ(octets_of(RecordHeader{0x0116, 0x41, {}}), hex("1601 41 0000000000"));
}

TEST(Wire, KindsOfFrag) {
    using enum FragKind;
    const std::array kinds{kMessage,  kBatch, kSegment, kLastSegment, kWindowRequest, kWindowReply,
                           kNothing,  kGrant, kRevoke,  kReleased,    kCloseRequest,  kClosing,
                           kFarewell, kPause, kResume,  kFlush,       kWantKeys};
    EXPECT_EQ(octets_of(kinds), hex("01 02 03 04 05 06 07 08 09 0a 0b 0c 0d 0e 0f 10 11"));
}

TEST(Wire, OperationsAndRefusals) {
    using enum WindowOperation;
    using enum Refusal;
    EXPECT_EQ(octets_of(std::array{kAdd, kCompareSwap, kWrite, kRead}), hex("01 02 03 04"));
    EXPECT_EQ(octets_of(std::array{kNone, kOutsideWindow, kReadOnly, kMisaligned, kAcceleratorFailed}),
              hex("00 01 02 03 04"));
}

TEST(Wire, NoTagLandsInPartAsAnother) {
    EXPECT_EQ(seal_of_tag(0x0102), 0xfefd0102);
    for (std::uint32_t tag = 0; tag <= UINT16_MAX; ++tag) {
        for (unsigned landed = 0; landed < 16; ++landed) {
            std::uint32_t word = 0;
            for (unsigned byte = 0; byte < 4; ++byte)
                word |= (landed >> byte & 1) * (seal_of_tag(tag) & 0xffU << 8 * byte);
            if (word == seal_of_tag(static_cast<std::uint16_t>(word))) {
                ASSERT_EQ(word & UINT16_MAX, tag);
            }
        }
    }
}

TEST(Wire, RemoteKeyLeadsItsHandle) {
    Octets handle = octets_of(Keys{kKeys, {0x0102, 7, kRemoteWrite}, {9, 9, 9, 9, 9, 9, 9, 9}});
    handle.resize(kPublishedKeyBytes);
    EXPECT_EQ(handle, hex(kKeysText + "02010000 0700 0800"));
}

TEST(Wire, Bodies) {
    EXPECT_EQ(octets_of(Grant{0x0102030405060708, 0xaabbccdd, 33}),
              hex("0807060504030201 ddccbbaa 21000000"));
    EXPECT_EQ(octets_of(WindowRequest{0x1000, 5, 0x0607, {3, 7, kRemoteRead}}),
              hex("0010000000000000 0500000000000000 0706000000000000 03000000 0700 0400"));
    EXPECT_EQ(octets_of(PrimaryPrivateData{0x0100000002, 0x7f0010, 0xaabbccdd, 17, 1, 0x0304}),
              hex("0200000001000000 10007f0000000000 ddccbbaa 11 01 0403"));
    EXPECT_EQ(octets_of(SecondaryPrivateData{0x0102, 0x7f0010, 0xaabbccdd, {}}),
              hex("0201000000000000 10007f0000000000 ddccbbaa 00000000"));
}

TEST(Wire, CreditSlot) {
    EXPECT_EQ(octets_of(CreditSlot{encode_ack(1000), 1}), hex("e8ebf1f70c242c44 0100000000000000"));
}

TEST(Wire, Seal) {
    alignas(kLineBytes) std::array<std::byte, kLineBytes> frag{};
    const Octets plain = hex("00000000 01000000 02000000 1200 01 41 ff10");
    std::memcpy(frag.data(), plain.data(), plain.size());
    seal(frag.data(), plain.size());
    EXPECT_EQ(octets_of(read_as<Le32>(frag.data())), hex("99feff00"));
}

class Parser : public testing::Test {
  protected:
    // `body` follows a header of the right length.
    bool parse(FragKind kind, const Octets& body, std::uint8_t tag = 7) {
        const auto length = static_cast<std::uint16_t>(kHeaderBytes + body.size());
        Octets frag = octets_of(FragHeader{0, 0, 0, length, static_cast<std::uint8_t>(kind), tag});
        frag.insert(frag.end(), body.begin(), body.end());
        return parse(frag);
    }
    bool parse(const Octets& frag) {
        Octets& landed = landed_.emplace_back(frag);
        bool is_kept = false;
        const bool is_valid = parser_.parse(
            std::as_bytes(std::span(landed)), buffers_,
            [this](std::uint8_t tag, Pieces pieces) {
                piece_sizes.clear();
                for (const Bytes piece : pieces) piece_sizes.push_back(piece.size());
                const std::vector<std::byte> bytes = joined(pieces);
                const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
                messages.emplace_back(tag, Octets(first, first + bytes.size()));
            },
            [this](FragKind kind, std::uint8_t /*tag*/, Bytes /*body*/) {
                controls.push_back(kind);
                return true;
            },
            [&] { return is_kept = may_keep; });
        if (!is_kept) std::ranges::fill(landed, 0xee);
        return is_valid;
    }

    std::vector<std::pair<int, Octets>> messages;
    std::vector<FragKind> controls;
    std::vector<std::size_t> piece_sizes;  // of the last message
    bool may_keep = true;

  private:
    std::vector<Octets> landed_;
    AssemblyBuffers buffers_;
    FragParser parser_;
};

TEST_F(Parser, UnpacksABatch) {
    ASSERT_TRUE(parse(FragKind::kBatch, hex("0300 41 0000000000 aabbcc0000000000 0000 42 0000000000")));
    EXPECT_EQ(messages, (decltype(messages){{0x41, hex("aabbcc")}, {0x42, {}}}));
}

TEST_F(Parser, JoinsSegments) {
    ASSERT_TRUE(parse(FragKind::kSegment, hex("0102")));
    ASSERT_TRUE(parse(FragKind::kNothing, {}));
    ASSERT_TRUE(parse(FragKind::kLastSegment, hex("03"), 9));
    EXPECT_EQ(messages, (decltype(messages){{9, hex("010203")}}));
    EXPECT_EQ(controls, std::vector{FragKind::kNothing});
}

TEST_F(Parser, LeavesSegmentsWhereTheyAreOnlyBetweenAlignedCuts) {
    ASSERT_TRUE(parse(FragKind::kSegment, hex("01"), kAlignedCut));
    ASSERT_TRUE(parse(FragKind::kSegment, hex("02"), 0));
    ASSERT_TRUE(parse(FragKind::kSegment, hex("03"), kAlignedCut));
    may_keep = false;
    ASSERT_TRUE(parse(FragKind::kSegment, hex("04"), kAlignedCut));
    ASSERT_TRUE(parse(FragKind::kLastSegment, hex("0506"), 9));
    EXPECT_EQ(messages, (decltype(messages){{9, hex("010203040506")}}));
    EXPECT_EQ(piece_sizes, (std::vector<std::size_t>{1, 3, 2}));
}

TEST_F(Parser, NeverMakesTooManyPieces) {
    for (const unsigned period : {1, 2, 3}) {
        Octets whole;
        for (std::uint8_t i = 0; i < 40; ++i) {
            may_keep = i % period == 0;
            ASSERT_TRUE(parse(i < 39 ? FragKind::kSegment : FragKind::kLastSegment, {i}, kAlignedCut));
            whole.push_back(i);
        }
        EXPECT_EQ(messages.back().second, whole);
        EXPECT_GE(piece_sizes.size(), kMostPieces - 1);
        EXPECT_LE(piece_sizes.size(), kMostPieces);
    }
}

TEST_F(Parser, RefusesWhatIsMalformed) {
    EXPECT_FALSE(parse(hex("00000000")));
    EXPECT_FALSE(parse(hex("00000000 00000000 00000000 1100 01 00")));
    EXPECT_FALSE(parse(FragKind::kBatch, hex("0900 41 0000000000 aabbccddeeff0011")));
    EXPECT_FALSE(parse(FragKind::kBatch, hex("0000 41")));
    EXPECT_FALSE(parse(FragKind::kLastSegment, hex("01")));
    EXPECT_FALSE(parse(FragKind::kGrant, Octets(15)));
    EXPECT_FALSE(parse(FragKind{0}, {}));
    EXPECT_FALSE(parse(FragKind{18}, {}));
    EXPECT_FALSE(parse(FragKind::kWindowRequest, Octets(31)));
    EXPECT_FALSE(parse(FragKind::kPause, Octets(1)));
    EXPECT_TRUE(messages.empty() && controls.empty());
}

TEST_F(Parser, RefusesAMessageBeyondTheLimit) {
    for (std::size_t left = kMaxMessageBytes / kSegmentBytes; left > 0; --left)
        ASSERT_TRUE(parse(FragKind::kSegment, Octets(kSegmentBytes)));
    EXPECT_FALSE(parse(FragKind::kLastSegment, Octets(kMaxMessageBytes % kSegmentBytes + 1)));
}

TEST(ReadMark, OutlastsAReadThatLacksItsLastPacket) {
    for (std::size_t size = kLeastMtuBytes + 1; size <= 3 * kLeastMtuBytes; ++size) {
        std::vector<std::byte> destination(size);
        mark_read(destination);
        std::fill_n(destination.begin(), (size - 1) / kLeastMtuBytes * kLeastMtuBytes, std::byte{});
        EXPECT_EQ(is_still_marked(destination), can_mark_read(size)) << size;
    }
}

}  // namespace
}  // namespace btl_rdma
