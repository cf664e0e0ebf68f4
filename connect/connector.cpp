#include "connect/connector.hpp"

#include <cerrno>

namespace btl_rdma::cpc {

AttemptError cause_of(int error_number) {
    switch (error_number) {
        case ECONNREFUSED:
            return AttemptError::kNobodyListens;
        case ECONNRESET:
        case EPIPE:
            return AttemptError::kDisconnected;
        case ETIMEDOUT:
        case EHOSTUNREACH:
        case EHOSTDOWN:
        case ENETUNREACH:
        case ENETDOWN:
            return AttemptError::kNoAnswer;
        default:
            return AttemptError::kLocalFault;
    }
}

}  // namespace btl_rdma::cpc
