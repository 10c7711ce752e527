# These share the text tests' vocabularies and helpers, and one program builds faster than two.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
target_sources(text_test PRIVATE ${sources} random_walk.cpp plain_validator.cpp)

add_executable(grammar_walk EXCLUDE_FROM_ALL grammar_walk.cpp random_walk.cpp)
target_link_libraries(grammar_walk PRIVATE tandem_text)
set_target_properties(grammar_walk PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
