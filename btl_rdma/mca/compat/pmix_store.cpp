#include "btl_rdma/mca/compat/pmix_store.hpp"

#include <string>

#include "btl_rdma/mca/compat/open_mpi.hpp"

namespace btl_rdma {
namespace {

using Value = std::optional<std::vector<std::uint8_t>>;

Value copy_of(const void* bytes, std::size_t size) {
    const auto* first = static_cast<const std::uint8_t*>(bytes);
    return first != nullptr ? Value(std::in_place, first, first + size) : std::nullopt;
}

#if BTL_RDMA_OMPI_SERIES == 4
using PmixValue = opal_value_t;
using PmixName = opal_process_name_t;

PmixName name_of(PeerName rank) { return {rank.job, rank.rank}; }

Value content_of(const PmixValue* value) {
    const bool has_bytes = value != nullptr && value->type == OPAL_BYTE_OBJECT;
    return has_bytes ? copy_of(value->data.bo.bytes, value->data.bo.size) : std::nullopt;
}

Value get(PeerName owner, const char* key) {
    const PmixName name = name_of(owner);
    PmixValue* value = nullptr;
    if (opal_pmix.get(&name, key, nullptr, &value) != OPAL_SUCCESS || value == nullptr) return std::nullopt;
    Value bytes = content_of(value);
    OBJ_RELEASE(value);
    return bytes;
}

bool get_later(const PmixName& owner, const char* key, opal_pmix_value_cbfunc_t on_answer, void* context) {
    return opal_pmix.get_nb != nullptr &&
           opal_pmix.get_nb(&owner, key, nullptr, on_answer, context) == OPAL_SUCCESS;
}
#else
using PmixValue = pmix_value_t;
using PmixName = pmix_proc_t;

PmixName name_of(PeerName rank) {
    const opal_process_name_t process{rank.job, rank.rank};
    PmixName name{};
    OPAL_PMIX_CONVERT_NAME(&name, &process);
    return name;
}

Value content_of(const PmixValue* value) {
    const bool has_bytes = value != nullptr && value->type == PMIX_BYTE_OBJECT;
    return has_bytes ? copy_of(value->data.bo.bytes, value->data.bo.size) : std::nullopt;
}

Value get_with(PeerName owner, const char* key, const char* directive, const void* setting,
               pmix_data_type_t type) {
    const PmixName name = name_of(owner);
    pmix_info_t info{};
    PMIx_Info_load(&info, directive, setting, type);
    PmixValue* value = nullptr;
    if (PMIx_Get(&name, key, &info, 1, &value) != PMIX_SUCCESS || value == nullptr) return std::nullopt;
    Value bytes = content_of(value);
    PMIX_VALUE_RELEASE(value);
    return bytes;
}

// This launcher would wait for ever for a key that is never put, as by a rank that does not run the plugin. A
// refresh fetches what the rank has put and waits for nothing more, but it always goes to the rank's host.
Value get(PeerName owner, const char* key) {
    constexpr bool kYes = true;
    constexpr int kSecondsForOtherJob = 30;
    if (owner.job != OPAL_PROC_MY_NAME.jobid)
        return get_with(owner, key, PMIX_TIMEOUT, &kSecondsForOtherJob, PMIX_INT);
    Value nearby = get_with(owner, key, PMIX_IMMEDIATE, &kYes, PMIX_BOOL);
    return nearby ? nearby : get_with(owner, key, PMIX_GET_REFRESH_CACHE, &kYes, PMIX_BOOL);
}

bool get_later(const PmixName& owner, const char* key, pmix_value_cbfunc_t on_answer, void* context) {
    return PMIx_Get_nb(&owner, key, nullptr, 0, on_answer, context) == PMIX_SUCCESS;
}
#endif

// PMIx reads the owner and the key until it has answered.
struct Question {
    PmixName owner;
    std::string key;
    std::shared_ptr<PmixAnswer> answer;
};

// Both series have 0 for success.
void on_answer(int status, PmixValue* value, void* context) {
    const std::unique_ptr<Question> question(static_cast<Question*>(context));
    if (status == 0) question->answer->value = content_of(value);
    question->answer->has_come = true;
}

}  // namespace

bool put_value(const char* key, std::span<const std::uint8_t> value) {
    // Open MPI's macro wants to be given what it could change.
    std::string name = key;
    std::vector<std::uint8_t> bytes(value.begin(), value.end());
    int status = OPAL_SUCCESS;
#if BTL_RDMA_OMPI_SERIES == 4
    OPAL_MODEX_SEND_STRING(status, OPAL_PMIX_GLOBAL, name.data(), bytes.data(), bytes.size());
#else
    OPAL_MODEX_SEND_STRING(status, PMIX_GLOBAL, name.data(), bytes.data(), bytes.size());
#endif
    return status == OPAL_SUCCESS;
}

bool commit_values() {
#if BTL_RDMA_OMPI_SERIES == 4
    return opal_pmix.commit != nullptr && opal_pmix.commit() == OPAL_SUCCESS;
#else
    return PMIx_Commit() == PMIX_SUCCESS;
#endif
}

Value fetch_value(PeerName owner, const char* key) { return get(owner, key); }

std::shared_ptr<const PmixAnswer> ask_for_value(PeerName owner, const char* key) {
    auto answer = std::make_shared<PmixAnswer>();
    auto* question = new Question{name_of(owner), key, answer};
    if (!get_later(question->owner, question->key.c_str(), on_answer, question))
        on_answer(OPAL_ERROR, nullptr, question);
    return answer;
}

}  // namespace btl_rdma
