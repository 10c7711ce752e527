"""The installed copy, away from the checkout and the build folder."""

import os
import re
from pathlib import Path

import pytest
from programs import output_of


@pytest.fixture(scope="module")
def prefix(tandem, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "a prefix"
    output_of("cmake", "--install", tandem.parent, "--prefix", folder)
    return folder


def test_the_program_finds_mini(prefix):
    asked = ["run", "mini", "--draft", "mini", "-p", "Count from 3 to 6.", "--no-think", "--temperature", "0"]
    assert output_of(prefix / "bin/tandem", *asked, cwd="/") == "3, 4, 5, 6.\n"
    assert output_of(prefix / "bin/tandem", "--version").startswith("tandem 0.")


def test_apt_installs_the_libraries_that_are_loaded_on_demand(tandem):
    settings = (tandem.parent / "CPackConfig.cmake").read_text()
    installed = ", ".join(re.findall(r'CPACK_DEBIAN_PACKAGE_(?:DEPENDS|RECOMMENDS) "(.*)"', settings))
    assert {"libcurl4", "libucx0"} <= set(installed.split(", "))


def build(source, folder, prefix):
    output_of("cmake", "-GNinja", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", folder)


def public_code(prefix):
    return re.sub(r"//.*", "", "".join(header.read_text() for header in (prefix / "include").rglob("*.h")))


def test_the_example_builds_against_it(prefix, tmp_path):
    build(prefix / "share/doc/tandem/examples/ask", tmp_path, prefix)
    assert output_of(tmp_path / "ask", "mini", "Count from 3 to 6.", cwd="/") == "3, 4, 5, 6.\n"


def test_every_released_function_links_and_exceptions_keep_their_types(prefix, tmp_path):
    build(Path(__file__).with_name("released_api"), tmp_path, prefix)
    assert output_of(tmp_path / "released_api", cwd="/") == "caught\n" * 3


def test_the_library_exports_only_the_public_api(prefix):
    code = public_code(prefix)
    classes = re.findall(r"(?:class|struct) TANDEM_API (\w+)", code)
    functions = re.findall(r"^TANDEM_API [^(]*?(\w+)\(", code, re.MULTILINE)
    namespace = r"tandem::(?:(?:engine|gguf|grammar|text)::)?"
    member = r"::(?:~?\w+|operator\S+?)"
    public = re.compile(
        rf"(?:typeinfo|typeinfo name|vtable) for {namespace}(?:{'|'.join(classes)})$"
        rf"|{namespace}(?:(?:{'|'.join(classes)}){member}|{'|'.join(functions)})(?:\[abi:\w+])?\("
    )
    symbols = output_of("nm", "-DC", "--defined-only", "--format=just-symbols", prefix / "lib/libtandem.so")
    assert "tandem::engine::Engine::load(" in symbols
    assert [symbol for symbol in symbols.splitlines() if not public.match(symbol)] == []


def test_every_public_class_and_function_is_marked_for_export(prefix):
    unmarked = (
        r"^(?:class (?!TANDEM_API).*\{|(?!TANDEM_API|static_assert|constexpr|inline|using)[\w\[][^=\n]*\(.*[;,])$"
    )
    assert re.findall(unmarked, public_code(prefix), re.MULTILINE) == []


def test_the_public_headers_need_no_other_library(prefix):
    for header in (prefix / "include").rglob("*.h"):
        for line in header.read_text().splitlines():
            assert not line.startswith("#include <") or not set("./") & set(line), header


def test_the_man_page_has_every_command_and_option(prefix):
    page = (prefix / "share/man/man1/tandem.1").read_text().replace("\\-", "-")
    for command in ("run", "serve", "qualify", "perplexity"):
        assert f'.SS "{command} MODEL' in page
        options = [
            word
            for word in output_of(prefix / "bin/tandem", command, "--help").split()
            if word[:2] == "--" and word != "--help"
        ]
        assert [name for word in options for name in word.strip(",:;'").split(",") if name not in page] == []
    assert "tandem serve" in (prefix / "lib/systemd/system/tandem.service").read_text()


@pytest.mark.parametrize(
    ("line", "words", "expected"),
    [
        ("tandem se", "tandem se", {"serve", "selftest"}),
        ("tandem serve mini --kv-cache-d", "tandem serve mini --kv-cache-d", {"--kv-cache-dir"}),
        ("tandem run mini --prefill s", "tandem run mini --prefill s", {"sparse"}),
        ("tandem run m", "tandem run m", {"mini", "model.gguf"}),
        ("tandem run synthetic:t", "tandem run synthetic : t", {"tiny"}),
    ],
)
def test_bash_completes(prefix, tmp_path, line, words, expected):
    (tmp_path / "model.gguf").touch()
    script = 'source "$1"; COMP_WORDS=($2); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _tandem; echo "${COMPREPLY[@]}"'
    environment = os.environ | {"COMP_LINE": line, "COMP_POINT": str(len(line))}
    completions = prefix / "share/bash-completion/completions/tandem"
    assert (
        set(output_of("bash", "-c", script, "-", completions, words, cwd=tmp_path, env=environment).split()) == expected
    )
