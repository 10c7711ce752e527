# Run at every build. The output changes only when the commit does.
set(COMMIT unknown)
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=40 --exclude=*
                  OUTPUT_VARIABLE described RESULT_VARIABLE status OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(status EQUAL 0)
    set(COMMIT ${described})
  endif()
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "tandem/base/version.h"

const tandem::BuildInfo& tandem::build_info() {
    static const BuildInfo info{"@VERSION@", "@COMMIT@", "@COMPILER@", "@KIND@"};
    return info;
}
]] @ONLY)
