#include "tools/check/port_watch.hpp"

#include <fcntl.h>

#include <utility>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/fabric/discovery.hpp"

namespace btl_rdma::tools {
namespace {

// Each reading is a command to the firmware. They are repeated at all because monitoring may reset a counter.
constexpr std::chrono::seconds kBetweenReadings{5};

}  // namespace

PortWatch::PortWatch(std::vector<PortRecord> ports) : ports_(std::move(ports)) {
    std::vector<SkippedPort> closed;
    devices_ = open_devices(closed);
    for (const auto& device : devices_) {
        check(fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK), "watching " + device->name);
        for (unsigned number = 1; number <= device->limits.phys_port_cnt; ++number) {
            const auto found =
                std::ranges::find(ports_, device->name + ":" + std::to_string(number), &PortRecord::name);
            if (found == ports_.end() || found->use == PortUse::kLeftOut) continue;
            watched_.push_back({device.get(), static_cast<std::uint8_t>(number),
                                static_cast<std::size_t>(found - ports_.begin()),
                                found->use == PortUse::kDown});
        }
    }
    read_counters();
}

bool PortWatch::update() {
    bool has_changed = false;
    for (const auto& device : devices_) has_changed = read_events(*device) || has_changed;
    if (Clock::now() >= next_reading_) read_counters();
    return has_changed;
}

const std::vector<PortRecord>& PortWatch::ports() {
    next_reading_ = {};
    update();
    for (const Watched& watched : watched_) {
        PortRecord& port = ports_[watched.record];
        ibv_port_attr attributes{};
        port.is_down = ibv_query_port(watched.device->context.get(), watched.number, &attributes) != 0 ||
                       attributes.state != IBV_PORT_ACTIVE;
        port.outages = watched.down_events;
        port.rises.clear();
        for (const auto& [index, rise] : watched.rises) {
            const ErrorCounter& counter = port.rises.emplace_back(ErrorCounter{index, rise});
            // A short outage may raise no event, and not every driver has the counter.
            if (counter.kind().meaning == CounterMeaning::kOutage)
                port.outages = std::max<std::uint64_t>(port.outages, rise);
        }
    }
    return ports_;
}

bool PortWatch::read_events(const Device& device) {
    bool has_changed = false;
    for (ibv_async_event event{}; ibv_get_async_event(device.context.get(), &event) == 0;
         ibv_ack_async_event(&event)) {
        has_changed = true;
        for (Watched& watched : watched_) {
            if (watched.device != &device || watched.number != event.element.port_num) continue;
            PortRecord& port = ports_[watched.record];
            // An event that repeats the last one is about the same outage.
            if (event.event_type == IBV_EVENT_PORT_ERR && !std::exchange(watched.has_last_gone_down, true))
                ++watched.down_events;
            if (event.event_type != IBV_EVENT_PORT_ACTIVE) continue;
            port.has_come_up = port.has_come_up || watched.has_last_gone_down;
            watched.has_last_gone_down = false;
        }
    }
    return has_changed;
}

void PortWatch::read_counters() {
    next_reading_ = Clock::now() + kBetweenReadings;
    for (Watched& watched : watched_) {
        const Device& device = *watched.device;
        for (const ErrorCounter& counter :
             read_error_counters(device.sysfs_root(), device.name, watched.number)) {
            const auto [last, is_first] = watched.values.try_emplace(counter.index, counter.value);
            if (is_first && counter.is_saturated()) ports_[watched.record].saturated.push_back(counter);
            // A counter that has fallen was reset, and has counted from 0 since.
            const std::uint64_t rise =
                counter.value < last->second ? counter.value : counter.value - last->second;
            if (rise != 0) watched.rises[counter.index] += rise;
            last->second = counter.value;
        }
    }
}

}  // namespace btl_rdma::tools
