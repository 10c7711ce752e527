// Finds the parts of a schema that some value can obey.
#pragma once

#include "text/grammar/schema.h"

namespace tandem::grammar {

// Removes the listed values, types and shapes that have no instance, so that a reply which follows the schema can
// always be finished. Also lowers the most items to what is possible, and sets `other_keys`.
void keep_what_has_instances(Schema& schema, Languages& languages);

// Compares by JSON Schema's equality, in which 1 is 1.0 and the order of keys does not count.
std::vector<const Json*> values_in_both(std::vector<const Json*> a, const std::vector<const Json*>& b, Budget& budget);

long double number_of(const Json& number);

}  // namespace tandem::grammar
