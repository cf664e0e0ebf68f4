#include "btl_rdma/mca/btl/sending.hpp"

#include <array>

#include "btl_rdma/mca/btl/gpu_access.hpp"
#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/free_list.hpp"
#include "btl_rdma/mca/plugin.hpp"

namespace btl_rdma {
namespace {

// A BTL descriptor, with room for Open MPI's bytes behind it. It lies in ordinary memory, since the transport
// copies from it, or from the user's buffer, into pinned frags.
struct alignas(16) SendDescriptor {
    mca_btl_base_descriptor_t descriptor;
    std::array<mca_btl_base_segment_t, 2> segments;
    Outgoing outgoing;
    mca_btl_base_endpoint_t* endpoint;
    FreeList* home;

    std::byte* room() { return reinterpret_cast<std::byte*>(this + 1); }
    static SendDescriptor& of(mca_btl_base_descriptor_t* descriptor) {
        return *reinterpret_cast<SendDescriptor*>(descriptor);
    }
    static SendDescriptor& of(Outgoing& outgoing) {
        return *reinterpret_cast<SendDescriptor*>(reinterpret_cast<std::byte*>(&outgoing) -
                                                  offsetof(SendDescriptor, outgoing));
    }
};

constinit std::array<FreeList, 5> descriptor_lists{
    FreeList(sizeof(SendDescriptor) + 128), FreeList(sizeof(SendDescriptor) + 1024),
    FreeList(sizeof(SendDescriptor) + kFragBytes), FreeList(sizeof(SendDescriptor) + 64 * 1024 + 256),
    FreeList(sizeof(SendDescriptor) + kMaxMessageBytes)};

// The usual case of `can_read_directly`, in one comparison.
bool is_plain(const opal_convertor_t& convertor) {
    constexpr std::uint32_t kPlain = CONVERTOR_HOMOGENEOUS | OPAL_DATATYPE_FLAG_NO_GAPS;
    return (convertor.flags & (kPlain | kDeviceMemoryFlags)) == kPlain;
}

bool can_read_directly(const opal_convertor_t& convertor) {
    return opal_convertor_need_buffers(&convertor) == 0 && (convertor.flags & kDeviceMemoryFlags) == 0;
}

const std::byte* position_of(const opal_convertor_t& convertor) {
    void* position = nullptr;
    opal_convertor_get_current_pointer(&convertor, &position);
    return static_cast<const std::byte*>(position);
}

// ob1 would take a refusal for a passing shortage, and try again for ever.
[[noreturn, gnu::cold, gnu::noinline]] void refuse_datatype() {
    end_job(
        "Open MPI could not pack a message. Check its datatype, and for a GPU buffer the GPU runtime's "
        "errors");
}

// Advances the convertor. With a null `to` it only tells where the bytes are.
iovec pack(opal_convertor_t& convertor, void* to, std::size_t size) {
    iovec place{to, size};
    std::uint32_t places = 1;
    if (opal_convertor_pack(&convertor, &place, &places, &size) < 0) refuse_datatype();
    if (to != nullptr && (convertor.flags & kDeviceMemoryFlags) != 0) count_staged(size);
    return iovec{place.iov_base, size};
}

template <Threading Mode>
[[gnu::always_inline]] inline mca_btl_base_descriptor_t* allocate(mca_btl_base_module_t* /*module*/,
                                                                  mca_btl_base_endpoint_t* /*endpoint*/,
                                                                  std::uint8_t /*order*/, std::size_t size,
                                                                  std::uint32_t flags) noexcept {
    for (FreeList& list : descriptor_lists) {
        if (size > list.block_bytes() - sizeof(SendDescriptor)) continue;
        void* block = list.take<Mode>();
        if (block == nullptr) break;
        auto* own = new (block) SendDescriptor;
        own->home = &list;
        own->segments[0].seg_addr.pval = own->room();
        own->segments[0].seg_len = size;
        mca_btl_base_descriptor_t& descriptor = own->descriptor;
        descriptor.des_segments = own->segments.data();
        descriptor.des_segment_count = 1;
        descriptor.des_cbfunc = nullptr;
        descriptor.des_flags = flags;
        descriptor.order = MCA_BTL_NO_ORDER;
        return &descriptor;
    }
    return nullptr;
}

template <Threading Mode>
int release(mca_btl_base_module_t* /*module*/, mca_btl_base_descriptor_t* descriptor) noexcept {
    SendDescriptor::of(descriptor).home->give_back<Mode>(descriptor);
    return OPAL_SUCCESS;
}

template <Threading Mode>
mca_btl_base_descriptor_t* prepare_source(mca_btl_base_module_t* btl, mca_btl_base_endpoint_t* endpoint,
                                          opal_convertor_t* convertor, std::uint8_t order,
                                          std::size_t reserve, std::size_t* size,
                                          std::uint32_t flags) noexcept {
    const std::size_t wanted = std::min(*size, kMaxMessageBytes - reserve);
    const bool in_place = is_plain(*convertor) || can_read_directly(*convertor);
    mca_btl_base_descriptor_t* descriptor =
        allocate<Mode>(btl, endpoint, order, reserve + (in_place ? 0 : wanted), flags);
    if (descriptor == nullptr) return nullptr;
    SendDescriptor& own = SendDescriptor::of(descriptor);
    const iovec packed =
        wanted == 0 ? iovec{} : pack(*convertor, in_place ? nullptr : own.room() + reserve, wanted);
    *size = packed.iov_len;
    if (in_place) {
        own.segments[1].seg_addr.pval = packed.iov_base;
        own.segments[1].seg_len = packed.iov_len;
        descriptor->des_segment_count = 2;
    } else {
        own.segments[0].seg_len = reserve + packed.iov_len;
    }
    return descriptor;
}

template <Threading Mode>
[[gnu::always_inline]] inline void finish(SendDescriptor& own, bool calls_back) {
    mca_btl_base_descriptor_t* descriptor = &own.descriptor;
    const bool is_ours = (descriptor->des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0;
    if (calls_back && descriptor->des_cbfunc != nullptr) {
        descriptor->des_cbfunc(&module, own.endpoint, descriptor,
                               own.outgoing.failed ? OPAL_ERR_UNREACH : OPAL_SUCCESS);
    }
    if (is_ours) release<Mode>(&module, descriptor);
}

template <Threading Mode>
int send(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* endpoint,
         mca_btl_base_descriptor_t* descriptor, mca_btl_base_tag_t tag) noexcept {
    SendDescriptor& own = SendDescriptor::of(descriptor);
    own.endpoint = endpoint;
    own.outgoing.failed = false;
    const Message message{bytes_in(own.segments[0]),
                          descriptor->des_segment_count > 1 ? bytes_in(own.segments[1]) : Bytes{}, tag};
    Peer& peer = peer_of(endpoint);
    if (!transport().send_fast<Mode>(peer, message) && !transport().send<Mode>(peer, message, &own.outgoing))
        return 0;
    finish<Mode>(own, (descriptor->des_flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) != 0);
    return 1;
}

// What btl_sendi cannot send by the inlined path. It must not wait, so it offers a descriptor instead.
template <Threading Mode>
[[gnu::noinline]] bool send_or_refuse(mca_btl_base_tag_t tag, mca_btl_base_endpoint_t* endpoint,
                                      opal_convertor_t* convertor, void* header, std::size_t header_size,
                                      std::size_t payload_size, std::uint32_t flags,
                                      mca_btl_base_descriptor_t** descriptor) noexcept {
    Message message{{static_cast<const std::byte*>(header), header_size}, {}, tag};
    std::array<std::byte, 256> gathered;
    if (payload_size != 0 && can_read_directly(*convertor)) {
        message.tail = {position_of(*convertor), payload_size};
    } else if (payload_size != 0 && descriptor == nullptr && payload_size <= gathered.size()) {
        // A caller that wants no descriptor drops its convertor on failure, so it may be advanced.
        message.tail = {gathered.data(), pack(*convertor, gathered.data(), payload_size).iov_len};
    }
    if (message.tail.size() == payload_size && transport().send<Mode>(peer_of(endpoint), message, nullptr))
        return true;
    if (descriptor != nullptr)
        *descriptor = allocate<Mode>(&module, endpoint, MCA_BTL_NO_ORDER, header_size + payload_size, flags);
    return false;
}

template <Threading Mode>
int send_immediately(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* endpoint,
                     opal_convertor_t* convertor, void* header, std::size_t header_size,
                     std::size_t payload_size, std::uint8_t /*order*/, std::uint32_t flags,
                     mca_btl_base_tag_t tag, mca_btl_base_descriptor_t** descriptor) noexcept {
    // Without a payload the convertor is null or uninitialised.
    if (payload_size == 0 || is_plain(*convertor)) [[likely]] {
        const Message message{{static_cast<const std::byte*>(header), header_size},
                              {payload_size == 0 ? nullptr : position_of(*convertor), payload_size},
                              tag};
        if (transport().send_fast<Mode>(peer_of(endpoint), message)) [[likely]] {
            return OPAL_SUCCESS;
        }
    }
    const bool is_sent =
        send_or_refuse<Mode>(tag, endpoint, convertor, header, header_size, payload_size, flags, descriptor);
    return is_sent ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

}  // namespace

template <Threading Mode>
void Sending<Mode>::install() {
    module.btl_alloc = allocate<Mode>;
    module.btl_free = release<Mode>;
    module.btl_prepare_src = prepare_source<Mode>;
    module.btl_send = send<Mode>;
    module.btl_sendi = send_immediately<Mode>;
}

template <Threading Mode>
void Sending<Mode>::complete(Outgoing& outgoing) {
    finish<Mode>(SendDescriptor::of(outgoing), true);
}

template struct Sending<Threading::kSingle>;
template struct Sending<Threading::kMultiple>;

void free_descriptors() {
    for (FreeList& list : descriptor_lists) list.clear();
}

}  // namespace btl_rdma
