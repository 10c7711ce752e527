// Gives a call's arguments the types that its tool's schema demands.
#pragma once

#include "base/json.h"

namespace tandem::text {

// It understands `type`, `enum`, `const`, `anyOf`, `oneOf`, `allOf` and local references. Whatever else a schema says
// allows every type.
class ArgumentTypes {
public:
    // The schema must outlive this object.
    explicit ArgumentTypes(const Json& schema) : root_(schema) {}

    // Whether the schema lists its parameters, and this is not among them.
    [[nodiscard]] bool lacks(const std::string& parameter);
    [[nodiscard]] bool allows_string(const std::string& parameter);
    // Parses each string, at any depth, whose schema allows no string but allows what the string spells.
    void repair(const std::string& parameter, Json& value);

private:
    // Returns the part of `schema` that allows the value's type, or null. A null `schema` allows all.
    const Json* branch_for(const Json* schema, const Json& value, int depth = 0);
    const Json* schema_of(const std::string& parameter);
    void repair(const Json* schema, Json& value, int depth);

    const Json& root_;
    int steps_ = 100'000;  // references can make a small schema branch without end
};

}  // namespace tandem::text
