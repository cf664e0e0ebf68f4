// This host's GPUs, and how the plugin would move their memory. Nothing is allocated on them, so the way is
// inferred from what the drivers say of themselves.
#pragma once

#include <string>
#include <vector>

#include "tools/info/survey.hpp"

namespace btl_rdma::tools {

struct SurveyedGpu {
    std::string pci_address;
    std::string vendor;
    std::vector<std::string> nearest;  // devices
    std::string way;                   // "dma-buf", "peer memory", "staging" or "none"
    std::string cause{};               // why it is neither of the first two
    std::string remedy{};
};

std::vector<SurveyedGpu> survey_gpus(const Survey& survey, const Site& site);

std::string as_text(const SurveyedGpu& gpu);
Json as_json(const SurveyedGpu& gpu);

}  // namespace btl_rdma::tools
