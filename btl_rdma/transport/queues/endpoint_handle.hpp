#pragma once

namespace btl_rdma {

// An endpoint as the classes below it know it: something to point at and to queue, but never to call.
// Endpoint::of turns it back into the endpoint.
struct EndpointHandle {
    EndpointHandle* next = nullptr;  // in DeferredWork::stalled
};

}  // namespace btl_rdma
