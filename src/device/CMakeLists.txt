find_path(HWLOC_INCLUDE_DIR hwloc.h REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp cpu/*.cpp)
add_library(tandem_device STATIC ${sources})
target_include_directories(tandem_device SYSTEM PRIVATE ${HWLOC_INCLUDE_DIR})
target_link_libraries(tandem_device PUBLIC tandem_base PRIVATE ${HWLOC_LIBRARY})

add_subdirectory(profiles)
