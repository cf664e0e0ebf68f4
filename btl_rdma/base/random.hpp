#pragma once

#include <sys/random.h>

#include "btl_rdma/base/error.hpp"

namespace btl_rdma {

// A number that no stranger can guess, however many earlier ones it has seen. Throws Error.
template <class Number>
Number draw_secret() {
    Number number = 0;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        throw Error("cannot draw a random number", errno);
    return number;
}

}  // namespace btl_rdma
