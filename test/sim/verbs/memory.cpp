// Protection domains, memory regions and address handles.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/sim/core/pinning.hpp"
#include "test/sim/verbs/handles.hpp"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace btl_rdma::sim {
namespace {

// Faults the pages in, as pinning does, which also shows whether they are there and writable.
bool can_pin(uint64_t start, uint64_t bytes, bool writable) {
    static const bool can_populate = syscall(SYS_madvise, 0, 0, MADV_POPULATE_READ) == 0;
    if (!can_populate) return syscall(SYS_msync, start, bytes, MS_ASYNC) == 0;
    return syscall(SYS_madvise, start, bytes, writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

int check_access(unsigned access) {
    constexpr unsigned kNeedsLocalWrite = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
    constexpr unsigned kKnown = kNeedsLocalWrite | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;
    if (access & ~kKnown) return EOPNOTSUPP;
    if ((access & kNeedsLocalWrite) && !(access & IBV_ACCESS_LOCAL_WRITE)) {
        return broken(Rule::kRegistrationAccess, "remote write and remote atomic need local write");
    }
    return 0;
}

uint32_t next_key_number(Device& device) {
    do {
        device.last_key = device.last_key % 0xffffff + 1;
    } while (find_object(Kind::kMr, device.id, device.last_key));
    return device.last_key;
}

}  // namespace

int check_address(const Device& device, const ibv_ah_attr& address) {
    const Port* port = port_of(device, address.port_num);
    const int index = address.grh.sgid_index;
    if (!port) return broken(Rule::kAttributeValue, "%s has no port %d", device.name, address.port_num);
    if (address.sl > 15) return broken(Rule::kAttributeValue, "service level %d", address.sl);
    if (device.link == Link::kRoce && !address.is_global) {
        return broken(Rule::kAttributeValue, "an address on RoCE needs a global route header");
    }
    if (requires_grh(*port) && !address.is_global) {
        return broken(Rule::kAttributeValue, "%s:%d requires a global route header", device.name,
                      port->number);
    }
    if (address.is_global && (index >= kGidTableLength || !port->gids[index].valid)) {
        if (port->tables_changed) return EINVAL;
        return broken(Rule::kAttributeValue, "%s has no GID at index %d", device.name, index);
    }
    return 0;
}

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
    const uint64_t page = getpagesize();
    const auto start = reinterpret_cast<uint64_t>(address);
    const uint64_t pinned = (start % page + length + page - 1) / page * page;
    if (const int error = check_access(access)) return refuse(error);
    if (length == 0 || start + length < start || iova % page != start % page) return refuse(EINVAL);
    if (pinned > memlock_limit()) return refuse(ENOMEM);
    if (!can_pin(start - start % page, pinned, access & IBV_ACCESS_LOCAL_WRITE)) return refuse(EFAULT);
    return create_on<ibv_mr, MrHandle>(pd->context, [&](MrHandle& handle) {
        if (should_fail(Call::kRegMr) || !can_pin_more(pinned)) return ENOMEM;
        Device& device = device_of(pd->context);
        Mr& mr = *(handle.shared = make<Mr>());
        enroll(mr, Kind::kMr, this_process(), device.id, next_key_number(device));
        mr.pd = &shared(pd);
        ++mr.pd->users;
        mr.address = start;
        mr.iova = iova;
        mr.length = length;
        set_pinned(mr, pinned);
        mr.access = access;
        ++device.counts.registrations;
        device.counts.registered_bytes += length;
        ++this_process().counts.registrations;
        handle.visible = {pd->context,          pd, address, length, mr.number, local_key(mr.number),
                          remote_key(mr.number)};
        return 0;
    });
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
