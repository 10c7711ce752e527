# A family of operations is a folder, with a subfolder for each back end. Each back end's library collects its own.
set(ops_folder ${CMAKE_CURRENT_SOURCE_DIR})

# tandem_family_files(RESULT PATTERN): the files that match the pattern in any family's folder.
function(tandem_family_files result pattern)
  file(GLOB files CONFIGURE_DEPENDS ${ops_folder}/*/${pattern})
  list(FILTER files EXCLUDE REGEX "^${ops_folder}/(backends|selftest|tuning)/")
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# tandem_family_sources(TARGET PATTERN): adds those files to the target.
function(tandem_family_sources target pattern)
  tandem_family_files(files ${pattern})
  target_sources(${target} PRIVATE ${files})
endfunction()

tandem_library(ops tandem_base tandem_quant)
tandem_family_sources(tandem_ops *.cpp)

foreach(folder backends/host backends/reference backends/cpu backends/gpu backends/devices selftest tuning)
  add_subdirectory(${folder})
endforeach()
