#include "connect/modex_entry.hpp"

#include <algorithm>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/fabric/name_list.hpp"

namespace btl_rdma {
namespace {

constexpr std::size_t kMaxCountedBytes = 255;
constexpr std::size_t kV4Bytes = 4;
constexpr std::uint8_t kMaxPrefixLength = 128;

class ModexWriter {
  public:
    template <class T>
    void number(T value) {
        for (std::size_t byte = 0; byte < sizeof value; ++byte) {
            bytes_.push_back(static_cast<std::uint8_t>(static_cast<std::uint64_t>(value) >> (8 * byte)));
        }
    }
    void raw(std::span<const std::uint8_t> data) {
        for (const std::uint8_t byte : data) bytes_.push_back(byte);
    }
    template <class Bytes>
    void counted(const Bytes& data) {
        const std::size_t size = std::min(data.size(), kMaxCountedBytes);
        number<std::uint8_t>(size);
        raw({reinterpret_cast<const std::uint8_t*>(data.data()), size});
    }
    void endpoint(const IpAddress& address, std::uint16_t port_number) {
        counted(std::span(address.bytes).last(address.is_v4() ? kV4Bytes : address.bytes.size()));
        number(address.prefix_length);
        number(port_number);
    }
    std::vector<std::uint8_t> take() { return std::move(bytes_); }

  private:
    std::vector<std::uint8_t> bytes_;
};

class ModexReader {
  public:
    explicit ModexReader(std::span<const std::uint8_t> bytes) : rest_(bytes) {}

    static void require(bool condition, const char* fault) {
        if (!condition) throw Error(std::string("a peer's published addresses are malformed: ") + fault);
    }
    std::span<const std::uint8_t> raw(std::size_t size) {
        require(size <= rest_.size(), "they are cut short");
        const auto taken = rest_.first(size);
        rest_ = rest_.subspan(size);
        return taken;
    }
    template <class T>
    T number() {
        std::uint64_t value = 0;
        const auto bytes = raw(sizeof(T));
        for (std::size_t byte = 0; byte < sizeof(T); ++byte)
            value |= std::uint64_t{bytes[byte]} << (8 * byte);
        return static_cast<T>(value);
    }
    std::uint8_t between(std::size_t least, std::size_t most, const char* fault) {
        const auto value = number<std::uint8_t>();
        require(least <= value && value <= most, fault);
        return value;
    }
    template <class Bytes>
    Bytes counted() {
        const auto bytes = raw(number<std::uint8_t>());
        return {bytes.begin(), bytes.end()};
    }
    SideChannel endpoint() {
        SideChannel result;
        auto& whole = result.address.bytes;
        const auto bytes = raw(number<std::uint8_t>());
        require(bytes.size() == kV4Bytes || bytes.size() == whole.size(), "bad address length");
        whole[10] = whole[11] = 0xff;
        std::copy_backward(bytes.begin(), bytes.end(), whole.end());
        result.address.prefix_length = between(0, kMaxPrefixLength, "bad prefix length");
        result.port_number = number<std::uint16_t>();
        return result;
    }
    [[nodiscard]] bool is_done() const { return rest_.empty(); }

  private:
    std::span<const std::uint8_t> rest_;
};

void write_port(ModexWriter& out, const PortDescription& port, const ListenPorts& listening) {
    out.counted(port.device_name);
    out.number(port.device_index);
    out.number(port.number);
    out.number(port.kind);
    out.number(port.distance);
    out.number<std::uint8_t>(port.is_up);
    out.number(port.bond_members);
    out.number<std::uint8_t>(port.mtu);
    out.number(port.megabits_per_second);
    out.number<std::uint8_t>(listening.oob ? 1 : listening.oob_repairs ? 2 : 0);
    out.number<std::uint8_t>(port.addresses.size());
    for (std::size_t index = 0; index < port.addresses.size(); ++index) {
        out.endpoint(port.addresses[index], listening.rdmacm_ports.at(index));
    }
    if (port.kind != PortKind::kInfiniBand) return;
    out.raw(port.gid);
    out.number(port.lid);
    out.number(port.pkey);
    out.number(listening.ibcm_port);
}

void read_port(ModexReader& in, PortDescription& port, ListenPorts& listening) {
    port.device_name = in.counted<std::string>();
    port.device_index = in.between(0, kMaxDevices - 1, "bad device index");
    port.number = in.number<std::uint8_t>();
    port.kind =
        static_cast<PortKind>(in.between(1, static_cast<int>(PortKind::kIwarp), "unknown kind of port"));
    port.distance = in.number<std::uint8_t>();
    port.is_up = in.between(0, 1, "unknown state of a port") != 0;
    port.bond_members = in.between(1, kMaxBondMembers, "bad number of bond members");
    port.mtu = static_cast<ibv_mtu>(in.between(IBV_MTU_256, IBV_MTU_4096, "bad MTU"));
    port.megabits_per_second = in.number<std::uint32_t>();
    ModexReader::require(port.megabits_per_second != 0, "a port has no speed");
    const std::uint8_t oob = in.between(0, 2, "unknown connector");
    listening.oob = oob == 1;
    listening.oob_repairs = oob == 2;
    port.addresses.resize(in.between(0, kMaxPortAddresses, "too many addresses"));
    for (std::size_t index = 0; index < port.addresses.size(); ++index) {
        const SideChannel endpoint = in.endpoint();
        port.addresses[index] = endpoint.address;
        listening.rdmacm_ports[index] = endpoint.port_number;
    }
    if (port.kind != PortKind::kInfiniBand) return;
    std::ranges::copy(in.raw(port.gid.size()), port.gid.begin());
    port.lid = in.number<std::uint16_t>();
    port.pkey = in.number<std::uint16_t>();
    listening.ibcm_port = in.number<std::uint16_t>();
}

}  // namespace

const char* to_string(ConnectorKind kind) {
    constexpr std::array kNames{"oob", "ibcm", "rdmacm"};
    return kNames.at(static_cast<std::size_t>(kind));
}

bool ListenPorts::offers(ConnectorKind kind) const {
    if (kind == ConnectorKind::kOob) return oob;
    if (kind == ConnectorKind::kIbcm) return ibcm_port != 0;
    return rdmacm_ports != decltype(rdmacm_ports){};
}

std::string connector_names(const ListenPorts& listening) {
    std::vector<std::string> names;
    for (const ConnectorKind kind : kConnectorKinds) {
        if (listening.offers(kind)) names.emplace_back(to_string(kind));
    }
    return join_names(names);
}

std::vector<std::uint8_t> encode(const ModexEntry& modex) {
    if (modex.transport.size() > kMaxCountedBytes)
        throw Error("the transport's part of the modex entry is too long");
    ModexWriter out;
    // Every wire version begins with the version and the host's name, so that a mismatch can be reported.
    out.number(kWireVersion);
    out.counted(modex.host);
    out.number(modex.token);
    out.number(modex.answer_token);
    out.counted(modex.transport);
    out.number<std::uint8_t>(modex.ports.size());
    for (std::size_t index = 0; index < modex.ports.size(); ++index) {
        write_port(out, modex.ports[index], modex.listen_ports.at(index));
    }
    out.number<std::uint8_t>(modex.side_channels.size());
    for (const SideChannel& channel : modex.side_channels) out.endpoint(channel.address, channel.port_number);
    return out.take();
}

ModexEntry decode_modex(std::span<const std::uint8_t> bytes, const std::string& local_host) {
    ModexReader in(bytes);
    ModexEntry modex;
    const auto version = in.number<std::uint16_t>();
    modex.host = in.counted<std::string>();
    if (version != kWireVersion) {
        throw Error("host " + local_host + " speaks wire version " + std::to_string(kWireVersion) +
                    " but host " + modex.host + " speaks wire version " + std::to_string(version) +
                    "; install the same release of the plugin on both");
    }
    modex.token = in.number<std::uint64_t>();
    modex.answer_token = in.number<std::uint64_t>();
    modex.transport = in.counted<std::vector<std::uint8_t>>();
    modex.ports.resize(in.between(0, kMaxPorts, "too many ports"));
    modex.listen_ports.resize(modex.ports.size());
    for (std::size_t index = 0; index < modex.ports.size(); ++index) {
        read_port(in, modex.ports[index], modex.listen_ports[index]);
    }
    modex.side_channels.resize(in.between(0, kMaxSideChannels, "too many side channels"));
    for (SideChannel& channel : modex.side_channels) channel = in.endpoint();
    ModexReader::require(in.is_done(), "bytes are left over");
    return modex;
}

}  // namespace btl_rdma
