// Mends two mistakes that models make in a call's arguments, in any chat format and while they stream:
//
//   {"arguments": {"path": "a"}}   a lone `arguments` or `input` that the schema lacks is unwrapped
//   {"limit": "20"}                a string becomes the value that it spells, if the schema allows no string
//
// A string that may stay one passes as it comes. Any other member is held until it ends.
#pragma once

#include <memory>

#include "base/json.h"
#include "tandem/text/reply_parser.h"

namespace tandem::text {

class CallRepair {
public:
    explicit CallRepair(const std::vector<Tool>& tools) : tools_(std::make_shared<const std::vector<Tool>>(tools)) {}

    // `is_last` releases what a call that was cut off has left held.
    [[nodiscard]] std::vector<ReplyEvent> filter(std::vector<ReplyEvent> events, bool is_last);

private:
    enum class Place { BeforeValue, HeldValue, PassingValue, Outside };

    void begin_call(const std::string& name);
    void read(char byte, std::string& out);
    void begin_value(char byte, std::string& out);
    [[nodiscard]] std::string repaired_member(bool is_lone) const;

    std::shared_ptr<const std::vector<Tool>> tools_;
    std::shared_ptr<const Json> schema_;  // of the open call; null lets everything pass
    Place place_ = Place::Outside;
    std::string held_;  // the member so far
    std::string key_;
    size_t value_start_ = 0;  // in `held_`; 0 until the colon
    int depth_ = 0, members_ = 0;
    bool in_string_ = false, escaped_ = false;
};

}  // namespace tandem::text
