// The ways to one peer: which is next, how each last failed, and what that adds up to.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "connect/connector.hpp"

namespace btl_rdma::cpc {

enum class Setback {
    kNone,
    kLocalFault,
    kNoAnswer,
    kNobodyListens,
    kHungUp,
    kRefused,     // wrong token or version
    kPeerBusy,    // the process answered, but would not connect
    kPeerSilent,  // its host answers, but the process does not
};

Setback setback_of(Ending ending);

class PathList {
  public:
    // `ways` is not empty.
    PathList(const Fabric& fabric, std::shared_ptr<const ModexEntry> modex, const std::vector<Path>& ways);

    [[nodiscard]] const ModexEntry& modex() const { return *modex_; }
    [[nodiscard]] const Path& way() const { return stops_[current_].way; }
    [[nodiscard]] std::string describe_way() const { return describe(way()); }
    // How often all ways have been tried.
    [[nodiscard]] unsigned rounds() const { return rounds_; }

    void note(Setback setback, const std::string& text);
    // Moves to the next way. Returns whether that began a new round.
    bool advance();
    // Moves to a way on which the host answered when last tried, if there is one.
    bool return_to_answering_way();

    // Set once more attempts are pointless.
    [[nodiscard]] std::optional<ConnectFailure::Cause> verdict() const;
    [[nodiscard]] std::string details() const;

  private:
    struct Stop {
        Path way;
        Setback setback = Setback::kNone;
        unsigned repeats = 0;  // of that setback, in a row
        std::string text;
    };

    [[nodiscard]] std::string describe(const Path& way) const;

    const Fabric& fabric_;
    std::shared_ptr<const ModexEntry> modex_;
    std::vector<Stop> stops_;
    std::size_t current_ = 0;
    unsigned rounds_ = 0;
};

}  // namespace btl_rdma::cpc
