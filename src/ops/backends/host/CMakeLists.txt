tandem_library(host tandem_ops)
tandem_family_sources(tandem_host host/*.cpp)
tandem_optimise_sanitized(tandem_host)
