// The headers of Open MPI's MPI layer, which of the BTL only mpi_events.cpp uses, and the differences between
// its series.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "btl_rdma/matching/context.hpp"
#include "btl_rdma/mca/compat/open_mpi.hpp"

// Inline functions in these headers pass a void* for a void**, which only C allows.
#if BTL_RDMA_OMPI_SERIES == 4
#undef OPAL_ATOMIC_COMPARE_EXCHANGE_STRONG_PTR
#define OPAL_ATOMIC_COMPARE_EXCHANGE_STRONG_PTR(place, expected, value) \
    opal_thread_compare_exchange_strong_ptr((volatile intptr_t*)(place), expected, value)
#else
extern "C" {
#include "opal/class/opal_hash_table.h"
}
#define opal_hash_table_get_value_ptr(table, key, size, value) \
    opal_hash_table_get_value_ptr(table, key, size, (void**)(value))
#endif
#if BTL_RDMA_OMPI_SERIES >= 6
// The same for a void* that is passed for a typed pointer. Only functions that the PML never calls do that.
std::intptr_t opal_count_array_create(const auto* data);
std::intptr_t opal_count_array_create_c(const auto* data);
std::intptr_t opal_disp_array_create(const auto* data);
std::intptr_t opal_disp_array_create_c(const auto* data);
#endif

extern "C" {
#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/bml/base/base.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "ompi/mca/pml/base/pml_base_request.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/message/message.h"
#include "ompi/runtime/mpiruntime.h"
#if BTL_RDMA_OMPI_SERIES != 4
#include "opal/mca/accelerator/accelerator.h"
#endif
}

#if BTL_RDMA_OMPI_SERIES != 4 && OPAL_ENABLE_FT_MPI
#define BTL_RDMA_HAS_FAULT_TOLERANCE 1
#else
#define BTL_RDMA_HAS_FAULT_TOLERANCE 0
#endif

#if BTL_RDMA_OMPI_SERIES == 4
#define BTL_RDMA_PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#else
#define BTL_RDMA_PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#endif

namespace btl_rdma::pml {

static_assert(MPI_ANY_SOURCE == matching::kAny && MPI_ANY_TAG == matching::kAny);
static_assert(matching::kFirstTag > MCA_BTL_TAG_PML && matching::kLastTag < MCA_BTL_TAG_USR);

#if BTL_RDMA_HAS_FAULT_TOLERANCE
inline bool tolerates_faults() { return ompi_ftmpi_enabled; }
inline bool is_dead(const ompi_proc_t& process) { return !process.proc_active; }
inline std::uint32_t epoch_of(const ompi_communicator_t& comm) {
    return tolerates_faults() ? comm.c_epoch : 0;
}
inline int error_for_failed_peer() { return tolerates_faults() ? MPI_ERR_PROC_FAILED : MPI_ERR_OTHER; }
inline int error_for_refusal(ompi_communicator_t& comm) {
    return ompi_comm_is_revoked(&comm) || !ompi_comm_coll_revoked(&comm) ? MPI_ERR_REVOKED
                                                                         : MPI_ERR_PROC_FAILED;
}
inline bool is_revoked_for(ompi_communicator_t& comm, int tag) {
    return (ompi_comm_is_revoked(&comm) && !ompi_request_tag_is_ft(tag)) ||
           (ompi_comm_coll_revoked(&comm) && ompi_request_tag_is_collective(tag));
}
// True if the request has an error now, and is not to be waited for.
inline bool has_failed(ompi_request_t& request) { return ompi_request_is_failed(&request); }
#else
inline bool tolerates_faults() { return false; }
inline bool is_dead(const ompi_proc_t& /*process*/) { return false; }
inline std::uint32_t epoch_of(const ompi_communicator_t& /*comm*/) { return 0; }
inline int error_for_failed_peer() { return MPI_ERR_OTHER; }
inline int error_for_refusal(ompi_communicator_t& /*comm*/) { return MPI_ERR_OTHER; }
inline bool is_revoked_for(ompi_communicator_t& /*comm*/, int /*tag*/) { return false; }
inline bool has_failed(ompi_request_t& /*request*/) { return false; }
#endif

// Space in the buffer for buffered sends. Since 6.0 a communicator or a session can have its own.
#if BTL_RDMA_OMPI_SERIES >= 6
inline void* take_attached(ompi_communicator_t& comm, std::size_t size) {
    return mca_pml_base_bsend_request_alloc_buf(&comm, size);
}
inline void give_back_attached(ompi_communicator_t& comm, void* block) {
    mca_pml_base_bsend_request_free(&comm, block);
}
#else
inline void* take_attached(ompi_communicator_t& /*comm*/, std::size_t size) {
    return mca_pml_base_bsend_request_alloc_buf(size);
}
inline void give_back_attached(ompi_communicator_t& /*comm*/, void* block) {
    mca_pml_base_bsend_request_free(block);
}
#endif

using Segments = std::span<const mca_btl_base_segment_t>;

#if BTL_RDMA_OMPI_SERIES == 4
inline std::uint32_t index_of(const ompi_communicator_t& comm) { return comm.c_contextid; }
inline std::optional<matching::ContextName> name_of(const ompi_communicator_t& /*comm*/) { return {}; }
constexpr int kSessionsFlag = 0;
inline bool has_session_with_threads() { return false; }
constexpr int kGpuIpcErrorFlag = MCA_BTL_ERROR_FLAGS_ADD_CUDA_IPC;

// Only a convertor can tell a GPU's buffer, and it can copy one only on the program's threads.
constexpr bool kOnlyConvertorKnowsGpu = OPAL_CUDA_SUPPORT != 0;
inline bool may_be_gpu_memory(const void* /*address*/) { return kOnlyConvertorKnowsGpu; }

template <void (*Receive)(std::uint8_t, Segments)>
void on_btl_message(mca_btl_base_module_t* /*btl*/, mca_btl_base_tag_t tag,
                    mca_btl_base_descriptor_t* descriptor, void* /*data*/) noexcept {
    Receive(tag, {descriptor->des_segments, descriptor->des_segment_count});
}
#else
inline std::uint32_t index_of(const ompi_communicator_t& comm) { return comm.c_index; }
// A communicator that is made from a group has another index at each rank.
inline std::optional<matching::ContextName> name_of(const ompi_communicator_t& comm) {
    if (OMPI_COMM_IS_GLOBAL_INDEX(&comm)) return std::nullopt;
    return matching::ContextName{comm.c_contextid.cid_base, comm.c_contextid.cid_sub.u64};
}
constexpr int kSessionsFlag = MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID;
// Open MPI tells a PML only of the thread level that MPI_Init_thread has asked for.
inline bool has_session_with_threads() { return opal_using_threads(); }
constexpr int kGpuIpcErrorFlag = MCA_BTL_ERROR_FLAGS_ADD_ACCELERATOR_IPC;

constexpr bool kOnlyConvertorKnowsGpu = false;
// Asking also gives a thread that is new to the GPU's runtime the context of that memory.
inline bool may_be_gpu_memory(const void* address) {
    int device = 0;
    std::uint64_t flags = 0;
    return opal_accelerator.check_addr(address, &device, &flags) != 0;
}

template <void (*Receive)(std::uint8_t, Segments)>
void on_btl_message(mca_btl_base_module_t* /*btl*/,
                    const mca_btl_base_receive_descriptor_t* descriptor) noexcept {
    Receive(descriptor->tag, {descriptor->des_segments, descriptor->des_segment_count});
}
#endif

}  // namespace btl_rdma::pml
