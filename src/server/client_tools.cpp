#include "server/client_tools.h"

#include "base/error.h"
#include "base/format.h"
#include "base/json_writer.h"

namespace tandem::server {

void refuse_hosted_tools(const JsonField& tools) {
    for (const JsonField& tool : tools.elements()) {
        const std::string& type = tool["type"].string();
        if (type == "namespace") continue;
        refuse("{} is {}, and this server cannot {}; it calls only functions that the client declares and runs",
               tool["type"].path(), printable(type, 60),
               type.starts_with("web_") ? "search the web" : "provide that tool");
    }
}

std::string loaded_tool_text(const text::Tool& tool) {
    return "This tool can now be called like the others:\n" +
           JsonObject()
               .add("name", tool.name)
               .add("description", tool.description.value_or(""))
               .add("parameters", RawJson{tool.parameters.value_or("{}")})
               .text();
}

}  // namespace tandem::server
