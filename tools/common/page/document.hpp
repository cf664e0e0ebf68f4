// A page in one file, which loads nothing else, and the plain parts that go into it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/common/page/html.hpp"

namespace btl_rdma::tools::page {

// The title is also the page's first heading.
Html document(const std::string& title, const Html& body);
// Throws Error if the file cannot be written.
void save(const Html& document, const std::string& path);

Html section(const std::string& heading, const Html& content);
Html paragraph(const Html& content);
// A paragraph in smaller type, which says how to read a figure.
Html note(const Html& content);
// Content that stays hidden until the reader clicks on the label.
Html folded(const std::string& label, const Html& content);

enum class Tone : std::uint8_t { kGood, kNote, kWarning, kBad };

// A word in the tone's colour. The word must carry the meaning, since not every reader sees the colour.
Html badge(Tone tone, const std::string& word);

struct Finding {
    Tone tone = Tone::kNote;
    std::string word;  // "Fault"
    std::string text;
    std::string advice;  // may be empty
};
Html findings(const std::vector<Finding>& list);

struct Fact {
    std::string label;
    std::string value;
};
// A row of tiles.
Html facts(const std::vector<Fact>& list);

struct Column {
    std::string heading;
    bool is_number = false;
};
using Row = std::vector<Html>;
// The rows after the first `shown` are folded away.
Html table(const std::vector<Column>& columns, const std::vector<Row>& rows, std::size_t shown = 20);

struct Bar {
    std::string label;
    double value = 0;
    std::string text;  // the value in words
};
// The largest value fills the width.
Html bars(const std::vector<Bar>& list);

}  // namespace btl_rdma::tools::page
