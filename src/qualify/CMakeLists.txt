tandem_library(qualify tandem_engine tandem_version)
# It spends its time waiting for a server, and optimising its JSON code would take a long time.
target_compile_options(tandem_qualify PRIVATE -O0)
