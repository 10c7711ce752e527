tandem_test(text tandem_text)

# These commands use only this library, so they are tested here, without the back ends that the whole program links.
target_sources(text_test PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/text_commands.cpp ${PROJECT_SOURCE_DIR}/src/cli/files.cpp)
