// The descriptors that the uverbs driver gives out.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

constexpr uint32_t kSharedRegisters = 16;  // libmlx5 maps the UARs of so many when it opens a device
constexpr uint32_t kDynamicRegisters = 512;

// An open /dev/infiniband/uverbsN. It is a file in memory, so that libmlx5 can map its UARs.
struct DeviceFile {
    int fd;
    ino_t inode;
    Device* device;
    Mailbox* context;  // null until the first command
    uint32_t first_uar;
    uint32_t exclusive_registers;  // the last of the shared ones, which libmlx5 uses without a lock
    std::array<uint32_t, kSharedRegisters> register_users;
};

// These need no lock.
DeviceFile* device_file(int fd);
Mailbox* event_file(int fd);
// From now on, the program reads the mailbox's letters as the kernel's events, and closes it.
void add_event_file(Mailbox& mailbox);

}  // namespace btl_rdma::sim
