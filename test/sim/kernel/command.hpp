// The commands of the uverbs write() interface, as the mlx5 driver answers them.
#pragma once

#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "test/sim/kernel/files.hpp"

namespace btl_rdma::sim {

// A request and its response each have a part that all drivers share, and then the driver's own. Either
// side may know a longer form of a structure than the other does.
class Command {
  public:
    Command(DeviceFile& on, std::span<const char> bytes);

    // With `skipped`, the structure starts that far into the request.
    template <class Request>
    [[nodiscard]] Request request(size_t skipped = 0) const {
        return read<Request>(request_.subspan(skipped));
    }
    // `plain_size` is that of the shared part in a command that is not extended, whose header does not tell.
    template <class Request>
    [[nodiscard]] Request driver_request(size_t plain_size) const {
        return read<Request>(
            request_.subspan(std::min(extended ? shared_request_ : plain_size, request_.size())));
    }

    template <class Response>
    void respond(const Response& response) const {
        write(response, extended ? response_.first(shared_response_) : response_);
    }
    template <class Response>
    void driver_respond(size_t plain_size, const Response& response) const {
        write(response,
              response_.subspan(std::min(extended ? shared_response_ : plain_size, response_.size())));
    }
    // What an extended response tells as its length.
    [[nodiscard]] uint32_t response_length(size_t known) const { return std::min(known, shared_response_); }

    // Null unless this process has such an object.
    template <class T>
    [[nodiscard]] T* find(Kind kind, uint32_t handle) const {
        const bool per_device = kind == Kind::kQp || kind == Kind::kCq || kind == Kind::kMr;
        Object* object = find_object(kind, per_device ? device.id : 0, handle);
        return object && object->owner == &this_process() ? static_cast<T*>(object) : nullptr;
    }

    // A plain command that has a response starts with the address for it.
    static constexpr size_t kResponseAddress = sizeof(uint64_t);

    DeviceFile& file;
    Device& device;
    uint32_t number;
    bool extended;

  private:
    template <class Request>
    static Request read(std::span<const char> bytes) {
        Request request{};
        memcpy(&request, bytes.data(), std::min(sizeof request, bytes.size()));
        return request;
    }
    template <class Response>
    static void write(const Response& response, std::span<char> room) {
        memcpy(room.data(), &response, std::min(sizeof response, room.size()));
    }

    std::span<const char> request_;
    std::span<char> response_;
    size_t shared_request_ = 0;
    size_t shared_response_ = 0;
};

// All of these return an error number, and are called without the lock.
int execute(DeviceFile& file, std::span<const char> bytes);

// device_commands.cpp
int get_context(const Command& command);
int query_device(const Command& command);
int query_port(const Command& command);
int allocate_pd(const Command& command);
int deallocate_pd(const Command& command);
int register_mr(const Command& command);
int deregister_mr(const Command& command);
int create_ah(const Command& command);
int destroy_ah(const Command& command);

// queue_commands.cpp
int create_channel(const Command& command);
int create_cq(const Command& command);
int destroy_cq(const Command& command);
int create_srq(const Command& command);
int modify_srq(const Command& command);
int query_srq(const Command& command);
int destroy_srq(const Command& command);

// qp_commands.cpp
int create_qp(const Command& command);
int modify_qp(const Command& command);
int query_qp(const Command& command);
int destroy_qp(const Command& command);

}  // namespace btl_rdma::sim
