// Open MPI's headers, made fit for C++, and the differences between its series.
#pragma once

#include <cstdint>

#include "btl_rdma_config.h"

// Some headers declare no C linkage and one of 5.0 opens it twice, so all get it from here.
extern "C" {
#include "opal_config.h"
#undef BEGIN_C_DECLS
#undef END_C_DECLS
#define BEGIN_C_DECLS
#define END_C_DECLS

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
constexpr const char* kOpenMpiSeries = "4.1";
constexpr std::uint32_t kRemoteCompletionFlag = 0;
constexpr std::uint32_t kDeviceMemoryFlags = CONVERTOR_CUDA | CONVERTOR_CUDA_UNIFIED;
#else
constexpr const char* kOpenMpiSeries = "5.0";
constexpr std::uint32_t kRemoteCompletionFlag = MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;
constexpr std::uint32_t kDeviceMemoryFlags = CONVERTOR_ACCELERATOR | CONVERTOR_ACCELERATOR_UNIFIED;
#endif

[[gnu::always_inline]] inline void run_receive_callback(const mca_btl_active_message_callback_t& callback,
                                                        mca_btl_base_module_t* module,
                                                        [[maybe_unused]] mca_btl_base_endpoint_t* endpoint,
                                                        mca_btl_base_tag_t tag,
                                                        mca_btl_base_segment_t& segment) {
#if BTL_RDMA_OMPI_SERIES == 4
    mca_btl_base_descriptor_t descriptor;  // receivers look at nothing but the segments
    descriptor.des_segments = &segment;
    descriptor.des_segment_count = 1;
    callback.cbfunc(module, tag, &descriptor, callback.cbdata);
#else
    const mca_btl_base_receive_descriptor_t descriptor{endpoint, &segment, 1, tag, callback.cbdata};
    callback.cbfunc(module, &descriptor);
#endif
}

}  // namespace btl_rdma
