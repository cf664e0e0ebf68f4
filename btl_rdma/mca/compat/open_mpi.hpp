// Open MPI's headers, made fit for C++, and the differences between its series.
#pragma once

#include <array>
#include <cstdint>

#include "btl_rdma/transport/wire/bytes.hpp"
#include "btl_rdma_config.h"

// Some headers declare no C linkage and one of 5.0 opens it twice, so all get it from here.
extern "C" {
#include "opal_config.h"
#undef BEGIN_C_DECLS
#undef END_C_DECLS
#define BEGIN_C_DECLS
#define END_C_DECLS
// C++ has other names for these parts of C11. The compiler's own atomics work on the same layout.
#define _Static_assert static_assert  // NOLINT(bugprone-reserved-identifier)
#define _Alignof alignof              // NOLINT(bugprone-reserved-identifier)
#if BTL_RDMA_OMPI_SERIES == 4
// On aarch64 4.1 prefers its own assembly code, which it hides from C++.
#undef OPAL_ASSEMBLY_BUILTIN
#define OPAL_ASSEMBLY_BUILTIN OPAL_BUILTIN_GCC
#elif OPAL_USE_C11_ATOMICS
#undef OPAL_USE_C11_ATOMICS
#undef OPAL_USE_GCC_BUILTIN_ATOMICS
#define OPAL_USE_C11_ATOMICS 0
#define OPAL_USE_GCC_BUILTIN_ATOMICS 1
#endif

#include "opal/mca/base/mca_base_pvar.h"
#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/btl.h"
#include "opal/runtime/opal.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/proc.h"
#if BTL_RDMA_OMPI_SERIES == 4
#include "opal/mca/pmix/pmix.h"
#else
#include "opal/mca/pmix/pmix-internal.h"
#endif
}

namespace btl_rdma {

#if BTL_RDMA_OMPI_SERIES == 4
constexpr std::uint32_t kRemoteCompletionFlag = 0;
constexpr std::uint32_t kGpuWindowFlag = 0;
constexpr std::uint32_t kGpuMessageFlag = 0;
constexpr std::uint32_t kDeviceMemoryFlags = CONVERTOR_CUDA | CONVERTOR_CUDA_UNIFIED;
#else
constexpr std::uint32_t kRemoteCompletionFlag = MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;
// With this, osc/rdma accepts windows in GPU memory, and ob1 writes from it into a host's buffer.
constexpr std::uint32_t kGpuWindowFlag = MCA_BTL_FLAGS_ACCELERATOR_PUT;
// With this, ob1 offers a message in GPU memory for its receiver to read.
constexpr std::uint32_t kGpuMessageFlag = MCA_BTL_FLAGS_ACCELERATOR_GET;
constexpr std::uint32_t kDeviceMemoryFlags = CONVERTOR_ACCELERATOR | CONVERTOR_ACCELERATOR_UNIFIED;
#endif

// The least `btl_base_verbose` at which the plugin explains its choices.
constexpr int kExplainLevel = 10;

inline Bytes bytes_in(const mca_btl_base_segment_t& segment) {
    return {static_cast<const std::byte*>(segment.seg_addr.pval), static_cast<std::size_t>(segment.seg_len)};
}

// ob1 of 5.0 answers the first message on a session's communicator with a bare id. Its receiver then writes
// into a match header that is not there, where the next message may be.
constexpr std::size_t kOverrunMessageBytes = 32;
constexpr bool is_overrun_by_receiver(std::uint8_t tag, std::size_t size) {
    constexpr std::uint8_t kCommunicatorIdTag = MCA_BTL_TAG_PML + 10;
    return BTL_RDMA_OMPI_SERIES == 5 && tag == kCommunicatorIdTag && size <= kOverrunMessageBytes;
}

// ob1 takes the length of an eager message from its first segment alone, and would miss that it is truncated.
constexpr bool needs_one_segment(std::uint8_t tag) { return tag == MCA_BTL_TAG_PML + 1; }

// Messages are delivered one at a time, so what seldom changes in their descriptor is filled in once.
class RecvDescriptor {
  public:
    RecvDescriptor() noexcept {
        descriptor_.des_segments = segments_.data();
        set_segment_count(1);
    }

    void set_segment_count(std::size_t count) { descriptor_.des_segment_count = count; }
    [[gnu::always_inline]] void set_segment(std::size_t index, const void* bytes, std::size_t size) {
        segments_[index].seg_addr.pval = const_cast<void*>(bytes);
        segments_[index].seg_len = size;
    }
    [[gnu::always_inline]] void hand_to(const mca_btl_active_message_callback_t& callback,
                                        mca_btl_base_module_t* module,
                                        [[maybe_unused]] mca_btl_base_endpoint_t* endpoint,
                                        mca_btl_base_tag_t tag) {
#if BTL_RDMA_OMPI_SERIES == 4
        callback.cbfunc(module, tag, &descriptor_, callback.cbdata);
#else
        descriptor_.endpoint = endpoint;
        descriptor_.tag = tag;
        descriptor_.cbdata = callback.cbdata;
        callback.cbfunc(module, &descriptor_);
#endif
    }

  private:
    std::array<mca_btl_base_segment_t, MCA_BTL_DES_MAX_SEGMENTS> segments_{};
#if BTL_RDMA_OMPI_SERIES == 4
    mca_btl_base_descriptor_t descriptor_{};
#else
    mca_btl_base_receive_descriptor_t descriptor_{};
#endif
};

}  // namespace btl_rdma
