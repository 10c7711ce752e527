// A trial is one of the two kinds of run: speed, or smoke tasks.
#pragma once

#include "qualify/evidence.h"
#include "qualify/qualify.h"

namespace tandem::qualify {

// The constructors refuse bad settings, and start no server.
class Trial {
public:
    virtual ~Trial() = default;

    // Returns the options, with the defaults filled in.
    [[nodiscard]] virtual Json options() const = 0;
    // Fails at the first guard that does not hold.
    virtual void measure(Findings& findings) = 0;
    // Writes its own files, from as much as was measured.
    virtual void conclude(Findings& findings) = 0;
};

std::unique_ptr<Trial> speed_trial(const engine::ModelFile& file, const Settings& settings);
std::unique_ptr<Trial> smoke_trial(const Settings& settings);

}  // namespace tandem::qualify
