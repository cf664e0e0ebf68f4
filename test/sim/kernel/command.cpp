#include "test/sim/kernel/command.hpp"

namespace btl_rdma::sim {
namespace {

struct Handler {
    uint32_t number;
    int (*run)(const Command&);
    bool destroys = false;
};

// An extended command has the number of its plain form.
constexpr Handler kHandlers[] = {
    {IB_USER_VERBS_CMD_GET_CONTEXT, get_context},
    {IB_USER_VERBS_CMD_QUERY_DEVICE, query_device},
    {IB_USER_VERBS_CMD_QUERY_PORT, query_port},
    {IB_USER_VERBS_CMD_ALLOC_PD, allocate_pd},
    {IB_USER_VERBS_CMD_DEALLOC_PD, deallocate_pd, true},
    {IB_USER_VERBS_CMD_REG_MR, register_mr},
    {IB_USER_VERBS_CMD_DEREG_MR, deregister_mr, true},
    {IB_USER_VERBS_CMD_CREATE_AH, create_ah},
    {IB_USER_VERBS_CMD_DESTROY_AH, destroy_ah, true},
    {IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, create_channel},
    {IB_USER_VERBS_CMD_CREATE_CQ, create_cq},
    {IB_USER_VERBS_CMD_DESTROY_CQ, destroy_cq, true},
    {IB_USER_VERBS_CMD_CREATE_SRQ, create_srq},
    {IB_USER_VERBS_CMD_MODIFY_SRQ, modify_srq},
    {IB_USER_VERBS_CMD_QUERY_SRQ, query_srq},
    {IB_USER_VERBS_CMD_DESTROY_SRQ, destroy_srq, true},
    {IB_USER_VERBS_CMD_CREATE_QP, create_qp},
    {IB_USER_VERBS_CMD_MODIFY_QP, modify_qp},
    {IB_USER_VERBS_CMD_QUERY_QP, query_qp},
    {IB_USER_VERBS_CMD_DESTROY_QP, destroy_qp, true},
};

}  // namespace

Command::Command(DeviceFile& on, std::span<const char> bytes) : file(on), device(*on.device) {
    const auto header = read<ib_uverbs_cmd_hdr>(bytes);
    number = header.command & IB_USER_VERBS_CMD_COMMAND_MASK;
    extended = header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
    request_ = bytes.subspan(sizeof header);
    if (extended) {
        const auto more = read<ib_uverbs_ex_cmd_hdr>(request_);
        request_ = request_.subspan(sizeof more);
        shared_request_ = header.in_words * 8;
        shared_response_ = header.out_words * 8;
        response_ = {reinterpret_cast<char*>(more.response), shared_response_ + more.provider_out_words * 8};
    } else if (header.out_words) {
        response_ = {reinterpret_cast<char*>(read<uint64_t>(request_)), size_t{header.out_words} * 4};
    }
    std::ranges::fill(response_, 0);
}

int execute(DeviceFile& file, std::span<const char> bytes) {
    if (bytes.size() < sizeof(ib_uverbs_cmd_hdr)) return EINVAL;
    const Command command(file, bytes);
    const Handler* handler = std::ranges::find(kHandlers, command.number, &Handler::number);
    if (handler == std::end(kHandlers)) {
        trace("the model lacks uverbs command %u", command.number);
        return EOPNOTSUPP;
    }
    if ((file.context == nullptr) != (command.number == IB_USER_VERBS_CMD_GET_CONTEXT)) return EINVAL;
    // A child may ask about the device, but has no share in its parent's objects.
    const bool asks =
        command.number == IB_USER_VERBS_CMD_QUERY_DEVICE || command.number == IB_USER_VERBS_CMD_QUERY_PORT;
    if (!asks && device_file(file.fd) != &file) return EACCES;
    if (!file.device->removed) return handler->run(command);
    // The kernel would have destroyed the object already.
    if (handler->destroys) handler->run(command);
    return EIO;
}

}  // namespace btl_rdma::sim
