// A schema as written: its keywords, references and combinators.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/json.h"

namespace tandem::grammar {

// Subschemas that all hold, in the order met.
using Conjunction = std::vector<const text::Json*>;
// One of these holds. Only the plain keywords of their subschemas count.
using Alternatives = std::vector<Conjunction>;

constexpr size_t max_alternatives = 256;

class SchemaDocument {
public:
    // Two branches of a oneOf, which must have no value in common.
    struct Overlap {
        const text::Json* owner;
        Alternatives common;
    };

    SchemaDocument(const text::Json& root, Budget& budget) : root_(root), budget_(budget) {}

    // Multiplies out $ref, allOf, anyOf and oneOf. Refuses a keyword that is not supported.
    Alternatives expand(const Conjunction& schemas);
    // Those that `expand` has met since the last call.
    std::vector<Overlap> take_overlaps();

    // Null if absent.
    const text::Json* keyword(const text::Json* schema, std::string_view name);
    // As in "#/properties/a/uniqueItems is not supported".
    [[noreturn]] void refuse_at(const text::Json* node, std::string_view cause) const;

private:
    const Alternatives& expand_one(const text::Json* schema, int depth);
    void check_keywords(const text::Json& schema) const;
    const text::Json* resolve(const text::Json& reference);
    std::vector<const Alternatives*> branches(const text::Json* schema, std::string_view name, int depth);
    Alternatives multiply(const Alternatives& left, const Alternatives& right, const text::Json* where);

    const text::Json& root_;
    Budget& budget_;
    std::map<const text::Json*, Alternatives> expanded_;
    std::vector<Overlap> overlaps_;
};

}  // namespace tandem::grammar
