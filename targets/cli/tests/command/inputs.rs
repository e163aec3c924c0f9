//! Arrays as users have them: converted where their meaning is certain, and otherwise refused.

use std::fs::{self, File};
use std::io::Write;

use bytemuck::cast_slice;
use rushlight_compiler::DType::{self, *};
use rushlight_compiler::{ProgramBuilder, Tensor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::folder::Folder;

/// A program that returns its inputs.
fn echo(inputs: &[Tensor]) -> ProgramBuilder {
    let mut program = ProgramBuilder::new();
    let forward = program.method("forward");
    for input in inputs {
        let input = forward.input(input.clone());
        forward.output(input);
    }
    program
}

/// Runs `program` on an array, and expects a note and an output, or else a refusal.
#[track_caller]
fn check(
    program: &ProgramBuilder,
    (descr, shape, bytes): (&str, &str, &[u8]),
    expected: Result<(&str, &str), &str>,
) {
    let folder = Folder::new();
    folder.write("m.pte", program.build()).npy("x.npy", descr, shape, bytes);
    let printed = folder.rushlight("run m.pte --input x.npy", if expected.is_ok() { 0 } else { 2 });
    match expected {
        Ok((note, output)) => printed.complains(&format!("input 0 (x.npy): {note}")).says(output),
        Err(cause) => printed.complains(cause),
    };
}

#[test]
fn a_dtype_is_converted_if_the_values_keep_their_meaning() {
    let cases: &[(DType, &str, &[u8], _)] = &[
        (
            F32,
            "f8",
            cast_slice(&[0.1, f64::INFINITY]),
            Ok(("converted float64 to float32", "[0.1, inf]")),
        ),
        (F32, "f8", cast_slice(&[0.1, 1e39]), Err("element 1 is 1e39")),
        (F16, "f4", cast_slice(&[0.5f32, -2.0]), Ok(("converted", "[0.5, -2.0]"))),
        (F32, "i8", cast_slice(&[3i64, -4]), Ok(("converted", "[3.0, -4.0]"))),
        (F32, "i8", cast_slice(&[16_777_217i64, 0]), Err("element 0 is 16777217")),
        (F32, "u1", &[0, 255], Err("scale pixels")),
        (F32, "b1", &[0, 1], Err("takes float32, not bool")),
        (F32, "c8", &[0; 16], Err("not complex64")),
        (I32, "i8", cast_slice(&[7i64, -7]), Ok(("converted", "[7, -7]"))),
        (I32, "i8", cast_slice(&[0, 1i64 << 31]), Err("element 1 is 2147483648")),
        (I8, "u1", &[1, 200], Err("element 1 is 200")),
        (I64, "f8", cast_slice(&[5.0, -0.0]), Ok(("converted", "[5, 0]"))),
        (I64, "f8", cast_slice(&[5.5, 0.0]), Err("element 0 is 5.5")),
        (I64, "f8", cast_slice(&[f64::NAN, 0.0]), Err("element 0 is NaN")),
        (Bool, "u1", &[1, 0], Ok(("converted", "[true, false]"))),
        (Bool, "u1", &[1, 2], Err("element 1 is 2")),
        (Complex64, "c16", cast_slice(&[1.0, 2.0, 3.0, 4.0]), Ok(("converted", "(3.0, 4.0j)]"))),
    ];
    for &(dtype, descr, bytes, expected) in cases {
        check(&echo(&[Tensor::new(dtype, &[2])]), (descr, "(2,)", bytes), expected);
    }
}

#[test]
fn dimensions_of_size_one_are_added_and_dropped() {
    let fixed = echo(&[Tensor::new(U8, &[1, 2, 3])]);
    let dynamic = echo(&[Tensor::new(U8, &[4, 2, 3]).dynamic()]);
    let output = "uint8[1, 2, 3]\n[[[1, 2, 3],\n  [4, 5, 6]]]";
    for (program, shape, expected) in [
        (&fixed, "(2, 3)", Ok(("reshaped [2, 3] to [1, 2, 3]", output))),
        (&fixed, "(1, 2, 3, 1)", Ok(("reshaped", output))),
        (&fixed, "(3, 2)", Err("wrong shape")),
        (&fixed, "(6,)", Err("wrong shape")),
        (&dynamic, "(2, 3)", Ok(("reshaped", output))),
        (&dynamic, "(3, 2)", Err("wrong shape")),
    ] {
        check(program, ("u1", shape, &[1, 2, 3, 4, 5, 6]), expected);
    }
}

#[test]
fn floats_are_quantized_with_the_scale_that_the_file_tells() {
    let int8 = || Tensor::new(I8, &[4]);
    let mut recorded = echo(&[int8()]);
    recorded.method("input0_scale").output(0.5);
    recorded.method("input0_zp").output(-3);
    // It returns its input, and dequantizes it with each of `scales`.
    let dequantizing = |scales: &[f64]| {
        let mut program = ProgramBuilder::new();
        let forward = program.method("forward");
        let input = forward.input(int8());
        for scale in scales {
            let operator = "cortex_m::dequantize_per_tensor.out";
            forward.compute(
                operator,
                &[&input, scale, &-3, &-128, &127, &1],
                Tensor::new(F32, &[4]),
            );
        }
        forward.output(input);
        program
    };
    let floats = |values: &'static [f32; 4]| ("f4", "(4,)", cast_slice(values));
    let note = "quantized float32 to int8 with scale 0.5 and zero point -3, which clamped 1 of 4";
    for program in [&recorded, &dequantizing(&[0.5, 0.5])] {
        // Ties go to the even step.
        check(program, floats(&[0.25, 0.75, -1.0, 500.0]), Ok((note, "[-3, -1, -5, 127]")));
        check(program, floats(&[0.0, 1.0, 2.0, 3.0]), Ok(("quantized", "[-3, -1, 1, 3]")));
        check(program, floats(&[-128.0, 0.0, 5.0, 127.0]), Err("if they are quantized already"));
        check(program, floats(&[0.0, f32::NAN, 0.0, 0.0]), Err("element 1 is NaN"));
        check(program, ("u1", "(4,)", &[1; 4]), Err("give real values as floats"));

        let folder = Folder::new();
        folder.write("m.pte", program.build());
        folder.rushlight("inspect m.pte", 0).says("input 0   int8[4], scale 0.5, zero point -3");
        let report = folder.rushlight("inspect m.pte --json", 0).json();
        let expected = serde_json::json!([{"scale": 0.5, "zero_point": -3}]);
        assert_eq!(report[0]["methods"][0]["input_quantization"], expected);
    }
    check(&dequantizing(&[0.5, 0.25]), floats(&[1.0; 4]), Err("does not tell its scale"));
}

#[test]
fn an_archive_gives_its_arrays_by_number_or_by_name() {
    let folder = Folder::new();
    folder.write("m.pte", echo(&[Tensor::new(U8, &[1]), Tensor::new(U8, &[1])]).build());
    let savez = |name: &str, arrays: &[(&str, u8)]| {
        let mut archive = ZipWriter::new(File::create(folder.path(name)).unwrap());
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        for (name, element) in arrays {
            folder.npy("member", "u1", "(1,)", &[*element]);
            archive.start_file(format!("{name}.npy"), options).unwrap();
            archive.write_all(&fs::read(folder.path("member")).unwrap()).unwrap();
        }
        archive.finish().unwrap();
    };
    savez("numbered.npz", &[("arr_1", 22), ("arr_0", 11)]);
    savez("named.npz", &[("mask", 22), ("x", 11)]);
    savez("single.npz", &[("x", 11)]);
    let run = |inputs, status| folder.rushlight(&format!("run m.pte --input {inputs}"), status);
    for inputs in
        ["numbered.npz", "named.npz:x --input named.npz:mask", "single.npz --input named.npz:mask"]
    {
        run(inputs, 0).says_in_order(&["[11]", "[22]"]);
    }
    run("named.npz", 2).complains(r#"["mask", "x"]"#).complains("named.npz:NAME");
    run("single.npz --input named.npz:y", 2).complains("no such array");
    folder.write("bad.npz", "PK");
    run("bad.npz", 2).complains("not a valid .npz");
}

#[test]
fn a_raw_dump_is_read_if_its_length_and_its_order_are_certain() {
    let (folder, plain) = (Folder::new(), Tensor::new(U8, &[2, 2]));
    folder.write("columns.pte", echo(&[plain.clone().dim_order(&[1, 0])]).build());
    folder.write("rows.pte", echo(&[plain]).build());
    folder.write("x.bin", [1, 2, 3, 4]).write("long.raw", [0; 5]).write("x.csv", "1,2\n");
    let run = |arguments, status| folder.rushlight(&format!("run {arguments}"), status);
    run("rows.pte --input x.bin", 0).says("[[1, 2],").complains("read 4 raw bytes as uint8[2, 2]");
    run("rows.pte --input long.raw", 2).complains("has 4 bytes, and this has more");
    run("rows.pte --input x.csv", 2).complains("not a valid .npy");
    run("columns.pte --input x.bin", 2).complains("--raw-order");
    run("columns.pte --input x.bin --raw-order row-major", 0).says("[[1, 2],");
    run("columns.pte --input x.bin --raw-order device", 0).says("[[1, 3],");
}
