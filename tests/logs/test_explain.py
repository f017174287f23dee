"""`abicheck explain`, on logs in the forms that people have them."""

import csv
import gzip
import io
import json
import lzma
import textwrap
from dataclasses import asdict

import pytest

import abicheck_ops
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.logs import scanner, text
from support.command import abicheck, abicheck_json
from support.lab import real_dlopen

SHAPE = "_ZN10tensorflow15TensorShapeBaseINS_11TensorShapeEEC1EN4absl12lts_202103244SpanIKlEE"
LINES = [
    "Successfully installed my-tensorflow-1.2.3 tensorflow-2.10.0 tensorflow-estimator-2.9.0",
    "W loader.cc] Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer.so.7: "
    "cannot open shared object file: No such file or directory",
    f"NotFoundError: /opt/site-packages/reader/libop.so: undefined symbol: {SHAPE}",
    "OSError: libsnappy.so.1: cannot open shared object file: No such file or directory",
    "ImportError: /lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found (required by /a/ext.so)",
]


def as_csv(lines, **options):
    table = io.StringIO()
    csv.writer(table, **options).writerows([("time", "message"), *enumerate(lines)])
    return table.getvalue()


FORMS = {
    "crlf": "\r\n".join(LINES).encode(),
    "cr": "\r".join(LINES).encode(),
    "bom": "\n".join(LINES).encode("utf-8-sig"),
    "utf-16": "\r\n".join(LINES).encode("utf-16"),
    "utf-16-be": "\r\n".join(LINES).encode("utf-16-be"),
    "latin-1": "\n".join(f"d\xe9but {line}" for line in LINES).encode("latin-1"),
    "csv": as_csv(LINES).encode(),
    "semicolons": as_csv(LINES, delimiter=";", quoting=csv.QUOTE_ALL).encode(),
    "tabs": as_csv(LINES, delimiter="\t").encode("utf-16"),
    "json lines": "\n".join(json.dumps({"log": f"{line}\n"}) for line in LINES).encode(),
    "one json string": json.dumps("\n".join(LINES)).replace("/", "\\/").encode(),
    "coloured": "\n".join(
        f"\x1b[31m{x.replace(': ', ': ' + chr(27) + '[1m')}\x1b[0m" for x in LINES
    ).encode(),
    "coloured json": json.dumps([f"\x1b[31m{line}\x1b[0m" for line in LINES]).encode(),
    "gzip": gzip.compress("\n".join(LINES).encode("utf-16")),
    "64 ranks": "\n".join(f"[1,{n}]<stderr>:{line}" for line in LINES for n in range(64)).encode(),
}


def explained(*arguments, **options):
    return abicheck_json("explain", *arguments, schema="explain", **options)


def test_each_kind_of_failure():
    status, result = explained(input="\n".join(LINES))
    symbol, library, version = result["failures"]
    assert status == 1
    assert (symbol["library"], symbol["symbol"]) == ("/opt/site-packages/reader/libop.so", SHAPE)
    assert "Span<long const>" in symbol["demangled"]
    assert "tensorflow-cpu==2.8.0" in symbol["exported_by"]
    assert "tensorflow 2.10.0, which has abseil lts_20220623" in symbol["message"]
    assert symbol["fixes"][0]["command"] == "abicheck check /opt/site-packages"
    assert library["missing_library"] == "libsnappy.so.1"
    assert (version["library"], version["missing_version"]) == ("/a/ext.so", "GLIBCXX_3.4.30")
    assert [each["count"] for each in result["harmless"]] == [1]


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_log_makes_no_difference(lab, form):
    plain = explained(lab.write("plain.log", "\n".join(LINES)))[1]
    assert explained(lab.write("job.log", FORMS[form]))[1]["failures"] == plain["failures"]


@pytest.mark.parametrize("form", ["crlf", "utf-16", "one json string"])
def test_a_message_may_span_two_reads(monkeypatch, form):
    catalog = Catalog(SUPPORTED)
    whole = scanner.scan(io.BytesIO(FORMS[form]), "log", catalog)
    for size in range(5, 400, 13):
        monkeypatch.setattr(text, "_CHUNK", size)
        assert scanner.scan(io.BytesIO(FORMS[form]), "log", catalog) == whole


def test_a_cut_line_is_not_a_second_failure():
    log = "\n".join([LINES[2], LINES[2][:-9], f"undefined symbol: {SHAPE}"])
    assert len(explained(input=log)[1]["failures"]) == 1


def test_a_log_with_no_known_failure():
    result = abicheck("explain", "-", input=f"{LINES[1]}\nValueError: bad shape")
    assert result.returncode == 0
    assert "harmless: TensorFlow probed" in result.stdout
    assert "no known failure was recognised" in result.stdout
    assert "abicheck check" in result.stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("TensorFlow version: 2.8.0", "build of tensorflow 2.8.0 is among them"),
        ("- TensorFlow version (use command below): v2.9.0-18-gd8ce9f9 2.9.1", "tensorflow 2.9.1,"),
        ("TensorFlow version: 2.12", "tensorflow 2.12, which has abseil"),
        ("tensorflow-io    0.24.0\ntensorflow       2.12.1", "shows tensorflow 2.12.1"),
        ("Name: tensorflow\nVersion: 2.12.1", "shows tensorflow 2.12.1"),
        ("tensorflow  2.12.1  cpu_py39h_0  conda-forge", "2.12.1, whose build on PyPI"),
        ("[pip3] tensorflow==2.12.1", "shows tensorflow 2.12.1"),
        ("importing tensorflow 2.5 times slower", "does not show which"),
        ("tensorflow-cpu==2.12.0", "tensorflow-cpu 2.12.0, which has abseil"),
        (
            "Requirement already satisfied: tensorflow in /x (from y) (2.15.0)",
            "shows tensorflow 2.15.0",
        ),
        ("tensorflow==2.99.0", "not catalogued"),
        ("op 1.0 depends on tensorflow==2.8.0", "does not show which"),
        ("Collecting tensorflow==2.8.0", "does not show which"),
        ("sagemaker-tensorflow==2.8.0", "does not show which"),
    ],
)
def test_the_release_that_the_log_shows(line, words):
    assert words in explained(input=f"{line}\n{LINES[2]}")[1]["failures"][0]["message"]


@pytest.mark.parametrize(
    ("symbol", "words"),
    [
        ("_ZN3tsl5mutex6unlockEv", "2.11.0 to 2.18.1"),
        ("_ZN3c105ErrorC2ENS_14SourceLocationESs", "_GLIBCXX_USE_CXX11_ABI=0"),
        ("TF_NoSuchFunction", "No catalogued TensorFlow release exports it"),
        (SHAPE[:40], "may be cut short"),
        ("undefined symbol: tensorflow::Env::Default()", "has it demangled"),
        ("_ZN5other1fEv", "No catalogued framework exports it"),
    ],
)
def test_one_symbol(symbol, words):
    status, result = explained(symbol)
    assert (status, words in result["failures"][0]["message"]) == (1, True)


def test_what_is_not_a_log_is_an_error(lab):
    lab.write("cut.gz", gzip.compress(LINES[2].encode())[:-20])
    lab.write("log.xz", lzma.compress(LINES[2].encode()))
    causes = {"cut.gz": "damaged", "log.xz": "xz data", "a.log": "No such file", ".": "directory"}
    for path, words in causes.items():
        result = abicheck("explain", path)
        assert (result.returncode, words in result.stderr) == (2, True)
        with pytest.raises(abicheck_ops.UsageError, match=words):
            abicheck_ops.explain(path)


@pytest.mark.parametrize(
    "line",
    [
        "Could not dlopen library 'libcudart.so.10.0'; dlerror: libcudart.so.10.0: {}",
        "NCCL INFO NET/Plugin : Plugin load (libnccl-net.so) returned 2 : libnccl-net.so: {}",
        "mca_base_component_repository_open: unable to open mca_btl: libibverbs.so.1: {} (ignored)",
    ],
)
def test_a_probe_is_harmless(line):
    log = line.format("cannot open shared object file: No such file or directory")
    status, result = explained(input=f"{log}\n{log}")
    assert (status, [each["count"] for each in result["harmless"]]) == (0, [2])


@pytest.mark.parametrize("folder", ["plain", "My Job (x86)", "jos\xe9"])
@pytest.mark.parametrize("contents", ["short", "not a library" * 9])
def test_a_file_that_the_real_loader_refused(lab, folder, contents):
    path = lab.write(f"{folder}/op.so", contents)
    log = json.dumps({"message": f"OSError: {real_dlopen(path)[1]}"})
    (failure,) = explained(input=log)[1]["failures"]
    assert failure["library"] == str(path)
    assert "truncated, or is no library" in failure["message"]


def test_a_hidden_pytorch_failure_and_a_crash_point_to_check():
    status, result = explained(input="RuntimeError: operator torchvision::nms does not exist")
    assert (status, result["failures"][0]["fixes"][0]["command"]) == (1, "abicheck check")
    crash = abicheck("explain", input="Segmentation fault (core dumped)")
    assert crash.returncode == 0
    assert "segmentation fault" in crash.stdout
    assert "abicheck check" in crash.stdout


def test_many_workers_do_not_bury_a_later_failure():
    workers = (f"/tmp/worker{n}/op.so: undefined symbol: {SHAPE}" for n in range(2000))
    assert len(explained(input="\n".join([*workers, LINES[3]]))[1]["failures"]) == 2


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_a_path_that_is_not_ascii(lab, encoding):
    path = "/home/José/研究/op.so"
    lab.write("log", f"\ufeff{path}: undefined symbol: {SHAPE}\r\n".encode(encoding))
    assert abicheck_json("explain", "log", schema="explain")[1]["failures"][0]["library"] == path


def test_one_enormous_word_after_version(lab):
    """A pattern that backtracks would take hours over this, and meet the helper's time limit."""
    lab.write("log", "not found version " + "A_" * 30000 + "\n" * 2)
    lab.write("log", (lab.root / "log").read_text() * 40)
    assert abicheck("explain", "log").returncode == 0
    lab.write("log", f"undefined symbol:\n{'A' * 200_000} x\nnot defined in {'symbol' * 30_000}")
    assert abicheck("explain", "log").returncode == 0


def test_the_function_gives_what_the_command_does(lab):
    log = "\n".join(LINES)
    result = abicheck_ops.explain(text=log)
    assert isinstance(result, abicheck_ops.Explanation)
    assert result == abicheck_ops.explain(lab.write("job.log", log))
    assert json.loads(json.dumps(asdict(result))) == explained("job.log")[1]


@pytest.mark.parametrize("inside_words", [False, True])
def test_the_width_of_the_terminal_makes_no_difference(inside_words):
    lines = LINES[2:]
    catalog = Catalog(SUPPORTED)

    def read(rows):
        return scanner.scan(io.BytesIO("\n".join(rows).encode()), "log", catalog)

    whole = read(lines)
    assert len(whole.sightings) == 3
    for width in range(50, 140):
        if inside_words:
            rows = [line[at : at + width] for line in lines for at in range(0, len(line), width)]
        else:
            rows = [row for it in lines for row in textwrap.wrap(it, width, break_long_words=False)]
        assert read(rows) == whole, width


@pytest.mark.parametrize("after", ["Killed", "done", "12:00:01 exit", "ImportError: again"])
def test_the_line_after_a_whole_symbol_is_not_joined_to_it(after):
    (failure,) = abicheck_ops.explain(text=f"{LINES[2]}\n{LINES[2]}\n{after}").failures
    assert failure.symbol == SHAPE


@pytest.mark.parametrize("comma", ["", ","])
def test_a_symbol_that_its_versions_library_does_not_define(comma):
    line = f"/a/op.so: symbol run{comma} version libb.so.1 not defined in file libb.so.1 with link"
    (failure,) = abicheck_ops.explain(text=line).failures
    assert (failure.library, failure.symbol) == ("/a/op.so", "run")
    assert "should come from libb.so.1" in failure.message
