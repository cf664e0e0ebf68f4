#include "btl_rdma/mca/compat/pmix_store.hpp"

#include <string>

#include "btl_rdma/mca/compat/open_mpi.hpp"

namespace btl_rdma {
namespace {

// PMIx reads the arguments of a question until it has answered.
struct Question {
    std::shared_ptr<PmixAnswer> answer;
    std::string key;
#if BTL_RDMA_OMPI_SERIES != 4
    pmix_proc_t owner{};
#endif
};

void settle(void* context, const void* bytes, std::size_t size) {
    const std::unique_ptr<Question> question(static_cast<Question*>(context));
    const auto* first = static_cast<const std::uint8_t*>(bytes);
    if (first != nullptr) question->answer->value.emplace(first, first + size);
    question->answer->has_come = true;
}

#if BTL_RDMA_OMPI_SERIES == 4
void on_answer(int status, opal_value_t* value, void* context) {
    const bool is_found = status == OPAL_SUCCESS && value != nullptr && value->type == OPAL_BYTE_OBJECT;
    is_found ? settle(context, value->data.bo.bytes, value->data.bo.size) : settle(context, nullptr, 0);
}

bool ask(const opal_process_name_t& owner, Question& question) {
    return opal_pmix.get_nb != nullptr &&
           opal_pmix.get_nb(&owner, question.key.c_str(), nullptr, on_answer, &question) == OPAL_SUCCESS;
}
#else
void on_answer(pmix_status_t status, pmix_value_t* value, void* context) {
    const bool is_found = status == PMIX_SUCCESS && value != nullptr && value->type == PMIX_BYTE_OBJECT;
    is_found ? settle(context, value->data.bo.bytes, value->data.bo.size) : settle(context, nullptr, 0);
}

bool ask(const opal_process_name_t& owner, Question& question) {
    OPAL_PMIX_CONVERT_NAME(&question.owner, &owner);
    return PMIx_Get_nb(&question.owner, question.key.c_str(), nullptr, 0, on_answer, &question) ==
           PMIX_SUCCESS;
}
#endif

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

std::shared_ptr<const PmixAnswer> ask_for_value(PeerName owner, const char* key) {
    auto answer = std::make_shared<PmixAnswer>();
    auto* question = new Question{answer, key};
    if (!ask({owner.job, owner.rank}, *question)) settle(question, nullptr, 0);
    return answer;
}

}  // namespace btl_rdma
