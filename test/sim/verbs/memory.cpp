// Protection domains, memory regions and address handles.
#include "test/sim/core/creation.hpp"
#include "test/sim/core/gpu_memory.hpp"
#include "test/sim/core/transitions.hpp"
#include "test/sim/host/host.hpp"
#include "test/sim/verbs/handles.hpp"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace btl_rdma::sim {
namespace {

ibv_mr* create_mr(ibv_pd* pd, void* address, const Region& region) {
    return create_on<ibv_mr, MrHandle>(pd->context, [&](MrHandle& handle) {
        if (const int error = make_mr(device_of(pd->context), shared(pd), region, handle.shared))
            return error;
        const Mr& mr = *handle.shared;
        handle.visible = {pd->context,          pd, address, region.length, mr.number, local_key(mr.number),
                          remote_key(mr.number)};
        return 0;
    });
}

}  // namespace

// The stand-in library has no device files.
int run_verbs_method(int /*fd*/, void* /*argument*/) { return ENOTTY; }

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    return create_on<ibv_pd, PdHandle>(context, [&](PdHandle& handle) {
        if (should_fail(Call::kAllocPd)) return ENOMEM;
        handle.shared = &make_object<Object>(Kind::kPd, &handle);
        handle.visible.context = context;
        ++shared(context).users;
        return 0;
    });
}

int ibv_dealloc_pd(ibv_pd* pd) {
    if (handle_of(pd).parent_domain) {
        {
            const Guard guard;
            --shared(pd).users;
        }
        delete &handle_of(pd);
        return 0;
    }
    ibv_context* context = pd->context;
    if (const int error = destroy_shared(shared(pd))) return report(error);
    delete &handle_of(pd);
    const Guard guard;
    --shared(context).users;
    return report(result_of_destroying(device_of(context)));
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
    Region region{reinterpret_cast<uint64_t>(address), length, iova, access};
    if (const int error = fault_in(region)) return refuse(error);
    return create_mr(pd, address, region);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access) {
    Region region{offset, length, iova, static_cast<unsigned>(access)};
    if (const int error = attach_dma_buf(fd, region)) return refuse(error);
    return create_mr(pd, nullptr, region);
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) {
    return ibv_reg_mr_iova2(pd, address, length, iova, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
    return ibv_reg_mr_iova2(pd, address, length, reinterpret_cast<uint64_t>(address), access);
}

int ibv_dereg_mr(ibv_mr* mr) { return destroy(mr); }

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* address) {
    const Device& device = device_of(pd->context);
    if (device.link == Link::kIwarp) return refuse(EOPNOTSUPP);
    return create_on<ibv_ah, AhHandle>(pd->context, [&](AhHandle& handle) {
        if (const int error = check_address(device, *address)) return error;
        handle.shared = &make_object<Object>(Kind::kAh, &handle);
        handle.visible = {pd->context, pd, handle.shared->number};
        handle.port = destination(*port_of(device, address->port_num), *address);
        handle.global = address->is_global;
        return 0;
    });
}

int ibv_destroy_ah(ibv_ah* ah) { return destroy(ah); }

}  // extern "C"
}  // namespace btl_rdma::sim
