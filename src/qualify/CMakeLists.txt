find_package(Boost 1.74 REQUIRED CONFIG)

tandem_library(qualify tandem_engine tandem_version Boost::headers)
# It waits for a server, and optimising JSON and Beast takes a long time.
target_compile_options(tandem_qualify PRIVATE -O0)
