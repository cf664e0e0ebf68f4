// The one error convention of set-up code. The data path never throws.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace btl_rdma {

class Error : public std::runtime_error {
  public:
    explicit Error(const std::string& message) : std::runtime_error(message) {}
    Error(const std::string& action, int error_number)
        : std::runtime_error(action + ": " + std::generic_category().message(error_number)),
          error_number_(error_number) {}

    // An errno value, or 0 if the failure did not come from the system.
    [[nodiscard]] int error_number() const { return error_number_; }

  private:
    int error_number_ = 0;
};

// A setting that the user must correct. Unlike a missing device, it is always shown.
class ParameterError : public Error {
  public:
    ParameterError(const std::string& parameter, const std::string& value, const std::string& allowed)
        : Error("btl_rdma_" + parameter + " is \"" + value + "\"; allowed: " + allowed) {}
};

// For calls that return null and set errno.
template <class T>
T* checked(T* object, const std::string& action) {
    if (object == nullptr) throw Error(action, errno);
    return object;
}

// For calls that return an error number (verbs), its negative (umad), or -1 with errno (librdmacm).
inline void check(int result, const std::string& action) {
    if (result != 0) throw Error(action, result == -1 ? errno : result < 0 ? -result : result);
}

}  // namespace btl_rdma
