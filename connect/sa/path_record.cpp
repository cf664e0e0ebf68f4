#include "connect/sa/path_record.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdio>

namespace btl_rdma::sa {
namespace {

// Offsets in a datagram.
constexpr std::size_t kClassAt = 1;
constexpr std::size_t kClassVersionAt = 2;
constexpr std::size_t kMethodAt = 3;
constexpr std::size_t kStatusAt = 4;
constexpr std::size_t kTransactionAt = 12;  // the lower half; the kernel owns the upper
constexpr std::size_t kAttributeAt = 16;
constexpr std::size_t kStrideAt = 44;  // in units of 8 bytes
constexpr std::size_t kComponentMaskAt = 48;
constexpr std::size_t kRecordsAt = 56;

// Offsets in a record.
constexpr std::size_t kDestinationAt = 8;
constexpr std::size_t kSourceAt = 24;
constexpr std::size_t kDestinationLidAt = 40;
constexpr std::size_t kSourceLidAt = 42;
constexpr std::size_t kFlowLabelAt = 44;
constexpr std::size_t kHopLimitAt = 47;
constexpr std::size_t kTrafficClassAt = 48;
constexpr std::size_t kPathCountAt = 49;
constexpr std::size_t kPkeyAt = 50;
constexpr std::size_t kServiceLevelAt = 53;
constexpr std::size_t kMtuAt = 54;
constexpr std::size_t kRateAt = 55;

constexpr std::uint8_t kAdministrationClass = 0x03;
constexpr std::uint8_t kGetTable = 0x12;
constexpr std::uint8_t kGetTableResponse = 0x92;
constexpr std::uint16_t kPathRecordAttribute = 0x35;
constexpr std::uint16_t kBusy = 0x0001;
constexpr std::uint16_t kNoResources = 0x0100;
constexpr std::uint16_t kNoRecords = 0x0300;
constexpr std::uint16_t kUnknownGid = 0x0500;
constexpr std::uint8_t kOneReversiblePath = 0x81;
constexpr std::uint8_t kWithoutSelector = 0x3f;

constexpr std::uint64_t kByDestination = 1 << 2;
constexpr std::uint64_t kBySource = 1 << 3;
constexpr std::uint64_t kByReversible = 1 << 11;
constexpr std::uint64_t kByPathCount = 1 << 12;
constexpr std::uint64_t kByPkey = 1 << 13;

template <class T>
T load(std::span<const std::uint8_t> bytes, std::size_t at) {
    T value = 0;
    for (const std::uint8_t byte : bytes.subspan(at, sizeof value)) value = value << 8 | byte;
    return value;
}

template <class T>
void store(Datagram& bytes, std::size_t at, T value) {
    for (std::size_t index = sizeof value; index-- > 0; value >>= 8) bytes[at + index] = value & 0xff;
}

Gid gid_at(std::span<const std::uint8_t> bytes, std::size_t at) {
    Gid gid;
    std::ranges::copy(bytes.subspan(at, gid.size()), gid.begin());
    return gid;
}

std::string hex(std::uint16_t value) {
    std::array<char, 8> text{};
    std::snprintf(text.data(), text.size(), "0x%04x", value);
    return text.data();
}

bool is_usable(const PathRecord& path) {
    const int mtu = path.bytes[kMtuAt] & kWithoutSelector;
    return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 && path.destination_lid() != 0;
}

PathAnswer failed(PathAnswer answer, PathAnswer::Status status, std::string fault) {
    answer.status = status;
    answer.fault = std::move(fault);
    return answer;
}

}  // namespace

Gid PathRecord::destination() const { return gid_at(bytes, kDestinationAt); }
Gid PathRecord::source() const { return gid_at(bytes, kSourceAt); }
std::uint16_t PathRecord::destination_lid() const { return load<std::uint16_t>(bytes, kDestinationLidAt); }
std::uint16_t PathRecord::source_lid() const { return load<std::uint16_t>(bytes, kSourceLidAt); }
std::uint32_t PathRecord::flow_label() const {
    return load<std::uint32_t>(bytes, kFlowLabelAt) >> 8 & 0xfffff;
}
std::uint8_t PathRecord::hop_limit() const { return bytes[kHopLimitAt]; }
std::uint8_t PathRecord::traffic_class() const { return bytes[kTrafficClassAt]; }
std::uint16_t PathRecord::pkey() const { return load<std::uint16_t>(bytes, kPkeyAt); }
std::uint8_t PathRecord::service_level() const { return bytes[kServiceLevelAt] & 0xf; }
ibv_mtu PathRecord::mtu() const { return static_cast<ibv_mtu>(bytes[kMtuAt] & kWithoutSelector); }
std::uint8_t PathRecord::rate() const { return bytes[kRateAt] & kWithoutSelector; }

std::string gid_text(const Gid& gid) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

std::string to_string(const PathRecord& path) {
    return gid_text(path.destination()) + " lid " + std::to_string(path.destination_lid()) + " from lid " +
           std::to_string(path.source_lid()) + " pkey " + hex(path.pkey()) + " sl " +
           std::to_string(path.service_level()) + " mtu " + std::to_string(bytes_of_mtu(path.mtu())) +
           " rate " + std::to_string(path.rate());
}

Datagram encode(const PathQuery& query) {
    Datagram bytes{1};  // the base version
    bytes[kClassAt] = kAdministrationClass;
    bytes[kClassVersionAt] = 2;
    bytes[kMethodAt] = kGetTable;
    store(bytes, kTransactionAt, query.transaction);
    store(bytes, kAttributeAt, kPathRecordAttribute);
    store(bytes, kComponentMaskAt,
          kBySource | kByReversible | kByPathCount | kByPkey | (query.destination ? kByDestination : 0));
    if (query.destination) std::ranges::copy(*query.destination, &bytes[kRecordsAt + kDestinationAt]);
    std::ranges::copy(query.source, &bytes[kRecordsAt + kSourceAt]);
    bytes[kRecordsAt + kPathCountAt] = kOneReversiblePath;
    store(bytes, kRecordsAt + kPkeyAt, query.pkey);
    return bytes;
}

PathAnswer parse_answer(std::span<const std::uint8_t> bytes) {
    using Status = PathAnswer::Status;
    PathAnswer answer;
    if (bytes.size() >= kAttributeAt) answer.transaction = load<std::uint32_t>(bytes, kTransactionAt);
    if (bytes.size() < kRecordsAt || bytes[kClassAt] != kAdministrationClass ||
        bytes[kMethodAt] != kGetTableResponse ||
        load<std::uint16_t>(bytes, kAttributeAt) != kPathRecordAttribute) {
        return failed(answer, Status::kFailed, "its answer is not a table of paths");
    }
    const auto status = load<std::uint16_t>(bytes, kStatusAt);
    if ((status & kBusy) != 0 || status == kNoResources)
        return failed(answer, Status::kTryAgain, "it is busy");
    if (status != 0 && status != kNoRecords && status != kUnknownGid)
        return failed(answer, Status::kFailed, "it answered with status " + hex(status));

    answer.status = Status::kAnswered;
    const std::size_t stride = std::size_t{load<std::uint16_t>(bytes, kStrideAt)} * 8;
    if (status != 0 || stride == 0) return answer;
    PathRecord path;
    if (stride < path.bytes.size()) return failed(answer, Status::kFailed, "its records are too short");
    for (std::size_t at = kRecordsAt; at + path.bytes.size() <= bytes.size(); at += stride) {
        std::ranges::copy(bytes.subspan(at, path.bytes.size()), path.bytes.begin());
        if (is_usable(path)) answer.paths.push_back(path);
    }
    return answer;
}

}  // namespace btl_rdma::sa
