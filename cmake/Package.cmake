# What `cmake --install` and CPack take besides the program: the library, the manuals and the service.
include(CMakePackageConfigHelpers)

install(DIRECTORY include/tandem DESTINATION include)

# One shared library, so that a program needs none of our dependencies' headers.
file(CONFIGURE OUTPUT library.cpp CONTENT "")
add_library(tandem_shared SHARED ${PROJECT_BINARY_DIR}/library.cpp)
set(public_parts tandem_engine tandem_grammar tandem_text tandem_gguf tandem_base tandem_version)
list(TRANSFORM public_parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE public_archives)
set(export_map ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(tandem_shared PRIVATE -Wl,--whole-archive ${public_archives} -Wl,--no-whole-archive
                    LINKER:--version-script=${export_map} LINKER:--no-undefined)
target_link_libraries(tandem_shared PRIVATE ${public_parts})
target_compile_features(tandem_shared PUBLIC cxx_std_20)
set_target_properties(tandem_shared PROPERTIES
  OUTPUT_NAME tandem EXPORT_NAME tandem UNITY_BUILD OFF LINK_DEPENDS ${export_map}
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS tandem_shared EXPORT Tandem LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT Tandem NAMESPACE Tandem:: FILE TandemConfig.cmake DESTINATION lib/cmake/Tandem)
write_basic_package_version_file(TandemConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TandemConfigVersion.cmake DESTINATION lib/cmake/Tandem)

# tandem_manual(PATH COMMAND): what the program prints for that command is installed as share/PATH.
function(tandem_manual path command)
  set(file ${PROJECT_BINARY_DIR}/share/${path})
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(OUTPUT ${file} COMMAND tandem ${command} > ${file} DEPENDS tandem)
  install(FILES ${file} DESTINATION share/${folder})
  set(manuals ${manuals} ${file} PARENT_SCOPE)
endfunction()

tandem_manual(man/man1/tandem.1 manual)
tandem_manual(bash-completion/completions/tandem "completion;bash")
tandem_manual(zsh/vendor-completions/_tandem "completion;zsh")
tandem_manual(fish/vendor_completions.d/tandem.fish "completion;fish")
add_custom_target(manuals ALL DEPENDS ${manuals})
add_dependencies(program manuals tandem_shared)

install(FILES packaging/tandem.service DESTINATION lib/systemd/system)
install(FILES README.md LICENSE NOTICE DESTINATION share/doc/tandem)
install(DIRECTORY docs examples DESTINATION share/doc/tandem)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The Tandem project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "engine and server for mixture-of-experts models")
set(CPACK_PACKAGE_DESCRIPTION
    "Runs DeepSeek's Flash models and Granite on one GPU, a GPU beside system memory,\nseveral GPUs or machines, or a CPU, and serves the OpenAI and Anthropic protocols.")
set(CPACK_PACKAGE_FILE_NAME tandem-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# libcurl and UCX are loaded when first used, so dpkg-shlibdeps does not see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libcurl4)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libucx0")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/postinst)
include(CPack)
