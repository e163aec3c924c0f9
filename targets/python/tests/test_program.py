"""Programs run on NumPy arrays, and bad input is refused by its cause. None of it needs PyTorch."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import rushlight

ROOT = Path(__file__).parents[3]
DIGITS, FEATURES = ROOT / "examples/digits", ROOT / "tests/fixtures/features"


def feature(name: str) -> rushlight.Program:
    return rushlight.Program(FEATURES / f"{name}.bpte")


@pytest.mark.parametrize("name", ["digits_fp32.pte", "digits_int8.pte", "digits_int8.bpte"])
@pytest.mark.parametrize("digit", [0, 2, 4, 7, 9])
def test_digits_are_recognised(name: str, digit: int) -> None:
    (scores,) = rushlight.Program(DIGITS / name).run(np.load(DIGITS / f"digit_{digit}.npy"))
    assert (scores.dtype, scores.shape, scores.argmax()) == (np.float32, (1, 10), digit)


def test_memory_layout_does_not_matter() -> None:
    program = feature("channels_last")
    x = np.random.default_rng(0).normal(size=(1, 3, 4, 6)).astype(np.float32)
    (expected,) = program.run(x)
    assert expected.shape == (1, 4, 2, 3)
    assert expected.flags.c_contiguous and expected.flags.writeable
    for same in (np.asfortranarray(x), x.astype(">f4"), np.repeat(x, 2, axis=3)[..., ::2]):
        np.testing.assert_array_equal(program.run(same)[0], expected)


def test_arrays_are_taken_as_users_have_them(tmp_path: Path) -> None:
    program, x = rushlight.Program(DIGITS / "digits_fp32.pte"), np.load(DIGITS / "digit_7.npy")
    (expected,) = program.run(x)
    np.savez_compressed(tmp_path / "x.npz", image=x)
    with np.load(tmp_path / "x.npz") as archive:
        for same in (x.astype(np.float64), x.squeeze(), x.tolist(), x.tobytes(), archive):
            np.testing.assert_array_equal(program.run(same)[0], expected, strict=True)
    numbered = {"arr_1": np.array(7), "arr_0": np.ones(3)}
    assert feature("scalar_io").run(numbered)[0].tolist() == [7, 7, 7]
    with pytest.raises(ValueError, match="dim order"):
        feature("channels_last").run(bytes(4 * 72))


def test_floats_are_quantized_for_an_int8_input() -> None:
    program = rushlight.Program(ROOT / "tests/fixtures/benchmark/odd_separable_m55.bpte")
    (scale,), (zero_point,) = (program.run(method=f"input0_{key}") for key in ("scale", "zp"))
    (declared,) = program.methods["forward"].inputs
    assert isinstance(declared, rushlight.TensorInfo)
    shape = declared.shape
    integers = np.random.default_rng(0).integers(-128, 128, shape)
    (expected,) = program.run(integers.astype(np.int8))
    np.testing.assert_array_equal(program.run(scale * (integers - zero_point))[0], expected)
    with pytest.raises(TypeError, match="give real values as floats"):
        program.run(integers)


def test_methods_describe_themselves() -> None:
    method = feature("scalar_io").methods["forward"]
    vector = rushlight.TensorInfo("float32", (3,), (0,), dynamic=False)
    assert method.inputs == (vector, type(None))
    assert method.outputs[0] == vector
    assert "aten::mul.out" in method.operators


def test_scalars_go_in_and_come_out() -> None:
    product, *scalars = feature("scalar_io").run(np.ones(3, np.float32), np.int32(7))
    assert product.tolist() == [7, 7, 7]
    assert [(type(x), x) for x in scalars] == [(int, 1), (bool, True), (float, 0.5)]
    assert feature("constant_methods").run(method="rate") == [16000]


def test_shapes_follow_the_data() -> None:
    program = feature("data_dependent_size")
    x = np.array([[1, -1, 2], [0, 3, -2]], np.float32)
    for values in (x, -np.abs(x)):
        positions, selected = program.run(values)
        np.testing.assert_array_equal(positions, np.argwhere(values > 0), strict=True)
        np.testing.assert_array_equal(selected, values[values > 0] + 1, strict=True)


def test_state_persists_until_reset() -> None:
    program, ones = feature("state_initialized"), np.ones(4, np.float32)
    first, second = program.run(ones), program.run(ones)
    assert (first[0].tolist(), second[0].tolist()) == ([2, 4, 6, 8], [4, 6, 8, 10])
    program.reset()
    assert program.run(ones)[0].tolist() == [2, 4, 6, 8]


def test_threads_take_turns() -> None:
    program, ones = feature("state_zeroed"), np.ones(4, np.float32)
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: program.run(ones)[0][0], range(100))
    assert sorted(totals) == list(range(2, 202, 2))


def test_external_weights() -> None:
    path = FEATURES / "external_weights.bpte"
    program = rushlight.Program(path.read_bytes(), data=path.with_suffix(".ptd"))
    assert program.run(np.ones((1, 2, 3), np.float32))[0].shape == (1, 2)
    with pytest.raises(rushlight.Error, match=r"\.ptd"):
        rushlight.Program(path)


@pytest.mark.parametrize(
    ("inputs", "kind", "message"),
    [
        ([], TypeError, "takes 1 input"),
        ([np.ones((2, 4), np.uint8)], TypeError, "input 0: the input takes float32, not uint8"),
        ([np.array([["a"] * 4])], TypeError, "input 0: .* wrong dtype"),
        ([np.full((2, 4), 1e300)], ValueError, "element 0 is 1e300"),
        ([bytes(5)], ValueError, "5 raw bytes"),
        ([{"x": 1, "mask": 2}], TypeError, "one by one"),
        ([np.ones((9, 4), np.float32)], ValueError, r"\[9, 4\], not float32 up to \[8, 4\]"),
        ([np.ones(5, np.float32)], ValueError, r"\[5\], not"),
        ([np.ones((2, 3), np.float32)], rushlight.Error, "aten::addmm"),
    ],
)
def test_bad_inputs_are_named(inputs: list[Any], kind: type[Exception], message: str) -> None:
    program = feature("dynamic_batch")
    with pytest.raises(kind, match=message):
        program.run(*inputs)
    assert program.run(np.ones((2, 4), np.float32))[0].shape == (2, 3)


def test_a_missing_method_lists_the_others() -> None:
    with pytest.raises(ValueError, match="encode"):
        feature("two_methods").run()


@pytest.mark.parametrize(
    ("contents", "message", "code"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull", 0x23),
        (b"not a program at all", "not an ExecuTorch program", 0x23),
        ((DIGITS / "digits_int8.pte").read_bytes()[:1000], "truncated", 0x23),
        ((FEATURES / "xnnpack.bpte").read_bytes(), "XnnpackBackend", 0x20),
        (
            (DIGITS / "digits_fp32.pte").read_bytes().replace(b"aten::", b"mine::"),
            "mine::convolution.out, .*mine::relu.out",
            0x14,
        ),
    ],
    ids=["pointer", "other format", "truncated", "backend", "operators"],
)
def test_refused_files_are_named(contents: bytes, message: str, code: int) -> None:
    with pytest.raises(rushlight.Error, match=message) as caught:
        rushlight.Program(contents)
    assert pickle.loads(pickle.dumps(caught.value)).code == code


def test_running_imports_no_torch() -> None:
    script = "import sys; from rushlight import *; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_tensorflow_lite_model_runs_or_is_refused_with_its_causes() -> None:
    folder = ROOT / "tests/fixtures/tflite"
    program = rushlight.Program(folder / "control_int8.tflite")
    cases = np.load(folder / "control_int8.npz")
    outputs = program.run(cases["case0_input0"], cases["case0_input1"], method="step")
    assert [it.tolist() for it in outputs] == [cases[f"case0_output{i}"].tolist() for i in range(3)]
    x = program.methods["step"].inputs[0]
    assert isinstance(x, rushlight.TensorInfo) and x.name == "x" and x.quantization is not None
    with pytest.raises(rushlight.Error, match=r"FlexErf.*FULLY_CONNECTED"):
        rushlight.Program(folder / "refused.tflite")
