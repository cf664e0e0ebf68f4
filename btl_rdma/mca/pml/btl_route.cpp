#include "btl_rdma/mca/pml/btl_route.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>

#include "btl_rdma/mca/pml/arrival.hpp"

namespace btl_rdma::pml {
namespace {

using matching::Envelope;
using matching::Fetch;
using matching::kEagerTag;
using matching::Kind;
using matching::Parcel;

constexpr std::uint32_t kFlags = MCA_BTL_DES_FLAGS_PRIORITY | MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
// A BTL may take messages for ever from a sender that never polls, and so never hears that it is throttled.
constexpr std::size_t kMostUnpolledBytes = 4 << 20;

std::uint32_t route_of(const mca_btl_base_module_t& btl) {
    const std::string_view name = btl.btl_component->btl_version.mca_component_name;
    return std::accumulate(name.begin(), name.end(), 0U,
                           [](std::uint32_t sum, unsigned char letter) { return sum * 131 + letter; });
}

template <Threading Mode>
void on_segments(std::uint8_t tag, Segments segments) {
    if (!is_running()) return;
    const Bytes first = bytes_in(segments.front());
    const bool is_whole = segments.size() == 1 && first.size() >= sizeof(Envelope);
    if (tag == kEagerTag && (is_whole || (segments.size() == 2 && first.size() == sizeof(Envelope)))) {
        const Exclusive<Mode> exclusive;
        if (take_eager<Mode>(first.data(),
                             is_whole ? first.subspan(sizeof(Envelope)) : bytes_in(segments[1])))
            return;
    }
    std::array<Bytes, MCA_BTL_DES_MAX_SEGMENTS> pieces;
    std::ranges::transform(segments, pieces.begin(), bytes_in);
    take_message(tag, {pieces.data(), segments.size()});
}

void on_sent(mca_btl_base_module_t* /*btl*/, mca_btl_base_endpoint_t* /*endpoint*/,
             mca_btl_base_descriptor_t* descriptor, int status) noexcept {
    if (!is_running()) return;
    Parcel& parcel = *static_cast<Parcel*>(descriptor->des_cbdata);
    parcel.failed = status != OPAL_SUCCESS;
    const EngineCall call;
    engine().on_sent(parcel);
}

void on_got(mca_btl_base_module_t* btl, mca_btl_base_endpoint_t* /*endpoint*/, void* /*address*/,
            mca_btl_base_registration_handle_t* /*handle*/, void* handle, void* data, int status) noexcept {
    if (!is_running()) return;
    if (handle != nullptr)
        btl->btl_deregister_mem(btl, static_cast<mca_btl_base_registration_handle_t*>(handle));
    Fetch& fetch = *static_cast<Fetch*>(data);
    fetch.failed = status != OPAL_SUCCESS;
    const EngineCall call;
    engine().on_fetched(fetch);
}

// Null if the BTL has no room.
mca_btl_base_descriptor_t* describe(const mca_bml_base_btl_t& way, const Message& message) {
    mca_btl_base_module_t* const btl = way.btl;
    mca_btl_base_descriptor_t* descriptor = nullptr;
    if (std::size_t size = message.tail.size(); size == 0) {
        descriptor = btl->btl_alloc(btl, way.btl_endpoint, MCA_BTL_NO_ORDER, message.head.size(), kFlags);
    } else {
        opal_convertor_t convertor = state().btls.convertor_for(message.tail);
        descriptor = btl->btl_prepare_src(btl, way.btl_endpoint, &convertor, MCA_BTL_NO_ORDER,
                                          message.head.size(), &size, kFlags);
        if (descriptor != nullptr && size != message.tail.size())
            end_job("a BTL took less of a message than its max_send_size promises. Use --mca pml ob1");
    }
    if (descriptor != nullptr)
        std::memcpy(descriptor->des_segments[0].seg_addr.pval, message.head.data(), message.head.size());
    return descriptor;
}

}  // namespace

BtlRoute::BtlRoute(mca_bml_base_endpoint_t* endpoint) {
    has_failed = endpoint == nullptr;
    if (endpoint == nullptr) return;
    first_ = endpoint->btl_eager.bml_btls[0];
    all_.assign(endpoint->btl_send.bml_btls, endpoint->btl_send.bml_btls + endpoint->btl_send.arr_size);
    const mca_btl_base_module_t& btl = *first_.btl;
    most_piece_bytes = endpoint->btl_max_send_size;
    most_eager_bytes = std::min(btl.btl_eager_limit, most_piece_bytes);
    if (most_eager_bytes < sizeof(Envelope) + sizeof(matching::RequestHead)) {
        end_job(std::string("the eager limit or the max_send_size of the BTL ") +
                btl.btl_component->btl_version.mca_component_name + " leaves no room for a header. Raise it");
    }
    most_now_bytes = most_eager_bytes - sizeof(Envelope);
    if (btl.btl_sendi != nullptr) send_now = send_eager;
    target = this;
    // With several modules, the other end's keys may be those of one that this end's first is not paired
    // with.
    if ((first_.btl_flags & MCA_BTL_FLAGS_GET) != 0 && all_.size() == 1) most_fetch_bytes = btl.btl_get_limit;
    route = route_of(btl);
}

matching::Offer BtlRoute::offer(Bytes bytes) {
    mca_btl_base_module_t* const btl = first_.btl;
    if (most_fetch_bytes == 0) return {};
    if (btl->btl_register_mem == nullptr) return {bytes.size(), nullptr, {}};
    mca_btl_base_registration_handle_t* const handle =
        btl->btl_register_mem(btl, first_.btl_endpoint, const_cast<std::byte*>(bytes.data()), bytes.size(),
                              MCA_BTL_REG_FLAG_REMOTE_READ);
    if (handle == nullptr) return {};
    return {bytes.size(),
            handle,
            {reinterpret_cast<const std::byte*>(handle), btl->btl_registration_handle_size}};
}

void BtlRoute::withdraw(const matching::Offer& offer) {
    if (offer.registration == nullptr) return;
    first_.btl->btl_deregister_mem(first_.btl,
                                   static_cast<mca_btl_base_registration_handle_t*>(offer.registration));
}

bool BtlRoute::fetch(Fetch& fetch, const ServiceGuard* /*service*/) {
    mca_btl_base_module_t* const btl = first_.btl;
    mca_btl_base_registration_handle_t* local = nullptr;
    if (btl->btl_register_mem != nullptr) {
        if (fetch.key_bytes != btl->btl_registration_handle_size) return false;
        local = btl->btl_register_mem(btl, first_.btl_endpoint, fetch.local, fetch.length,
                                      MCA_BTL_REG_FLAG_LOCAL_WRITE | MCA_BTL_REG_FLAG_REMOTE_WRITE);
        if (local == nullptr) return false;
    }
    auto* const remote = reinterpret_cast<mca_btl_base_registration_handle_t*>(fetch.keys());
    if (btl->btl_get(btl, first_.btl_endpoint, fetch.local, fetch.remote, local, remote, fetch.length, 0,
                     MCA_BTL_NO_ORDER, on_got, local, &fetch) >= 0)
        return true;
    if (local != nullptr) btl->btl_deregister_mem(btl, local);
    return false;
}

// Threads may lose each other's counts, which only moves the limit.
bool BtlRoute::admit(std::size_t bytes) {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    const std::uint32_t polls = state().polls.load(kRelaxed);
    const std::size_t before = polls == polls_seen_.load(kRelaxed) ? unpolled_bytes_.load(kRelaxed) : 0;
    if (before > kMostUnpolledBytes) return false;
    polls_seen_.store(polls, kRelaxed);
    unpolled_bytes_.store(before + sizeof(matching::Held) + bytes, kRelaxed);
    return true;
}

[[gnu::always_inline]] inline bool BtlRoute::send_inline(const Message& message) const {
    opal_convertor_t convertor = state().btls.convertor_for(message.tail);
    return first_.btl->btl_sendi(first_.btl, first_.btl_endpoint, &convertor,
                                 const_cast<std::byte*>(message.head.data()), message.head.size(),
                                 message.tail.size(), MCA_BTL_NO_ORDER, kFlags, message.tag,
                                 nullptr) == OPAL_SUCCESS;
}

bool BtlRoute::send_eager(void* target, Envelope envelope, const std::byte* payload,
                          std::size_t size) noexcept {
    BtlRoute& self = *static_cast<BtlRoute*>(target);
    return self.admit(size) && self.send_inline({bytes_of(envelope), {payload, size}, kEagerTag});
}

// A stream's pieces always take descriptors, whose callbacks keep it from using up the BTL's memory.
BtlRoute::Posted BtlRoute::post(Parcel& parcel) {
    const Message& message = parcel.message;
    const bool is_piece = parcel.kind() == Kind::kData;
    const bool is_eager = !is_piece && parcel.send != 0;
    if (is_eager && !admit(message.size())) return Posted::kRefused;
    if (!is_piece && send_now != nullptr && message.size() <= most_eager_bytes && send_inline(message))
        return Posted::kSent;
    mca_bml_base_btl_t& way = is_piece ? all_[pieces_++ % all_.size()] : first_;
    mca_btl_base_descriptor_t* const descriptor = describe(way, message);
    if (descriptor == nullptr) return Posted::kRefused;
    descriptor->des_cbfunc = on_sent;
    descriptor->des_cbdata = &parcel;
    const int status = mca_bml_base_send(&way, descriptor, message.tag);
    if (status >= 0) return status == 1 ? Posted::kSent : Posted::kQueued;
    mca_bml_base_free(&way, descriptor);
    parcel.failed = status != OPAL_ERR_OUT_OF_RESOURCE && status != OPAL_ERR_TEMP_OUT_OF_RESOURCE;
    return parcel.failed ? Posted::kSent : Posted::kRefused;
}

bool BtlRoute::send(Parcel& parcel, const ServiceGuard* /*service*/) {
    const Posted posted = post(parcel);
    if (posted == Posted::kRefused) state().btls.put_off(parcel);
    return posted == Posted::kSent;
}

BtlTraffic::BtlTraffic() {
    static constexpr std::byte kAnyByte{};
    OBJ_CONSTRUCT(&contiguous_, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &ompi_mpi_byte.dt.super, 1, &kAnyByte,
                                             0, &contiguous_);
}

int BtlTraffic::listen(Threading threading) {
    const auto callback = threading == Threading::kSingle ? on_btl_message<on_segments<Threading::kSingle>>
                                                          : on_btl_message<on_segments<Threading::kMultiple>>;
    int status = OMPI_SUCCESS;
    for (std::uint8_t tag = matching::kFirstTag; tag <= matching::kLastTag && status == OMPI_SUCCESS; ++tag)
        status = mca_bml.bml_register(tag, callback, nullptr);
    return status;
}

void BtlTraffic::put_off(Parcel& parcel) {
    const std::lock_guard lock(mutex_);
    put_off_.push_back(&parcel);
    has_put_off_ = true;
}

// A route that refuses one parcel is spared the others, unless they are interleaved with another route's.
void BtlTraffic::retry() {
    Fifo<Parcel> due;
    Fifo<Parcel> refused;
    {
        const std::lock_guard lock(mutex_);
        due.prepend(put_off_);
        has_put_off_ = false;
    }
    for (const matching::Link* full = nullptr; !due.empty();) {
        Parcel& parcel = *due.pop_front();
        auto& route = static_cast<BtlRoute&>(*parcel.link);
        const auto posted = route.has_failed ? BtlRoute::Posted::kSent
                            : &route == full ? BtlRoute::Posted::kRefused
                                             : route.post(parcel);
        if (posted == BtlRoute::Posted::kSent) engine().on_sent(parcel);
        if (posted != BtlRoute::Posted::kRefused) continue;
        full = &route;
        refused.push_back(&parcel);
    }
    if (refused.empty()) return;
    const std::lock_guard lock(mutex_);
    put_off_.prepend(refused);
    has_put_off_ = true;
}

}  // namespace btl_rdma::pml
