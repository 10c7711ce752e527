// The two kinds of run.
#pragma once

#include "qualify/evidence.h"
#include "qualify/qualify.h"

namespace tandem::qualify {

// Making one refuses bad settings, and starts nothing.
class Trial {
public:
    virtual ~Trial() = default;

    // With the defaults filled in.
    [[nodiscard]] virtual Json options() const = 0;
    // Fails at the first guard that does not hold.
    virtual void measure(Findings& findings) = 0;
    // Writes its own files, from as much as was measured.
    virtual void conclude(Findings& findings) = 0;
};

std::unique_ptr<Trial> speed_trial(const engine::ModelFile& file, const Settings& settings);
std::unique_ptr<Trial> smoke_trial(const Settings& settings);

}  // namespace tandem::qualify
