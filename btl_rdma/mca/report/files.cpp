#include "btl_rdma/mca/report/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/unique_fd.hpp"

namespace btl_rdma {

void replace_file(const std::string& directory, const std::string& name, const std::string& text) {
    const std::string path = directory + "/" + name;
    const std::string draft = path + "." + std::to_string(getpid());
    std::error_code error;
    std::filesystem::create_directories(directory, error);
    if (error) throw Error("cannot make " + directory, error.value());
    const UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file) throw Error("cannot write " + path, errno);
    errno = ENOSPC;  // for a short write
    if (write(file.get(), text.data(), text.size()) == std::ssize(text) &&
        rename(draft.c_str(), path.c_str()) == 0)
        return;
    const int cause = errno;
    unlink(draft.c_str());
    throw Error("cannot write " + path, cause);
}

}  // namespace btl_rdma
