#include "btl_rdma/verbs/mlx5/provider.hpp"

#include <dlfcn.h>

#include <bit>
#include <cstdlib>
#include <string_view>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/verbs/mlx5/doorbell.hpp"
#include "btl_rdma_config.h"

#if BTL_RDMA_HAVE_MLX5DV
#include <infiniband/mlx5dv.h>
#endif

namespace btl_rdma::mlx5 {

#if BTL_RDMA_HAVE_MLX5DV
namespace {

struct Functions {
    decltype(&mlx5dv_is_supported) is_supported = nullptr;
    decltype(&mlx5dv_init_obj) init_obj = nullptr;
};

// Only the copy that libibverbs has loaded knows its devices. That happens before any device is opened.
const Functions& functions() {
    static const Functions found = [] {
        void* const library = dlopen("libmlx5.so.1", RTLD_NOW | RTLD_NOLOAD);
        if (library == nullptr) return Functions{};
        return Functions{
            reinterpret_cast<decltype(&mlx5dv_is_supported)>(dlsym(library, "mlx5dv_is_supported")),
            // An older version of this symbol fills in other structures.
            reinterpret_cast<decltype(&mlx5dv_init_obj)>(dlvsym(library, "mlx5dv_init_obj", "MLX5_1.2"))};
    }();
    return found;
}

void expose(mlx5dv_obj& object, mlx5dv_obj_type type) {
    const auto init_obj = functions().init_obj;
    check(init_obj != nullptr ? init_obj(&object, type) : ENOSYS, "asking libmlx5 for a queue's layout");
}

// Sites set this where BlueFlame does not work, and libmlx5 does not always pass it on.
bool is_blue_flame_off() {
    const char* const setting = std::getenv("MLX5_SHUT_UP_BF");
    return setting != nullptr && std::string_view(setting) != "0";
}

void expect_known(bool is_known, const std::string& part) {
    if (!is_known) throw Error("libmlx5 has laid out the " + part + " in an unknown way");
}

}  // namespace

bool can_drive(ibv_context* context) {
    return kKnowsBarriers && functions().is_supported != nullptr && functions().init_obj != nullptr &&
           functions().is_supported(context->device);
}

QpLayout layout_of(ibv_qp* queue_pair) {
    mlx5dv_qp found{};
    mlx5dv_obj object{};
    object.qp = {queue_pair, &found};
    expose(object, MLX5DV_OBJ_QP);
    expect_known(found.sq.stride == kBlockBytes, "send queue");
    const std::uint32_t half = is_blue_flame_off() ? 0 : found.bf.size;
    expect_known(
        half == 0 || (std::has_single_bit(half) &&
                      reinterpret_cast<std::uintptr_t>(found.bf.reg) % (std::uintptr_t{2} * half) == 0),
        "BlueFlame register");
    expect_known(found.rq.wqe_cnt == 0 || found.rq.stride == sizeof(DataSegment), "receive queue");
    return {reinterpret_cast<QpRecord*>(found.dbrec),
            static_cast<std::byte*>(found.sq.buf),
            found.sq.wqe_cnt,
            static_cast<DataSegment*>(found.rq.buf),
            found.rq.wqe_cnt,
            static_cast<std::byte*>(found.bf.reg),
            half};
}

SrqLayout layout_of(ibv_srq* queue) {
    mlx5dv_srq found{};
    mlx5dv_obj object{};
    object.srq = {queue, &found};
    expose(object, MLX5DV_OBJ_SRQ);
    expect_known(found.stride == sizeof(SrqWqe), "shared receive queue");
    return {found.dbrec, static_cast<SrqWqe*>(found.buf), found.head, found.tail};
}

CqLayout layout_of(ibv_cq* queue) {
    mlx5dv_cq found{};
    mlx5dv_obj object{};
    object.cq = {queue, &found};
    expose(object, MLX5DV_OBJ_CQ);
    expect_known(found.cqe_size == sizeof(Cqe) || found.cqe_size == 2 * sizeof(Cqe), "completion queue");
    return {reinterpret_cast<CqRecord*>(found.dbrec),
            static_cast<std::byte*>(found.buf),
            found.cqe_cnt,
            found.cqe_size,
            static_cast<std::byte*>(found.cq_uar),
            found.cqn};
}

#else

constexpr const char* kNotBuilt = "the plugin was built without mlx5dv.h";

bool can_drive(ibv_context* /*context*/) { return false; }
QpLayout layout_of(ibv_qp* /*queue_pair*/) { throw Error(kNotBuilt); }
SrqLayout layout_of(ibv_srq* /*queue*/) { throw Error(kNotBuilt); }
CqLayout layout_of(ibv_cq* /*queue*/) { throw Error(kNotBuilt); }

#endif

}  // namespace btl_rdma::mlx5
