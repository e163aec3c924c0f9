//! Xtensa under QEMU. These tests need `scripts/setup --xtensa`, and `scripts/test-boards` runs them.

use std::fs;

use rushlight_compiler::{AlignedBytes, Argument, DType, ProgramBuilder, Tensor};
use rushlight_tests::networks::random_bundle;

use crate::folder::{Folder, Printed, repository};

const STRING_H: &str = "#include <stddef.h>
void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t);
void *memset(void *, int, size_t);
";
const MEMORY: &str =
    "MEMORY { FLASH : ORIGIN = 0x60000000, LENGTH = 1M  RAM : ORIGIN = 0x60800000, LENGTH = 1M }";
const VWW: &str = "tests/fixtures/benchmark/mlperf_vww_int8io_m4.bpte";

/// A linear layer of one input and weights of 1, for every input. Each sum is that input plus a bias.
fn scaling(multiplier: i32, shift: i32, zero_point: i32) -> AlignedBytes {
    let unit = 1i32 << (-shift).min(24);
    let biases = [
        0,
        unit,
        -unit,
        3 * unit / 2,
        -101 * unit,
        0x1_0000,
        -0x1_0000,
        i32::MAX - 127,
        i32::MIN + 128,
    ];
    let inputs = Vec::from_iter(i8::MIN..=i8::MAX);
    let scale = |sum: i64| {
        let high = (sum * i64::from(multiplier) + (1 << 30)) >> 31;
        let rounded = high.signum() * ((high.abs() + (1 << (-shift - 1))) >> -shift);
        (rounded + i64::from(zero_point)).clamp(-128, 127) as i8
    };
    let outputs = Vec::from_iter(
        inputs.iter().flat_map(|&x| biases.map(|bias| scale(i64::from(x) + i64::from(bias)))),
    );

    let (mut program, count) = (ProgramBuilder::new(), biases.len() as i32);
    let forward = program.method("forward");
    let (x, weights) = (
        forward.input(Tensor::new(DType::I8, &[256, 1])),
        Tensor::of(&[count, 1], &biases.map(|_| 1i8)),
    );
    let bias = Tensor::of(&[count], &biases);
    let arguments: [&dyn Argument; 11] = [
        &x,
        &weights,
        &bias,
        &(),
        &0,
        &0,
        &i64::from(zero_point),
        &[i64::from(multiplier)],
        &[i64::from(shift)],
        &127,
        &-128,
    ];
    let y = forward.compute(
        "cortex_m::quantized_linear.out",
        &arguments,
        Tensor::new(DType::I8, &[256, count]),
    );
    forward.output(y);
    forward.case(
        &[Tensor::of(&[256, 1], &inputs).into()],
        &[Tensor::of(&[256, count], &outputs).into()],
    );
    program.build_bundle()
}

#[test]
#[ignore = "needs scripts/setup --xtensa"]
fn the_loops_give_the_bits_of_the_oracles() {
    let (folder, mut files) = (Folder::new(), Vec::new());
    let mut random = fastrand::Rng::with_seed(0);
    for (index, shift) in (-31..-1).chain([-2; 6]).enumerate() {
        // Round multipliers make ties.
        let multiplier = [1 << 30, 3 << 29, i32::MAX, random.i32(1 << 30..)][index % 4];
        files.push(format!("scale_{index}.bpte"));
        folder.write(&files[index], scaling(multiplier, shift, [0, -128, 37][index % 3]));
    }
    for seed in 0..60 {
        let [stock, optimized] = ["stock", "optimized"].map(|kind| format!("{kind}_{seed}.bpte"));
        folder.write(&stock, random_bundle(seed));
        folder.rushlight(&format!("optimize {stock} --board xtensa --for speed -o {optimized}"), 0);
        files.extend([stock, optimized]);
    }
    let mut verify = folder.command(env!("CARGO_BIN_EXE_rushlight"), "verify --board xtensa");
    verify.args(files).args(["tests/fixtures/tflite", "tests/fixtures/int8", VWW].map(repository));
    Printed::by(&mut verify, 0).says(" passed, 0 failed");
}

#[test]
#[ignore = "needs scripts/setup --xtensa"]
fn a_compiled_model_is_right_and_is_measured() {
    let folder = Folder::new();
    let mut measure =
        folder.command(env!("CARGO_BIN_EXE_rushlight"), "measure --compiled --json --board xtensa");
    let figures = &Printed::by(measure.arg(repository(VWW)), 0).json()[0];
    let figure = |name: &str| figures[name].as_f64().unwrap();
    assert!((figure("estimate") / figure("instructions") - 1.0).abs() < 0.15, "{figures}");
    assert!(
        figures["cycles"].is_null() && (5e3..40e3).contains(&figure("code_bytes")),
        "{figures}"
    );
}

#[test]
#[ignore = "needs scripts/setup --xtensa"]
fn firmware_in_c_calls_the_archive_and_stays_within_its_stack() {
    let folder = Folder::new();
    for file in ["start.s", "link.x"] {
        folder.copy(&format!("targets/firmware/src/xtensa/{file}"));
    }
    folder.copy("targets/cli/tests/command/firmware/xtensa.c");
    folder.write(
        "kws.bpte",
        fs::read(repository("tests/fixtures/benchmark/mlperf_kws_int8io_m4.bpte")).unwrap(),
    );
    folder.write("features.bin", Vec::from_iter((0..490u32).map(|at| (at * 37) as u8)));
    folder.rushlight("run kws.bpte --input features.bin --raw-order device --output-dir host", 0);
    let scores = fs::read(folder.path("host/output_0.npy")).unwrap();
    folder.write("scores.bin", &scores[scores.len() - 12..]);
    folder.write("string.h", STRING_H).write("memory.x", MEMORY);
    folder.rushlight("library kws.bpte --board xtensa -o out", 0);

    let run = |program, arguments| {
        assert_eq!(Printed::by(&mut folder.command(program, arguments), 0).error, "")
    };
    run(
        "clang-22",
        "--target=xtensa -Xclang -target-feature -Xclang +windowed -Xclang -target-feature -Xclang +mul32 \
         -std=c23 -O1 -ffreestanding -fno-addrsig -Wall -Werror -I. -Iout -S xtensa.c",
    );
    run("llvm-mc-22", "-triple=xtensa -mcpu=esp32 -filetype=obj start.s -o start.o");
    run("llvm-mc-22", "-triple=xtensa -mcpu=esp32 -filetype=obj xtensa.s -o xtensa.o");
    // As in ESP-IDF, the linker is free to relax the code.
    run(
        "xtensa-lx106-elf-ld",
        "--gc-sections -z noexecstack -T link.x start.o xtensa.o out/librushlight.a -o firmware.elf",
    );
    folder.rushlight("emulate firmware.elf --board xtensa", 0).says("all is well");
}
