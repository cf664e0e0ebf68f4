#include "connect/connector.hpp"

#include <cerrno>

namespace btl_rdma::cpc {

Ending ending_of(int error_number) {
    switch (error_number) {
        case ECONNREFUSED:
            return Ending::kNobodyListens;
        case ECONNRESET:
        case EPIPE:
            return Ending::kHungUp;
        case ETIMEDOUT:
        case EHOSTUNREACH:
        case EHOSTDOWN:
        case ENETUNREACH:
        case ENETDOWN:
            return Ending::kNoAnswer;
        default:
            return Ending::kLocalFault;
    }
}

}  // namespace btl_rdma::cpc
