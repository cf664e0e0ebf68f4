// Path queries and their answers, pinned to literal bytes.
#include "connect/sa/path_mad.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "test/unit/hex.hpp"

namespace btl_rdma::sa {
namespace {

using Bytes = std::vector<std::uint8_t>;

Bytes bytes_of(const umad_sa_packet& packet) {
    const auto* first = reinterpret_cast<const std::uint8_t*>(&packet);
    return {first, first + sizeof packet};
}

const std::string kSourceText = "fe800000000000000000000000000001";
const std::string kRecordText = "0000000000000000 fe800000000000000000000000000002" + kSourceText +
                                "0004 0001 0abcde40 20 80 8001 0003 84 90 92 00 000000000000";

Bytes answer(const std::string& status, const std::string& stride, const std::string& records) {
    return hex("01030292" + status +
               "0000 00005157 0000002a 0035 0000 00000000 010107000000000100000054 0000000000000000" +
               stride + "0000 0000000000003808" + records);
}

TEST(PathFormat, AQueryIsTheseBytes) {
    const Gid source{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
    Bytes expected =
        hex("01030212 0000 0000 00000000 0000002a 0035" + std::string(60, '0') + "0000000000003808" +
            std::string(48, '0') + kSourceText + "0000 0000 00000000 00 81 8001");
    expected.resize(256);
    EXPECT_EQ(bytes_of(encode({42, source, std::nullopt, 0x8001})), expected);

    // A query for one destination adds its GID, and that field's bit in the component mask.
    const Gid destination{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2};
    expected.at(55) = 0x0c;
    std::ranges::copy(destination, &expected.at(56 + 8));
    EXPECT_EQ(bytes_of(encode({42, source, destination, 0x8001})), expected);
}

TEST(PathFormat, ReadsRecordsAtTheStatedStride) {
    const std::string padded = kRecordText + "ffffffffffffffff";
    const PathAnswer parsed = parse_answer(answer("0000", "0009", padded + padded + "0102"));
    EXPECT_EQ(parsed.transaction, 42U);
    ASSERT_EQ(parsed.paths.size(), 2U);
    EXPECT_EQ(to_string(parsed.paths[1]), "fe80::2 lid 4 from lid 1 pkey 0x8001 sl 3 mtu 2048 rate 16");
    EXPECT_EQ(parsed.paths[1].flow_label(), 0xabcdeU);
    EXPECT_EQ(parsed.paths[1].hop_limit(), 0x40);
    EXPECT_EQ(parsed.paths[1].traffic_class(), 0x20);
}

TEST(PathFormat, TellsBusyFromEmptyFromBroken) {
    using Status = PathAnswer::Status;
    EXPECT_EQ(parse_answer(answer("0001", "0000", "")).status, Status::kTryAgain);
    EXPECT_EQ(parse_answer(answer("0100", "0000", "")).status, Status::kTryAgain);
    EXPECT_EQ(parse_answer(answer("0300", "0000", "")).status, Status::kAnswered);
    EXPECT_EQ(parse_answer(answer("0700", "0000", "")).status, Status::kFailed);
    EXPECT_EQ(parse_answer(answer("0000", "0007", kRecordText)).status, Status::kFailed);
    EXPECT_EQ(parse_answer(hex("01030292")).status, Status::kFailed);
    EXPECT_EQ(parse_answer(answer("0500", "0000", "")).status, Status::kAnswered);
    EXPECT_EQ(parse_answer({}).status, Status::kFailed);
    Bytes with_invalid_mtu = answer("0000", "0008", kRecordText);
    with_invalid_mtu.at(56 + 54) = 0x86;
    EXPECT_TRUE(parse_answer(with_invalid_mtu).paths.empty());
}

TEST(PathFormat, FindsTheTransactionInAQueryThatCameBackCutShort) {
    EXPECT_EQ(parse_answer(hex("01030212 0000 0000 00005157 0000002a 0035 0000 00000000")).transaction, 42U);
}

}  // namespace
}  // namespace btl_rdma::sa
