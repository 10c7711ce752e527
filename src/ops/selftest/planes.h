// What an operation wrote, and how two such results are compared.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tandem::selftest {

// One output, with a row for each row of the step. Integers and 16-bit patterns are held as their exact floats.
struct Plane {
    std::string name;
    size_t width;
    std::vector<float> values;
};

using Planes = std::vector<Plane>;

// Gives null if there is no such plane.
const Plane* find_plane(const Planes& planes, std::string_view name);

// A bound on |got - want| / |want| in the Euclidean norm.
struct Tolerance {
    double relative = 0;
    size_t part_width = 0;  // the bound holds for each such part of a row; 0 is the whole row
    // Where a rounding is discontinuous, one part, and then one in 50, may be this far off.
    double after_flip = 0;
};

// Both describe the difference for someone who cannot run the test again, or return "" if there is none. `want` may
// have more rows than `got`.
std::string bit_difference(const Plane& got, const Plane& want);
std::string excess_error(const Plane& got, const Plane& want, const Tolerance& tolerance);

}  // namespace tandem::selftest
