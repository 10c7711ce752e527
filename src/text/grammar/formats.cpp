#include "text/grammar/pattern.h"

namespace tandem::grammar {
namespace {

std::string ipv6_pattern() {
    const auto groups = [](int least, int most) {
        if (most == 0) return std::string();
        return fmt::format("({0}(:{0}){{{1},{2}}}){3}", "[0-9a-fA-F]{1,4}", least > 0 ? least - 1 : 0, most - 1,
                           least == 0 ? "?" : "");
    };
    std::string pattern = groups(8, 8);
    for (int before = 0; before < 8; ++before) pattern += "|" + groups(before, before) + "::" + groups(0, 7 - before);
    return pattern;
}

std::optional<std::string> unanchored_format(std::string_view format) {
    const std::string date =
        R"((\d{4}-((0[13578]|1[02])-31|(0[13-9]|1[0-2])-(29|30)|(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])))"
        R"(|(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29))";
    const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
    const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,29}[a-zA-Z0-9])?";
    const std::string domain = "(" + label + R"(\.){1,6}[a-zA-Z]{2,18})";
    const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
    const std::string ipv4 = octet + R"((\.)" + octet + "){3}";
    const std::string plain = R"(([\w.~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2})*)";
    const std::string uri = R"(([a-z][a-z0-9+.-]{0,15}://[a-zA-Z0-9][a-zA-Z0-9.-]*(:\d{1,5})?([/?])" + plain +
                            R"()?|(mailto|urn|tel|data|file):(\w|///))" + plain + ")(#" + plain + ")?";
    const std::string clock = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
    const auto uuid = [](std::string_view version, std::string_view variant) {
        return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version, variant);
    };

    if (format == "date") return "(?!0000)" + date;
    if (format == "time") return time;
    if (format == "date-time") return "(?!0000)" + date + "T" + time;
    if (format == "duration") {
        return R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()" + clock + ")?|" + clock + R"(|\d+W))";
    }
    if (format == "email") return R"([\w%+'-]+(\.[\w%+'-]+)*@)" + domain;
    if (format == "hostname") return "(" + domain + "|" + label + ")";
    if (format == "ipv4") return ipv4;
    if (format == "ipv6") return "(" + ipv6_pattern() + ")";
    if (format == "uri" || format == "url") return uri;
    if (format == "uri-reference") return "(" + uri + R"(|/?([\w.~-]+/?)*(\?)" + plain + ")?(#" + plain + ")?)";
    if (format == "uuid") return uuid("[0-9a-fA-F]", "[0-9a-fA-F]");
    if (format == "uuid4") return uuid("4", "[89abAB]");
    if (format == "base64" || format == "byte") return "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?";
    return std::nullopt;
}

}  // namespace

std::optional<std::string> pattern_of_format(std::string_view format) {
    const std::optional<std::string> pattern = unanchored_format(format);
    return pattern ? std::optional("^" + *pattern + "$") : std::nullopt;
}

}  // namespace tandem::grammar
