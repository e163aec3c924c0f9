"""With the wheel, a C compiler and QEMU, and no Rust, a model becomes firmware that works."""

import os
import shutil
import subprocess
import sysconfig
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import rushlight

Run = Callable[..., str]

ROOT = Path(__file__).parents[3]
HERE = Path(__file__).with_name("firmware")
EXAMPLE = ROOT / "targets/c/example"
SCRIPTS = Path(sysconfig.get_path("scripts"))
SHARE = Path(sysconfig.get_path("data")) / "share/rushlight"
KWS = ROOT / "tests/fixtures/benchmark/mlperf_kws_int8io_m4.bpte"
CLASSIFIER = ROOT / "tests/fixtures/tflite/classifier_int8.tflite"

pytestmark = pytest.mark.skipif(
    not (SCRIPTS / "rushlight-prebuilt.zip").exists(), reason="needs the wheel of scripts/wheel"
)

NEWLIB = f"--specs=nano.specs --specs=rdimon.specs -T {EXAMPLE}/qemu.ld {EXAMPLE}/startup.c"
ARM = f"arm-none-eabi-gcc {NEWLIB}"
RISCV = (
    "riscv64-unknown-elf-gcc --specs=picolibc.specs --oslib=semihost --crt0=semihost "
    "-Wl,--defsym=__flash=0x80000000,--defsym=__flash_size=0x400000 "
    "-Wl,--defsym=__ram=0x80800000,--defsym=__ram_size=0x100000,--defsym=__stack_size=0x4000"
)
# The flags of `rushlight library`, and the C compiler's command.
CORES = {
    "m0": ("--board m0", f"{ARM} -mcpu=cortex-m0"),
    "m4": ("--board m4", f"{ARM} -mcpu=cortex-m4 -mfloat-abi=hard"),
    "m4-soft": ("--board m4 --soft-float", f"{ARM} -mcpu=cortex-m4 -mfloat-abi=soft"),
    "m55": ("--board m55", f"{ARM} -mcpu=cortex-m55 -mfloat-abi=hard"),
    "rv32": ("--board rv32", f"{RISCV} -march=rv32imac -mabi=ilp32"),
}


@pytest.fixture
def run(tmp_path: Path) -> Run:
    """Runs a command in a folder with the two models, and with no Rust on the PATH."""
    folders = os.environ["PATH"].split(os.pathsep)
    others = [it for it in folders if not any(Path(it, n).exists() for n in ("rustc", "cargo"))]
    environment = os.environ | {"PATH": os.pathsep.join([str(SCRIPTS), *others])}
    shutil.copy(KWS, tmp_path / "kws.bpte")
    shutil.copy(CLASSIFIER, tmp_path / "classifier.tflite")

    def run(command: str, status: int = 0) -> str:
        done = subprocess.run(
            command.split(), cwd=tmp_path, env=environment, text=True, capture_output=True
        )
        assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    return run


def write_cases(folder: Path) -> None:
    """TensorFlow Lite Micro's outputs for the one model, and the host's for the other."""
    cases, program = np.load(CLASSIFIER.with_suffix(".npz")), rushlight.Program(KWS)
    features = np.random.default_rng(0).integers(-128, 128, (1, 1, 49, 10), np.int8)
    arrays = {
        "features": features,
        "scores": program.run(features)[0],
        "picture": cases["case0_input0"],
        "classes": cases["case0_output0"],
    }
    lines = (
        f"static const int8_t {name}[] = {{{', '.join(map(str, array.ravel()))}}};\n"
        for name, array in arrays.items()
    )
    (folder / "cases.h").write_text("".join(lines))


def compile_check(run: Run, core: str, status: int = 0) -> str:
    flags = "-std=c11 -Os -Wall -Wextra -Werror -Wl,--gc-sections -I. -Iout"
    return run(f"{CORES[core][1]} {flags} {HERE}/check.c out/librushlight.a -o check.elf", status)


@pytest.mark.parametrize("core", CORES)
def test_both_formats_become_c_firmware(run: Run, tmp_path: Path, core: str) -> None:
    write_cases(tmp_path)
    run(f"rushlight library kws.bpte classifier.tflite {CORES[core][0]} -o out")
    compile_check(run, core)
    assert "all is well" in run(f"rushlight emulate check.elf --board {core.split('-')[0]}")
    if core == "rv32":
        # The ESP32-C3 has no atomic instructions.
        code = run("riscv64-unknown-elf-objdump -d -Mno-aliases out/librushlight.a")
        assert "\tmul" in code and "\tamo" not in code and "\tlr.w" not in code


@pytest.mark.parametrize(
    ("library", "firmware", "need"),
    [("m55", "m4", "Armv8-M"), ("m4-soft", "m0", "Thumb-2"), ("m4", "m4-soft", "-mfloat-abi=hard")],
)
def test_a_library_for_another_core_is_refused(
    run: Run, tmp_path: Path, library: str, firmware: str, need: str
) -> None:
    write_cases(tmp_path)
    run(f"rushlight library kws.bpte classifier.tflite {CORES[library][0]} -o out")
    assert f"and needs {need}" in compile_check(run, firmware, status=1)


def test_the_boards_need_no_rust(run: Run) -> None:
    assert "largest at index" in run("rushlight run kws.bpte --board m4")
    assert "1 passed" in run("rushlight verify kws.bpte --board m4")
    assert "cortex_m::quantized_conv2d" in run("rushlight profile kws.bpte --board m4")


def build_with_cmake(run: Run, tmp_path: Path, lines: str) -> None:
    write_cases(tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(check C)\n"
        f"add_executable(check.elf {HERE}/check.c)\n"
        "target_include_directories(check.elf PRIVATE .)\n"
        f"target_link_options(check.elf PRIVATE -Wl,--gc-sections {NEWLIB})\n"
        f"{lines}\nrushlight_add_model(check.elf kws.bpte)\n"
        "rushlight_add_model(check.elf classifier.tflite)\n"
    )
    run(f"cmake -S . -B build --toolchain {EXAMPLE}/cortex-m4.cmake")
    run("cmake --build build")
    assert "all is well" in run("rushlight emulate build/check.elf --board m4")


def test_cmake_finds_the_package_beside_the_command(run: Run, tmp_path: Path) -> None:
    build_with_cmake(run, tmp_path, "find_package(Rushlight REQUIRED)\nset(RUSHLIGHT_BOARD m4)")


ZEPHYR = f"add_subdirectory({SHARE}/zephyr module)"
ESP_IDF = f"include({SHARE}/esp-idf/rushlight/project_include.cmake)"


@pytest.mark.parametrize(
    ("entry", "symbols", "chosen"),
    [
        (ZEPHYR, "CPU_CORTEX_M4 FPU FP_HARDABI", "m4 "),
        (ZEPHYR, "CPU_CORTEX_M4", "m4 --soft-float"),
        (ZEPHYR, "CPU_CORTEX_M33 FPU FP_HARDABI", "m33+nodsp "),
        (ZEPHYR, "ARMV8_M_DSP ARMV8_1_M_MVEI ARMV8_1_M_MVEF FPU FP_HARDABI", "m55 "),
        (ZEPHYR, "ARMV6_M_ARMV8_M_BASELINE", "m0plus --soft-float"),
        (ESP_IDF, "IDF_TARGET_ARCH_RISCV", "rv32 "),
        (ESP_IDF, "IDF_TARGET_ARCH_RISCV SOC_CPU_HAS_FPU", "rv32+f "),
        (ESP_IDF, "IDF_TARGET_ARCH_XTENSA IDF_TARGET_ESP32S3 SOC_CPU_HAS_FPU", "xtensa "),
    ],
)
def test_a_module_takes_its_board_from_the_configuration(
    run: Run, tmp_path: Path, entry: str, symbols: str, chosen: str
) -> None:
    """Neither framework is here. Each gives its configuration to CMake as such variables."""
    settings = "".join(f"set(CONFIG_{name} y)\n" for name in ["RUSHLIGHT", *symbols.split()])
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(check NONE)\n{settings}{entry}\n"
        'message("[${RUSHLIGHT_BOARD} ${RUSHLIGHT_OPTIONS}]")\n'
    )
    assert f"[{chosen}]" in run("cmake -S . -B build")
    run(f"rushlight inspect kws.bpte --board {chosen.split()[0]}")


def test_the_arduino_example_runs(run: Run, tmp_path: Path) -> None:
    run("rushlight library kws.bpte --board m4 --arduino -o Rushlight.zip")
    zipfile.ZipFile(tmp_path / "Rushlight.zip").extractall(tmp_path / "libraries")
    library = tmp_path / "libraries/Rushlight"
    (tmp_path / "build").mkdir()
    # Debian's builder is older than `precompiled`, so the folder is named here.
    run(
        f"arduino-builder -hardware {HERE}/hardware -hardware /usr/share/arduino-builder "
        "-tools /usr/bin -libraries libraries -fqbn qemu:arm:m4 "
        f"-prefs=compiler.libraries.ldflags={library}/src/cortex-m4/librushlight.a "
        f"-prefs=example={EXAMPLE} -build-path {tmp_path}/build "
        f"{library}/examples/Predict/Predict.ino"
    )
    best = rushlight.Program(KWS).run(np.zeros((1, 1, 49, 10), np.int8))[0].argmax()
    assert f"largest at index {best}" in run("rushlight emulate build/Predict.ino.elf --board m4")
