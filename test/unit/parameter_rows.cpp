// Prints the table of parameters, for comparison with the manual: "NAME|own or standard|DEFAULT|ALLOWED".
#include <iostream>

#include "btl_rdma/parameters/table.hpp"

int main() {
    using namespace btl_rdma;
    for (const Parameter& parameter : parameter_table()) {
        std::cout << kParameterPrefix << parameter.name << '|'
                  << (parameter.default_value ? "own|" + to_string(*parameter.default_value) : "standard|")
                  << '|' << parameter.allowed() << '\n';
    }
}
