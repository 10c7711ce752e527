// A schema as written: its keywords, references and combinators.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/grammar/budget.h"

namespace tandem::grammar {

// These subschemas must all hold. They are in the order in which they were met.
using Conjunction = std::vector<const Json*>;
// At least one of these conjunctions must hold. Only the plain keywords of their subschemas count.
using Alternatives = std::vector<Conjunction>;

constexpr size_t max_alternatives = 256;

class SchemaDocument {
public:
    // Two branches of a oneOf, which must have no value in common.
    struct Overlap {
        const Json* owner;
        Alternatives common;
    };

    SchemaDocument(const Json& root, Budget& budget) : root_(root), budget_(budget) {}

    // Multiplies out $ref, allOf, anyOf and oneOf. Refuses a keyword that is not supported.
    Alternatives expand(const Conjunction& schemas);
    // Returns the pairs of branches that `expand` has met since the last call.
    std::vector<Overlap> take_overlaps();

    // Returns null if the keyword is absent.
    const Json* keyword(const Json* schema, std::string_view name);
    // Refuses with the path, as in "#/properties/a/uniqueItems is not supported".
    [[noreturn]] void refuse_at(const Json* node, std::string_view cause) const;

private:
    const Alternatives& expand_one(const Json* schema, int depth);
    void check_keywords(const Json& schema) const;
    const Json* resolve(const Json& reference);
    std::vector<const Alternatives*> branches(const Json* schema, std::string_view name, int depth);
    Alternatives multiply(const Alternatives& left, const Alternatives& right, const Json* where);

    const Json& root_;
    Budget& budget_;
    std::map<const Json*, Alternatives> expanded_;
    std::vector<Overlap> overlaps_;
};

}  // namespace tandem::grammar
